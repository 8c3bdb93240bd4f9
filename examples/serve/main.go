// Serve answers requests of mixed lengths from many goroutines at once, as a server would. They share one session, and
// so one copy of the weights. Its argument is a model that takes int64 tokens of the shape [batch length], and perhaps a
// mask for them. testdata/pool.onnx is the smallest: it averages the vector (t, t²) of each token t.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: serve MODEL.onnx")
	}
	requests := [][]int64{{3}, {1, 2, 3, 4}, {5, 7}, {0, 0, 0, 0, 0, 0, 0, 8}}
	answers, err := serve(context.Background(), os.Args[1], requests)
	if err != nil {
		log.Fatal(err)
	}
	for i, answer := range answers {
		fmt.Println(requests[i], "gives", answer[:min(len(answer), 4)])
	}
}

func serve(ctx context.Context, path string, requests [][]int64) ([][]float32, error) {
	model, errModel := onnx.Load(path)
	dev, errDevice := executor.Open("")
	if err := errors.Join(errModel, errDevice); err != nil {
		return nil, err
	}
	session, err := model.NewSession(ctx, dev, program.Options{})
	if err != nil {
		return nil, err
	}

	answers, failures := make([][]float32, len(requests)), make([]error, len(requests))
	var handlers sync.WaitGroup
	for i, tokens := range requests {
		handlers.Go(func() { answers[i], failures[i] = infer(ctx, model, session, tokens) })
	}
	handlers.Wait()
	return answers, errors.Join(append(failures, session.Close(), dev.Close())...)
}

// infer returns the model's first output.
func infer(ctx context.Context, model *onnx.Model, session *onnx.Session, tokens []int64) ([]float32, error) {
	inputs := map[string]onnx.Tensor{}
	for i, in := range model.Inputs() {
		values := make([]int64, len(tokens))
		if i == 0 {
			values = tokens
		} else if strings.Contains(in.Name, "mask") {
			values = slices.Repeat([]int64{1}, len(tokens))
		}
		data, err := binary.Append(nil, binary.LittleEndian, values)
		if err != nil {
			return nil, err
		}
		inputs[in.Name] = onnx.Tensor{Shape: executor.I64.Shape(1, len(tokens)), Data: data}
	}
	outputs, err := session.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	first := outputs[model.Outputs()[0].Name]
	if first.Shape.DType != executor.F32 {
		return nil, fmt.Errorf("the first output is %v, but this example reads float32", first.Shape)
	}
	answer := make([]float32, first.Shape.Len())
	_, err = binary.Decode(first.Data, binary.LittleEndian, answer)
	return answer, err
}
