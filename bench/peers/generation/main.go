// Generation times the tokens of an exported decoder whose cache is tied, for generation.py. The model takes input_ids,
// and perhaps attention_mask and position_ids. The times are printed as JSON.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/onnx"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

// times are the wall clock's, in milliseconds for each token.
type times struct {
	// Untuned and Tuned wait for each token, which is chosen on the device. Queued waits only for the last.
	Untuned []float64 `json:"untuned"`
	Tuned   []float64 `json:"tuned"`
	Queued  float64   `json:"queued"`
	// Tokens are the first sequence's, from the tuned generation.
	Tokens []int64 `json:"tokens"`
}

type tensors = map[string]*executor.Tensor

type timer struct {
	model                 *onnx.Model
	stream                *executor.Stream
	session               *onnx.Session
	batch, prompt, tokens int
	// ones is the memory of every mask, and positions holds those of each step.
	ones, positions *executor.Tensor
	// choose takes a step's logits to next.
	choose *program.Program
	next   *executor.Tensor
}

func main() {
	var t timer
	flag.IntVar(&t.batch, "batch", 1, "how many sequences")
	flag.IntVar(&t.prompt, "prompt", 1024, "how many tokens come before those that are timed")
	flag.IntVar(&t.tokens, "tokens", 256, "how many tokens to time")
	if flag.Parse(); flag.NArg() != 2 || min(t.batch, t.prompt, t.tokens) < 1 {
		log.Fatal("usage: generation [-batch N] [-prompt N] [-tokens N] DEVICE MODEL.onnx")
	}
	ctx := context.Background()
	t.model, t.stream = must(onnx.Load(flag.Arg(1))), must(must(executor.Open(flag.Arg(0))).NewStream())
	t.session = must(t.model.NewSession(ctx, t.stream.Device(), program.Options{}))
	t.ones = t.numbers(func(int) int { return 1 }, t.batch, t.prompt+t.tokens)
	t.positions = t.numbers(func(i int) int { return t.prompt + i/t.batch }, t.tokens, t.batch)
	t.next = t.numbers(func(int) int { return 0 }, t.batch, 1)

	var all times
	all.Untuned, _ = t.generate(ctx, true)
	check(t.session.WaitForTuning(ctx))
	all.Tuned, all.Tokens = t.generate(ctx, true)
	queued, _ := t.generate(ctx, false)
	for _, ms := range queued {
		all.Queued += ms / float64(t.tokens)
	}
	check(json.NewEncoder(os.Stdout).Encode(all))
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

func (t *timer) numbers(at func(int) int, rows, columns int) *executor.Tensor {
	data := make([]int64, rows*columns)
	for i := range data {
		data[i] = int64(at(i))
	}
	return must(executor.Upload(t.stream, data, rows, columns))
}

// part returns a number for each sequence and column, from some element of a tensor on.
func (t *timer) part(x *executor.Tensor, from, columns int) *executor.Tensor {
	shape := executor.I64.Shape(t.batch, columns)
	return must(must(x.Buffer().View(from*shape.DType.Size(), shape.Size())).Tensor(shape))
}

// step leaves out the inputs that the model lacks, and returns its logits.
func (t *timer) step(ctx context.Context, cache *onnx.Cache, names []string, ids, positions *executor.Tensor, total int) *executor.Tensor {
	all, inputs := tensors{"input_ids": ids, "position_ids": positions, "attention_mask": t.part(t.ones, 0, total)}, tensors{}
	for _, name := range names {
		inputs[name] = all[name]
	}
	return must(cache.Enqueue(ctx, t.stream, inputs))["logits"]
}

// generate begins with a cache of its own. The prompt is not timed, and the first token after it is always 0.
func (t *timer) generate(ctx context.Context, wait bool) (times []float64, tokens []int64) {
	cache := must(t.session.NewCache(nil))
	names := slices.DeleteFunc([]string{"input_ids", "position_ids", "attention_mask"}, func(name string) bool {
		return !slices.ContainsFunc(t.model.Inputs(), func(in onnx.Port) bool { return in.Name == name })
	})
	ids := t.numbers(func(i int) int { return i * 37 % 251 }, t.batch, t.prompt)
	logits := t.step(ctx, cache, names, ids, t.numbers(func(i int) int { return i % t.prompt }, t.batch, t.prompt), t.prompt)
	if t.choose == nil {
		g := graph.New()
		g.Output("next", g.ArgMax(g.Input("logits", logits.Shape().DType.Shape(t.batch, 1, logits.Shape().Dims[2])), -1, graph.ArgOptions{}))
		t.choose = must(program.Compile(ctx, t.stream.Device(), g, program.Options{}))
	}
	check(logits.Free())
	check(t.stream.Memset(t.next.Buffer(), 0))
	// The prompt's shape recurs too, and tuning it would slow the tokens.
	check(t.session.WaitForTuning(ctx))
	check(t.stream.Synchronize(ctx))
	for i := range t.tokens {
		start := time.Now()
		logits = t.step(ctx, cache, names, t.next, t.part(t.positions, i*t.batch, 1), t.prompt+i+1)
		check(t.choose.Run(ctx, t.stream, []*executor.Tensor{logits}, []*executor.Tensor{t.next}))
		check(logits.Free())
		if wait || i == t.tokens-1 {
			tokens = append(tokens, must(executor.Download[int64](ctx, t.stream, t.next))[0])
		}
		times = append(times, time.Since(start).Seconds()*1000)
	}
	check(cache.Close())
	return times, tokens
}
