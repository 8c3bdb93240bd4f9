package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/ollama/ollama/mlxrunner/tokenizer"

	"github.com/streamexec/streamexec/examples/internal/hub"
)

// encode returns the model's tokenizer, and the prompt's tokens. Unless it is raw, a prompt for a model that chats in
// ChatML becomes a user's turn.
func encode(ctx context.Context, model hub.Model, prompt string, raw bool) (_ *tokenizer.Tokenizer, _ []int32, err error) {
	var files tokenizer.TokenizerConfig
	if files.ConfigJSON, err = model.Read(ctx, "config.json"); err != nil {
		return nil, nil, err
	}
	var settings struct {
		Template any `json:"chat_template"`
	}
	if files.TokenizerConfigJSON, err = model.Read(ctx, "tokenizer_config.json"); err == nil {
		err = json.Unmarshal(files.TokenizerConfigJSON, &settings)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("tokenizer_config.json of %s: %w", model, err)
	}
	var steps map[string]json.RawMessage
	if err := model.JSON(ctx, "tokenizer.json", &steps); err != nil {
		return nil, nil, err
	}
	words, err := newTokenizer(steps, &files)
	if err != nil {
		return nil, nil, fmt.Errorf("tokenizer.json of %s: %w", model, err)
	}

	if template, _ := settings.Template.(string); !raw && strings.Contains(template, "<|im_start|>") {
		prompt = systemTurn.FindString(template) + "<|im_start|>user\n" + prompt + "<|im_end|>\n<|im_start|>assistant\n"
	}
	// Some models ask for a first token in their settings, and others in the tokenizer's last step.
	return words, words.Encode(prompt, words.AddBOS() || bytes.Contains(steps["post_processor"], []byte(`"SpecialToken"`))), nil
}

var (
	// systemTurn finds the one that a template writes out in full.
	systemTurn = regexp.MustCompile(`<\|im_start\|>system\n[^<{']*<\|im_end\|>\n`)
	loneDigits = regexp.MustCompile(`"type":\s*"Digits",\s*"individual_digits":\s*true`)
)

// newTokenizer restates two things that the library reads only in other words: GPT-2's file is too old to name its kind,
// and SmolLM2's has a rule of its own for splitting at digits.
func newTokenizer(steps map[string]json.RawMessage, files *tokenizer.TokenizerConfig) (*tokenizer.Tokenizer, error) {
	var model map[string]json.RawMessage
	err := json.Unmarshal(steps["model"], &model)
	if err == nil && model["type"] == nil && model["merges"] != nil {
		model["type"] = []byte(`"BPE"`)
		steps["model"], err = json.Marshal(model)
	}
	if err != nil {
		return nil, err
	}
	steps["pre_tokenizer"] = loneDigits.ReplaceAllLiteral(steps["pre_tokenizer"], []byte(`"type": "Split", "pattern": {"Regex": "\\p{N}"}`))
	definition, err := json.Marshal(steps)
	if err != nil {
		return nil, err
	}
	return tokenizer.LoadFromBytesWithConfig(definition, files)
}
