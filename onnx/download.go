package onnx

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/streamexec/streamexec/executor"
)

// landingBytes bounds the outputs that come through pinned memory. For more, copying them again costs all that it saves.
const landingBytes = 1 << 20

// download waits for the stream, and returns the results of a run.
func download(ctx context.Context, stream *executor.Stream, results data) (map[string]Tensor, error) {
	outputs, total := make(map[string]Tensor, len(results)), 0
	accelerator := stream.Device().Description().Accelerator
	for name, d := range results {
		outputs[name], total = Tensor{d.shape.DType.Shape(d.shape.Dims...), make([]byte, d.shape.Size())}, total+d.shape.Size()
		if accelerator {
			touch(outputs[name].Data)
		}
	}
	switch {
	case total == 0:
		return outputs, stream.Synchronize(ctx)
	case accelerator && total <= landingBytes:
		return outputs, land(ctx, stream, outputs, results)
	}
	for name, d := range results {
		if err := stream.Read(ctx, outputs[name].Data, d.tensor.Buffer()); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// touch has new pages fault while the device works, and not in the copy that follows.
func touch(zeros []byte) {
	for page := range slices.Chunk(zeros, os.Getpagesize()) {
		page[0] = 0
	}
}

// land enqueues the copies behind the run, so that there is one wait for them all.
func land(ctx context.Context, stream *executor.Stream, outputs map[string]Tensor, results data) (err error) {
	// With one size, the pool always has the block of the last run.
	landing, err := stream.Device().AllocPinned(landingBytes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, landing.Free()) }()
	offsets, end := make(map[string]int, len(results)), 0
	for name, d := range results {
		place, err := landing.View(end, d.shape.Size())
		if err != nil {
			return err
		}
		if err := stream.Copy(place, d.tensor.Buffer()); err != nil {
			return err
		}
		offsets[name], end = end, end+d.shape.Size()
	}
	if err := stream.Synchronize(ctx); err != nil {
		return err
	}
	landed, err := landing.Bytes()
	if err != nil {
		return err
	}
	for name, offset := range offsets {
		copy(outputs[name].Data, landed[offset:])
	}
	return nil
}
