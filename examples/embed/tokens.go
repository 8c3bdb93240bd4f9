package main

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/nlpodyssey/cybertron/pkg/tokenizers/wordpiecetokenizer"
	"github.com/nlpodyssey/cybertron/pkg/vocabulary"
	"golang.org/x/text/unicode/norm"

	"github.com/streamexec/streamexec/examples/internal/hub"
)

// tokenizer cuts text into the pieces of words that BERT and its kin know.
type tokenizer struct {
	pieces  *wordpiecetokenizer.WordPieceTokenizer
	numbers map[string]int64
	uncased bool
}

func loadTokenizer(ctx context.Context, model hub.Model) (*tokenizer, error) {
	var file struct {
		Normalizer struct {
			Type      string
			Lowercase bool
		}
		Model struct{ Vocab any }
	}
	if err := model.JSON(ctx, "tokenizer.json", &file); err != nil {
		return nil, err
	}
	t := &tokenizer{numbers: map[string]int64{}, uncased: file.Normalizer.Lowercase}
	var known []string
	entries, _ := file.Model.Vocab.(map[string]any)
	for piece, entry := range entries {
		number, _ := entry.(float64)
		t.numbers[piece], known = int64(number), append(known, piece)
	}
	if _, ok := t.numbers[wordpiecetokenizer.DefaultUnknownToken]; !ok || file.Normalizer.Type != "BertNormalizer" {
		return nil, fmt.Errorf("the tokenizer of %s is not BERT's WordPiece, which is the one that this example reads", model)
	}
	t.pieces = wordpiecetokenizer.New(vocabulary.New(known))
	return t, nil
}

// clean does to text what was done to the text that the model learnt from.
func (t *tokenizer) clean(text string) string {
	if t.uncased {
		text = strings.ToLower(norm.NFD.String(text))
	}
	var cleaned strings.Builder
	for _, r := range text {
		switch {
		case unicode.Is(unicode.Z, r), r == '\t', r == '\n', r == '\r':
			cleaned.WriteByte(' ')
		case !unicode.IsGraphic(r), r == unicode.ReplacementChar, t.uncased && unicode.Is(unicode.Mn, r):
		case unicode.Is(unicode.Unified_Ideograph, r), r == '-': // Each is a word to BERT, but not to the library.
			cleaned.WriteString(" " + string(r) + " ")
		default:
			cleaned.WriteRune(r)
		}
	}
	return cleaned.String()
}

// encode returns the numbers of a text's tokens, between the two that mark its ends.
func (t *tokenizer) encode(text string) []int64 {
	ids := []int64{t.numbers[wordpiecetokenizer.DefaultClassToken]}
	for _, piece := range t.pieces.Tokenize(t.clean(text)) {
		ids = append(ids, t.numbers[piece.String])
	}
	return append(ids, t.numbers[wordpiecetokenizer.DefaultSequenceSeparator])
}
