package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// tolerance allows for TF32. It is relative to the largest expected magnitude.
const tolerance = 0.02

// reference returns the values of a first call on GoMLX's Go back end. That takes minutes, so a folder may keep them.
func (s sizes) reference(w work, folder string) (values []float32, err error) {
	if folder == "" {
		r, err := measure("go", w, 0)
		return r.values, err
	}
	path := filepath.Join(folder, fmt.Sprintf("%s-%d.json", w.name, s.width))
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return values, errors.Join(err, json.Unmarshal(data, &values))
	}
	if values, err = s.reference(w, ""); err != nil {
		return nil, err
	}
	if data, err = json.Marshal(values); err != nil {
		return nil, err
	}
	return values, os.WriteFile(path, data, 0o600)
}

func distance(want, got []float32) float64 {
	if len(want) != len(got) {
		return math.Inf(1)
	}
	var largest, miss float64
	for i, w := range want {
		largest, miss = max(largest, math.Abs(float64(w))), max(miss, math.Abs(float64(w-got[i])))
	}
	return miss / largest
}
