// Generate continues a prompt with a language model, and prints the text as it comes.
//
//	go run . "Why is the sky blue?"
//	go run . -model ./gpt2-export -file model.onnx "The quickest way to learn a language is"
//
// The model is a name on Hugging Face or a folder. Its weights are a Llama's checkpoint, from which llama.go builds a
// graph, or any decoder's ONNX export with a cache, which onnx.go runs.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/ollama/ollama/mlxrunner/tokenizer"

	"github.com/streamexec/streamexec/examples/internal/hub"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

// decoder is a language model that remembers the tokens that it has been given.
type decoder interface {
	// next takes more tokens, and chooses the one to follow.
	next(ctx context.Context, tokens []int32) (int32, error)
	io.Closer
}

// config is what matters here of a model's config.json.
type config struct {
	Type        string  `json:"model_type"`
	Activation  string  `json:"hidden_act"`
	Layers      int     `json:"num_hidden_layers"`
	Width       int     `json:"hidden_size"`
	Heads       int     `json:"num_attention_heads"`
	KeyHeads    int     `json:"num_key_value_heads"`
	HeadSize    int     `json:"head_dim"`
	Epsilon     float64 `json:"rms_norm_eps"`
	RopeTheta   float64 `json:"rope_theta"`
	RopeScaling any     `json:"rope_scaling"`
	// Newer files have the last two in here.
	Rope struct {
		Type  string  `json:"rope_type"`
		Theta float64 `json:"rope_theta"`
	} `json:"rope_parameters"`
	Positions     int `json:"max_position_embeddings"`
	GPT2Positions int `json:"n_positions"`
}

func (c config) headSize() int { return cmp.Or(c.HeadSize, c.Width/c.Heads) }

type request struct {
	model, file, platform, prompt string
	tokens                        int
	raw                           bool
	choice
}

func main() {
	log.SetFlags(0)
	var r request
	flag.StringVar(&r.model, "model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a `name` on Hugging Face, or a folder")
	flag.StringVar(&r.file, "file", "model.safetensors", "the `path` of the weights within the model: a checkpoint, or a .onnx file")
	flag.StringVar(&r.platform, "platform", "", "the `device`, such as cuda or host (default: the best present)")
	flag.IntVar(&r.tokens, "tokens", 128, "the most tokens to generate")
	flag.Float64Var(&r.temperature, "temperature", 0, "how freely to choose; 0 always takes the likeliest token")
	flag.IntVar(&r.topK, "top-k", 0, "choose among only so many of the likeliest tokens; 0 is all")
	flag.Float64Var(&r.topP, "top-p", 0, "choose among only the likeliest tokens that make up this `probability`; 0 is all")
	flag.Uint64Var(&r.seed, "seed", 0, "the `number` that decides the choices; 0 takes a new one")
	flag.BoolVar(&r.raw, "raw", false, "continue the prompt, even if the model was trained to answer it")
	flag.Parse()
	r.prompt, r.seed = strings.Join(flag.Args(), " "), cmp.Or(r.seed, rand.Uint64())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, r, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		log.Fatal("generate: ", err)
	}
}

func run(ctx context.Context, r request, out, status io.Writer) (err error) {
	if r.prompt == "" || r.tokens < 1 {
		return errors.New(`give a prompt, as in: generate "Why is the sky blue?", with -tokens above 0`)
	}
	if !(r.temperature >= 0 && r.topK >= 0 && r.topP >= 0) {
		return errors.New("-temperature, -top-k and -top-p must not be below 0")
	}
	model := hub.Model(r.model)
	var c config
	if err := model.JSON(ctx, "config.json", &c); err != nil {
		return err
	}
	words, prompt, err := encode(ctx, model, r.prompt, r.raw)
	if err != nil {
		return err
	}
	if limit := cmp.Or(c.Positions, c.GPT2Positions, math.MaxInt); r.tokens > limit-len(prompt) {
		return fmt.Errorf("the prompt's %d tokens and %d more pass the model's limit of %d: shorten it, or lower -tokens", len(prompt), r.tokens, limit)
	}
	load := loadONNX
	if filepath.Ext(r.file) != ".onnx" {
		if err := c.checkLlama(); err != nil {
			return err
		}
		load = loadLlama
	}
	path, err := model.File(ctx, r.file)
	if err != nil {
		return err
	}

	dev, err := executor.Open(r.platform)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Synchronize(context.WithoutCancel(ctx)), dev.Close()) }()
	stream, err := dev.NewStream()
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(status, "compiling %s for %v\n", r.file, dev)
	d, err := load(ctx, stream, path, c, len(prompt)+r.tokens, r.choice, program.Options{Fusion: fusion.Options{Enable: fusion.On}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	return generate(ctx, d, words, prompt, r, out, status)
}

func generate(ctx context.Context, d decoder, words *tokenizer.Tokenizer, prompt []int32, r request, out, status io.Writer) error {
	start, first, made := time.Now(), time.Duration(0), 0
	for tokens := prompt; made < r.tokens; {
		token, err := d.next(ctx, tokens)
		if err != nil {
			return err
		}
		first = cmp.Or(first, time.Since(start))
		made++
		if tokens = []int32{token}; words.IsEOS(token) {
			break
		}
		if _, err := io.WriteString(out, words.Decode(tokens)); err != nil {
			return err
		}
	}
	summary := fmt.Sprintf("%d tokens of prompt in %v", len(prompt), first.Round(time.Millisecond))
	if made > 1 {
		summary += fmt.Sprintf(", then %d at %.1f tokens a second", made-1, float64(made-1)/(time.Since(start)-first).Seconds())
	}
	_, err := fmt.Fprintln(out)
	_, _ = fmt.Fprintln(status, summary)
	return err
}
