// Generation times the tokens of an exported decoder whose cache is tied, for generation.py. The model takes input_ids,
// and perhaps attention_mask and position_ids, and gives logits in f16. The report is printed as JSON.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/onnx"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

const (
	// untunedTokens are timed while the step is being tuned.
	untunedTokens = 32
	// settling is how many tokens it takes to record a step, which are left out of a stretch's time.
	settling = 4
)

// report tells of one greedy generation. Its stretches are in this order.
type report struct {
	// Tokens are those of the first sequence, with its prompt.
	Tokens []int64 `json:"tokens"`
	// First is one token, which plans the step. It and Untuned are generated as Host is.
	First   stretch `json:"first"`
	Untuned stretch `json:"untuned"`
	// Queued and Waited call Cache.Enqueue and choose on the device. Waited downloads each token.
	Queued stretch `json:"queued"`
	Waited stretch `json:"waited"`
	// Host calls Cache.Run, which uploads the inputs and downloads the logits. Choosing from those is not timed.
	Host stretch `json:"host"`
}

type stretch struct {
	// Times are the wall clock's, in milliseconds for each token.
	Times []float64 `json:"times"`
	// Logits are the bytes of the first sequence's last, and Length is how many tokens they follow.
	Logits []byte `json:"logits"`
	Length int    `json:"length"`
}

func (s *stretch) lap(start time.Time) { s.Times = append(s.Times, time.Since(start).Seconds()*1000) }

func (s stretch) settled() stretch {
	s.Times = s.Times[settling:]
	return s
}

type timer struct {
	stream *executor.Stream
	cache  *onnx.Cache
	ports  []onnx.Port
	batch  int
	// tokens has a row for each position and a column for each sequence. The cache holds all rows but the last.
	tokens []int64
	// choose takes logits to a row of tokens.
	choose *program.Program
}

