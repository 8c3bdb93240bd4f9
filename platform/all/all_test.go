package all_test

import (
	"fmt"
	"log"

	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/platform/all"
)

// Every platform is registered, whatever the machine has. An empty name opens a GPU if one works, and else the host.
func Example() {
	fmt.Println(executor.Platforms())

	dev, err := executor.Open("")
	if err != nil {
		log.Fatal(err)
	}
	log.Print("running on ", dev)
	if err := dev.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: [cuda host rocm]
}
