// Embed turns sentences into vectors with a sentence model, and prints the nearest neighbours of each.
//
//	go run . "A cat is asleep." "Rates rose again." "The kitten is napping." "The bank made loans dearer."
//	go run . -neighbours 3 < sentences.txt
//
// The model is a name on Hugging Face or a folder, with an ONNX file of a BERT whose tokens' states are averaged.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gonum.org/v1/gonum/floats"

	"github.com/streamexec/streamexec/examples/internal/hub"
	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/platform/all"
)

type request struct {
	model, file, platform string
	neighbours            int
	sentences             []string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("embed: ")
	var r request
	flag.StringVar(&r.model, "model", "Xenova/all-MiniLM-L6-v2", "a `name` on Hugging Face, or a folder")
	flag.StringVar(&r.file, "file", "onnx/model.onnx", "the `path` of the ONNX file within the model, such as onnx/model_quantized.onnx")
	flag.StringVar(&r.platform, "platform", "", "the `device`, such as cuda or host (default: the best present)")
	flag.IntVar(&r.neighbours, "neighbours", 1, "how many to print for each sentence")
	flag.Parse()

	var err error
	if r.sentences = flag.Args(); len(r.sentences) == 0 && !term.IsTerminal(int(os.Stdin.Fd())) {
		if r.sentences, err = readLines(os.Stdin); err != nil {
			log.Fatal(err)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, r, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// readLines returns the lines that are not blank. The text is UTF-8, or UTF-16 with a byte order mark.
func readLines(in io.Reader) (lines []string, err error) {
	text, err := io.ReadAll(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	if err == nil && !utf8.Valid(text) {
		return nil, errors.New("the sentences are not in UTF-8")
	}
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines, err
}

func run(ctx context.Context, r request, out, status io.Writer) (err error) {
	if len(r.sentences) < 2 || r.neighbours < 1 {
		return errors.New("give two sentences or more, as arguments or as lines of the standard input, and -neighbours above 0")
	}
	dev, err := executor.Open(r.platform)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	e, err := newEmbedder(ctx, dev, hub.Model(r.model), r.file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.Close()) }()

	bar := progressbar.NewOptions(len(r.sentences), progressbar.OptionSetWriter(status), progressbar.OptionSetDescription("embedding"),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish())
	start := time.Now()
	vectors, cut, err := e.embed(ctx, r.sentences, func(done int) { _ = bar.Add(done) })
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(status, "%d sentences in %v on %v\n", len(vectors), time.Since(start).Round(time.Millisecond), dev)
	if cut > 0 {
		_, _ = fmt.Fprintf(status, "%d of them had more than the model's %d tokens, and lost their ends\n", cut, e.limit)
	}

	for i, sentence := range r.sentences {
		text := sentence + "\n"
		for _, n := range nearest(vectors, i, r.neighbours) {
			text += fmt.Sprintf("  %5.2f  %s\n", n.similarity, r.sentences[n.index])
		}
		if _, err := io.WriteString(out, text); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

type neighbour struct {
	index      int
	similarity float64
}

// nearest compares one vector with all the others. They are of length 1, so a dot product is a cosine.
func nearest(vectors [][]float64, to, count int) (others []neighbour) {
	for i, vector := range vectors {
		if i != to {
			others = append(others, neighbour{i, floats.Dot(vectors[to], vector)})
		}
	}
	slices.SortStableFunc(others, func(a, b neighbour) int { return cmp.Compare(b.similarity, a.similarity) })
	return others[:min(count, len(others))]
}
