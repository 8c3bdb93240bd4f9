package cuda_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/platform/cuda"
	_ "github.com/streamexec/streamexec/platform/host"
)

// A program asks for an NVIDIA GPU, and where there is none it logs what is missing and uses the host.
func Example() {
	dev, err := executor.Open("cuda")
	if err != nil {
		log.Print(err)
		dev, err = executor.Open("host")
	}
	if err != nil {
		log.Fatal(err)
	}
	stream, err := dev.NewStream()
	if err != nil {
		log.Fatal(err)
	}
	x, err := executor.Upload(stream, []float32{1, 2, 3})
	if err != nil {
		log.Fatal(err)
	}
	values, err := executor.Download[float32](context.Background(), stream, x)
	if err := errors.Join(err, dev.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
	// Output: [1 2 3]
}