func main() {
	batch := flag.Int("batch", 1, "how many sequences")
	prompt := flag.Int("prompt", 1024, "how many tokens come before those that are generated")
	tokens := flag.Int("tokens", 128, "how many tokens to time in each way")
	if flag.Parse(); flag.NArg() != 2 || min(*batch, *prompt, *tokens) < 1 {
		log.Fatal("usage: generation [-batch N] [-prompt N] [-tokens N] DEVICE MODEL.onnx")
	}
	ctx := context.Background()
	model, dev := must(onnx.Load(flag.Arg(1))), must(executor.Open(flag.Arg(0)))
	session := must(model.NewSession(ctx, dev, program.Options{}))
	t := timer{stream: must(dev.NewStream()), cache: must(session.NewCache(nil)), ports: model.Inputs(), batch: *batch}
	t.begin(ctx, *prompt)

	r := report{First: t.onHost(ctx, 1), Untuned: t.onHost(ctx, settling+min(*tokens, untunedTokens)).settled()}
	check(session.WaitForTuning(ctx))
	r.Queued = t.onDevice(ctx, settling+*tokens, false).settled()
	r.Waited = t.onDevice(ctx, settling+*tokens, true).settled()
	r.Host = t.onHost(ctx, settling+*tokens).settled()
	for row := range slices.Chunk(t.tokens, t.batch) {
		r.Tokens = append(r.Tokens, row[0])
	}
	check(json.NewEncoder(os.Stdout).Encode(r))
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

func numbers(count int, at func(int) int) []int64 {
	data := make([]int64, count)
	for i := range data {
		data[i] = int64(at(i))
	}
	return data
}

func ones(count int) []int64 { return slices.Repeat([]int64{1}, count) }

// inputs leaves out those that the model lacks.
func inputs[T any](model []onnx.Port, ids, positions, mask T) map[string]T {
	all := map[string]T{"input_ids": ids, "position_ids": positions, "attention_mask": mask}
	maps.DeleteFunc(all, func(name string, _ T) bool {
		return !slices.ContainsFunc(model, func(in onnx.Port) bool { return in.Name == name })
	})
	return all
}

// length counts the tokens of a sequence.
func (t *timer) length() int { return len(t.tokens) / t.batch }

// upload gives each sequence an equal share of some numbers.
func (t *timer) upload(data []int64) *executor.Tensor {
	return must(executor.Upload(t.stream, data, t.batch, len(data)/t.batch))
}

// part returns a number for each sequence and column, from some element of a tensor on.
func (t *timer) part(x *executor.Tensor, from, columns int) *executor.Tensor {
	shape := executor.I64.Shape(t.batch, columns)
	return must(must(x.Buffer().View(from*shape.DType.Size(), shape.Size())).Tensor(shape))
}

// begin runs a prompt, which all sequences share.
func (t *timer) begin(ctx context.Context, prompt int) {
	word := func(position int) int { return position * 37 % 251 }
	t.tokens = numbers((prompt+1)*t.batch, func(i int) int { return word(i / t.batch) })
	ids, positions := numbers(t.batch*prompt, func(i int) int { return word(i % prompt) }), numbers(t.batch*prompt, func(i int) int { return i % prompt })
	logits := must(t.cache.Enqueue(ctx, t.stream, inputs(t.ports, t.upload(ids), t.upload(positions), t.upload(ones(len(ids))))))["logits"]

	g := graph.New()
	g.Output("next", g.ArgMax(g.Input("logits", executor.F16.Shape(t.batch, 1, logits.Shape().Dims[2])), -1, graph.ArgOptions{}))
	t.choose = must(program.Compile(ctx, t.stream.Device(), g, program.Options{}))
	check(logits.Free())
	check(t.stream.Synchronize(ctx))
}

func (t *timer) onHost(ctx context.Context, count int) (s stretch) {
	columns := func(data []int64) onnx.Tensor { return onnx.NewTensor(data, t.batch, len(data)/t.batch) }
	for range count {
		s.Length = t.length()
		ids, positions := t.tokens[len(t.tokens)-t.batch:], numbers(t.batch, func(int) int { return s.Length - 1 })
		given := inputs(t.ports, columns(ids), columns(positions), columns(ones(len(t.tokens))))
		start := time.Now()
		logits := must(t.cache.Run(ctx, given))["logits"]
		s.lap(start)
		scores := must(onnx.Elements[executor.Float16](logits))
		for row := range slices.Chunk(scores, len(scores)/t.batch) {
			t.tokens = append(t.tokens, best(row))
		}
		s.Logits = logits.Data[:len(logits.Data)/t.batch]
	}
	return s
}

func best(scores []executor.Float16) (token int64) {
	for i, score := range scores {
		if score.Float32() > scores[token].Float32() {
			token = int64(i)
		}
	}
	return token
}

func (t *timer) onDevice(ctx context.Context, count int, wait bool) (s stretch) {
	seen := t.length() - 1
	t.tokens = append(t.tokens, make([]int64, count*t.batch)...)
	tokens, mask := t.upload(t.tokens), t.upload(ones(len(t.tokens)))
	positions := t.upload(numbers(len(t.tokens), func(i int) int { return i / t.batch }))
	for i := range count {
		start, row := time.Now(), (seen+i)*t.batch
		given := inputs(t.ports, t.part(tokens, row, 1), t.part(positions, row, 1), t.part(mask, 0, seen+i+1))
		logits, next := must(t.cache.Enqueue(ctx, t.stream, given))["logits"], t.part(tokens, row+t.batch, 1)
		check(t.choose.Run(ctx, t.stream, []*executor.Tensor{logits}, []*executor.Tensor{next}))
		if wait || i < settling || i == count-1 {
			must(executor.Download[int64](ctx, t.stream, next))
		}
		if i == count-1 {
			s.Logits, s.Length = make([]byte, logits.Shape().Size()/t.batch), seen+count
			check(t.stream.Read(ctx, s.Logits, must(logits.Buffer().View(0, len(s.Logits)))))
		}
		check(logits.Free())
		s.lap(start)
	}
	t.tokens = must(executor.Download[int64](ctx, t.stream, tokens))
	return s
}
