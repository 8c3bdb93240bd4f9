package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"

	"github.com/ollama/ollama/mlxrunner/tokenizer"

	"github.com/streamexec/streamexec/examples/internal/hub"
)

// The library lacks SmolLM2's rule that each digit stands alone, but has a more general one that says the same.
var (
	loneDigits    = regexp.MustCompile(`"type":\s*"Digits",\s*"individual_digits":\s*true`)
	splitAtDigits = []byte(`"type": "Split", "pattern": {"Regex": "\\p{N}"}, "behavior": "Isolated"`)
)

// encode returns the model's tokenizer, and the prompt's tokens. Unless it is raw, a prompt for a model that chats in
// ChatML becomes a user's turn.
func encode(ctx context.Context, model hub.Model, prompt string, raw bool) (*tokenizer.Tokenizer, []int32, error) {
	definition, err := model.Read(ctx, "tokenizer.json")
	if err != nil {
		return nil, nil, err
	}
	var files tokenizer.TokenizerConfig
	if files.ConfigJSON, err = model.Read(ctx, "config.json"); err != nil {
		return nil, nil, err
	}
	var settings struct {
		Template json.RawMessage `json:"chat_template"`
	}
	if files.TokenizerConfigJSON, err = model.Read(ctx, "tokenizer_config.json"); err == nil {
		err = json.Unmarshal(files.TokenizerConfigJSON, &settings)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("tokenizer_config.json of %s: %w", model, err)
	}
	var steps struct {
		Last json.RawMessage `json:"post_processor"`
	}
	words, err := tokenizer.LoadFromBytesWithConfig(loneDigits.ReplaceAllLiteral(definition, splitAtDigits), &files)
	if err = errors.Join(err, json.Unmarshal(definition, &steps)); err != nil {
		return nil, nil, fmt.Errorf("tokenizer.json of %s: %w", model, err)
	}

	if !raw && bytes.Contains(settings.Template, []byte("<|im_start|>")) {
		prompt = "<|im_start|>user\n" + prompt + "<|im_end|>\n<|im_start|>assistant\n"
	}
	// Some models ask for a first token in their settings, and others in the tokenizer's last step.
	return words, words.Encode(prompt, words.AddBOS() || bytes.Contains(steps.Last, []byte(`"SpecialToken"`))), nil
}
