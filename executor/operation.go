package executor

import (
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Operation is work written against the driver: a library's plan, or a framework's own call into a vendor library.
// Running it through [Stream.Submit] gives it a workspace, and keeps it and its operands alive until it has finished.
type Operation struct {
	res  *resource
	name string
	drv  driver.Operation
}

// NewOperation takes ownership of op. name appears in errors.
func (d *Device) NewOperation(name string, op driver.Operation) (*Operation, error) {
	if op.Run == nil || op.Workspace < 0 {
		return nil, fail("new operation", errs.Invalid("%s needs a Run function and a workspace that is not negative", name))
	}
	if err := d.enter(); err != nil {
		return nil, fail("new operation", err)
	}
	defer d.leave()
	if op.Close == nil {
		op.Close = func() error { return nil }
	}
	return &Operation{res: d.newHandle(kindOperation, op.Close), name: name, drv: op}, nil
}

// Submit enqueues op on the given operands, of which a nil one is absent. The workspace belongs to the stream,
// and is allocated only when an operation needs more than any before it.
func (s *Stream) Submit(op *Operation, operands []*Buffer, scalars ...float64) error {
	if op == nil || op.res == nil {
		return fail("submit", errNil("operation"))
	}
	if err := s.begin(); err != nil {
		return errs.In(op.name, err)
	}
	defer s.end()
	if err := s.use(op.res); err != nil {
		return errs.In(op.name, err)
	}
	call := &s.call
	call.Operands, call.Scalars = call.Operands[:0], append(call.Scalars[:0], scalars...)
	for i, b := range operands {
		var ptr driver.Ptr
		if b != nil {
			if err := s.useBuffer(b); err != nil {
				return fmt.Errorf("%s: operand %d: %w", op.name, i, err)
			}
			if b.size > 0 {
				ptr = b.ptr
			}
		}
		call.Operands = append(call.Operands, ptr)
	}
	var err error
	if call.Workspace, err = s.useWorkspace(op.drv.Workspace); err != nil {
		return fmt.Errorf("%s: workspace: %w", op.name, err)
	}
	s.lend()
	err = s.traced(op.name, func() error { return op.drv.Run(call) })
	s.handBack()
	return errs.In(op.name, err)
}

// handBack readies a shared stream for other code, which may enqueue next without asking for it again.
func (s *Stream) handBack() {
	if s.shared.Load() {
		s.drv.Handle()
	}
}

func (s *Stream) useWorkspace(size int) (driver.Ptr, error) {
	if size == 0 {
		return 0, nil
	}
	if s.workspace != nil && s.workspace.size < size {
		if err := s.workspace.res.close(); err != nil {
			return 0, err
		}
		s.workspace = nil
	}
	if s.workspace == nil {
		var err error
		if s.workspace, err = s.alloc(size); err != nil {
			return 0, err
		}
	}
	if err := s.use(s.workspace.res); err != nil {
		return 0, err
	}
	return s.workspace.ptr, s.poisonWorkspace(size)
}

// Close releases the operation, once the work that uses it has finished.
func (op *Operation) Close() error {
	if op == nil || op.res == nil {
		return fail("close operation", errNil("operation"))
	}
	return errs.In(op.name, op.res.close())
}
