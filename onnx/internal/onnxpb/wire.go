package onnxpb

import (
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/streamexec/streamexec/internal/base/errs"
)

var (
	errCut       = errs.Invalid("the file is cut short")
	errMalformed = errs.Invalid("the file is damaged, or is not in ONNX's format")
)

// field is one field of a message. It holds a number or bytes, according to its wire type.
type field struct {
	id     protowire.Number
	wire   protowire.Type
	number uint64
	bytes  []byte
}

// walk calls visit for each field of a message, in order.
func walk(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		id, wire, n := protowire.ConsumeTag(message)
		if n < 0 {
			return wireError(n)
		}
		f := field{id: id, wire: wire}
		message = message[n:]
		if wire == protowire.BytesType {
			f.bytes, n = protowire.ConsumeBytes(message)
		} else {
			f.number, n = consumeNumber(message, wire)
		}
		if n <= 0 {
			return wireError(n)
		}
		message = message[n:]
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// consumeNumber takes no bytes for a wire type that is not a number's. ONNX has no groups, which could nest.
func consumeNumber(b []byte, wire protowire.Type) (uint64, int) {
	switch wire {
	case protowire.VarintType:
		return protowire.ConsumeVarint(b)
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		v, n := protowire.ConsumeFixed32(b)
		return uint64(v), n
	}
	return 0, 0
}

func wireError(n int) error {
	if errors.Is(protowire.ParseError(n), io.ErrUnexpectedEOF) {
		return errCut
	}
	return errMalformed
}

// numbers calls visit for each number of a repeated field, packed or not.
func (f field) numbers(wire protowire.Type, visit func(uint64) error) error {
	if f.wire == wire {
		return visit(f.number)
	}
	if f.wire != protowire.BytesType {
		return errMalformed
	}
	for packed := f.bytes; len(packed) > 0; {
		v, n := consumeNumber(packed, wire)
		if n <= 0 {
			return errMalformed
		}
		if err := visit(v); err != nil {
			return err
		}
		packed = packed[n:]
	}
	return nil
}

// walk calls visit for each field of the message that f holds.
func (f field) walk(visit func(field) error) error {
	if f.wire != protowire.BytesType {
		return errMalformed
	}
	return walk(f.bytes, visit)
}

// only calls visit for each occurrence of one field of the message that f holds.
func (f field) only(id protowire.Number, visit func(field) error) error {
	return f.walk(func(f field) error {
		if f.id != id {
			return nil
		}
		return visit(f)
	})
}
