package onnx_test

import (
	"context"
	"fmt"
	"log"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	ctx := context.Background()
	model := must(onnx.Load("testdata/block.onnx"))
	fmt.Println(model.Inputs(), model.Outputs())

	dev := must(executor.Open(""))
	g := must(model.Graph(onnx.Bindings{Dims: map[string]int{"batch": 1}}))
	prog := must(program.Compile(ctx, dev, g, program.Options{}))

	stream := must(dev.NewStream())
	pixels := must(executor.Upload(stream, []float32{1, 2, -3, 4}, 1, 1, 2, 2))
	outputs := must(prog.NewOutputs(stream))
	if err := prog.Run(ctx, stream, []*executor.Tensor{pixels}, outputs); err != nil {
		log.Fatal(err)
	}
	fmt.Println(must(executor.Download[float32](ctx, stream, outputs[0])))

	if err := dev.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// [pixels f32[batch 1 2 2]] [head/features:0 f32[batch 8]]
	// [1 3 0 7 0 0 3 0]
}

func ExampleModel_NewSession() {
	ctx, model, dev := context.Background(), must(onnx.Load("testdata/block.onnx")), must(executor.Open("host"))
	session := must(model.NewSession(ctx, dev, program.Options{}))
	defer func() { _, _ = session.Close(), dev.Close() }()
	for _, batch := range []int{1, 5} {
		shape := executor.F32.Shape(batch, 1, 2, 2)
		outputs := must(session.Run(ctx, map[string]onnx.Tensor{"pixels": {Shape: shape, Data: make([]byte, shape.Size())}}))
		fmt.Println(outputs["head/features:0"].Shape)
	}
	// Output:
	// f32[1 8]
	// f32[5 8]
}
