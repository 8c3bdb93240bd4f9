package driver

import "context"

// Candidate is one way to solve a library's problem: a vendor's algorithm, or a kernel of ours.
// It holds nothing that needs closing until it is built.
type Candidate struct {
	// Name is unique among a problem's candidates and the same in every process, such as "cudnn/eng5_k2=3".
	Name string
	// Build prepares the operation. It may be called on several candidates at once.
	// An error rejects this candidate only.
	Build func(ctx context.Context, load Loader) (Operation, error)
	// Fallback marks a candidate that is tried only when every other is rejected.
	Fallback bool
	// Sure marks one that is known to be the best, in a way that a trial cannot show. It makes the others fallbacks.
	Sure bool
	// Nondeterministic marks one whose results may differ from run to run.
	Nondeterministic bool
	// MayDropNaN marks one that is trusted only after it has turned a NaN input into a NaN output.
	MayDropNaN bool
}

// Loader compiles a source, or finds it compiled, and loads it. The module lives as long as the operation being built.
type Loader func(ctx context.Context, src Source) (Module, error)

// Operation is a built Candidate.
type Operation struct {
	// Workspace is the scratch memory that each call needs, in bytes.
	Workspace int
	// Run enqueues the work. It may be called on several streams at once, and while a stream captures.
	// It must not keep the Call or its slices, and must enqueue only through it. If Run enqueues on the executor's Stream
	// or closes the device, that call fails. Another goroutine that does so waits for Run to return.
	Run func(*Call) error
	// Close, if set, is called once no unfinished work uses the operation.
	Close func() error
}

// Call is one run of an Operation. Nothing else is enqueued on its stream until Run returns.
type Call struct {
	Stream Stream
	// Operands are in the order that the problem documents, each aligned to 16 bytes. An absent or empty one is 0.
	Operands []Ptr
	// Scalars are the problem's run-time numbers, if it documents any.
	Scalars []float64
	// Workspace is aligned to 256 bytes, and its contents are undefined.
	Workspace Ptr

	args []uint64
}

// Launch starts a kernel on the call's stream without allocating.
func (c *Call) Launch(fn Function, dims LaunchDims, args ...uint64) error {
	c.args = append(c.args[:0], args...)
	if err := c.Stream.Launch(fn, dims, c.args); err != nil {
		return &LaunchError{Kernel: fn.Name(), Dims: dims, Err: err}
	}
	return nil
}

// Versioner is implemented by a Device whose candidates come from libraries that can be upgraded.
type Versioner interface {
	// LibraryVersion takes the part of a candidate's name before the first slash, such as "cudnn".
	// It returns "" if that is not a vendor's library, or is not installed.
	LibraryVersion(library string) string
}
