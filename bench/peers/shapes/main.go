// Shapes times a text encoder at sizes that it has not met, for shapes.py. Its arguments are a device, a model and a
// folder. It reads shapes.json there, and writes times.json and the outputs for the first shape.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/onnx"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

// request is what shapes.py asks for.
type request struct {
	// Shapes has a batch and a length for each call. Start is those of one call before them.
	Shapes [][2]int `json:"shapes"`
	Start  [2]int   `json:"start"`
	// TuningSeconds is how long to go on taking shapes to tune.
	TuningSeconds float64 `json:"tuning_seconds"`
}

// times are in milliseconds.
type times struct {
	Start  float64   `json:"start"`
	First  []float64 `json:"first"`
	Second []float64 `json:"second"`
	Tuned  []float64 `json:"tuned"`
	Exact  []float64 `json:"exact"`
}

type tensors = map[string]*executor.Tensor

type timer struct {
	model   *onnx.Model
	stream  *executor.Stream
	session *onnx.Session
	folder  string
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: shapes DEVICE MODEL.onnx FOLDER")
	}
	ctx, t := context.Background(), timer{folder: os.Args[3]}
	var r request
	check(json.Unmarshal(must(os.ReadFile(filepath.Join(t.folder, "shapes.json"))), &r))
	t.model, t.stream = must(onnx.Load(os.Args[2])), must(must(executor.Open(os.Args[1])).NewStream())
	check(os.WriteFile(filepath.Join(t.folder, "times.json"), must(json.Marshal(t.measure(ctx, r))), 0o600))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (t *timer) measure(ctx context.Context, r request) (all times) {
	inputs := make([]tensors, len(r.Shapes))
	for i, shape := range r.Shapes {
		inputs[i] = t.inputs(shape)
	}
	all.Start = t.time(ctx, func() {
		t.session = must(t.model.NewSession(ctx, t.stream.Device(), program.Options{}))
		t.run(ctx, t.inputs(r.Start), "")
	})
	for _, pass := range []*[]float64{&all.First, &all.Second} {
		for _, in := range inputs {
			*pass = append(*pass, t.time(ctx, func() { t.run(ctx, in, "") }))
		}
	}
	t.run(ctx, inputs[0], "untuned.bin")
	for i, start := 0, time.Now(); i < len(inputs) && (i == 0 || time.Since(start).Seconds() < r.TuningSeconds); i++ {
		run := func() { t.run(ctx, inputs[i], "") }
		t.median(ctx, run)
		check(t.session.WaitForTuning(ctx))
		all.Tuned, all.Exact = append(all.Tuned, t.median(ctx, run)), append(all.Exact, t.exact(ctx, inputs[i]))
	}
	t.run(ctx, inputs[0], "tuned.bin")
	return all
}

// inputs are those of shapes.py: the sequences after the first end in padding.
func (t *timer) inputs(shape [2]int) tensors {
	var ids, mask []int64
	for i := range shape[0] * shape[1] {
		ids, mask = append(ids, int64(i*37%499)), append(mask, 1)
		if i%shape[1] >= shape[1]-i/shape[1]%4 {
			mask[i] = 0
		}
	}
	return tensors{
		"input_ids": must(executor.Upload(t.stream, ids, shape[:]...)), "attention_mask": must(executor.Upload(t.stream, mask, shape[:]...)),
	}
}

// run saves the output, if it is given a file's name.
func (t *timer) run(ctx context.Context, inputs tensors, file string) {
	for _, y := range must(t.session.Enqueue(ctx, t.stream, inputs)) {
		if file != "" {
			data := make([]byte, y.Shape().Size())
			check(errors.Join(t.stream.Read(ctx, data, y.Buffer()), os.WriteFile(filepath.Join(t.folder, file), data, 0o600)))
		}
		check(y.Free())
	}
}

// exact times a program that is compiled for the shapes of some inputs alone.
func (t *timer) exact(ctx context.Context, inputs tensors) float64 {
	g := must(t.model.GraphContext(ctx, onnx.Bindings{Shapes: map[string]executor.Shape{"input_ids": inputs["input_ids"].Shape()}}))
	p := must(program.Compile(ctx, t.stream.Device(), g, program.Options{Fusion: fusion.Options{Enable: fusion.On}}))
	in, out := []*executor.Tensor{inputs["input_ids"], inputs["attention_mask"]}, must(p.NewOutputs(t.stream))
	defer func() { check(errors.Join(p.Close(), out[0].Free())) }()
	return t.median(ctx, func() { check(p.Run(ctx, t.stream, in, out)) })
}

// time is the wall clock's, from an idle device to an idle device.
func (t *timer) time(ctx context.Context, enqueue func()) float64 {
	check(t.stream.Synchronize(ctx))
	start := time.Now()
	enqueue()
	check(t.stream.Synchronize(ctx))
	return time.Since(start).Seconds() * 1000
}

func (t *timer) median(ctx context.Context, enqueue func()) float64 {
	runs := make([]float64, 21)
	for i := range runs {
		runs[i] = t.time(ctx, enqueue)
	}
	slices.Sort(runs)
	return runs[len(runs)/2]
}
