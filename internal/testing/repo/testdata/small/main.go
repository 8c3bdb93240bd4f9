// Small is the least that a program needs to use an NVIDIA GPU.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/platform/cuda"
)

func main() {
	dev, err := executor.Open("cuda")
	if err != nil {
		log.Fatal(err)
	}
	stream, errStream := dev.NewStream()
	x, errUpload := executor.Upload(stream, []float32{1, 2, 3})
	values, errDownload := executor.Download[float32](context.Background(), stream, x)
	if err := errors.Join(errStream, errUpload, errDownload, dev.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
}
