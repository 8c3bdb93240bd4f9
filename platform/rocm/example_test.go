package rocm_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/kernels"
	_ "github.com/streamexec/streamexec/platform/host"
	"github.com/streamexec/streamexec/platform/rocm"
)

// A program asks for an AMD GPU, and where there is none it logs what is missing and uses the host.
func Example() {
	dev, err := executor.Open("rocm")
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

func ExampleCompile() {
	src := kernels.Source{Name: "twice", Code: `extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }`}
	bundle, err := rocm.Compile(context.Background(), src, "gfx90a", "gfx942", "gfx1100")
	if err != nil {
		log.Fatal(err)
	}
	// Device.LoadModule takes this file on any of the three.
	if err := os.WriteFile("twice.hsaco", bundle, 0o644); err != nil {
		log.Fatal(err)
	}
}
