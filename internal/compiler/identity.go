package compiler

import (
	"encoding/binary"
	"hash/maphash"
	"reflect"
	"strconv"

	"github.com/streamexec/streamexec/internal/base/ident"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// comparedBytes bounds the constants that are told apart by their contents. Larger ones are weights, which every graph
// of a family reads from the same place.
const comparedBytes = 128 << 10

// Two hashes make 128 bits, and no input can be chosen to collide under seeds that only this process knows.
var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func appendDigest(to, data []byte) []byte {
	for _, seed := range seeds {
		to = binary.LittleEndian.AppendUint64(to, maphash.Bytes(seed, data))
	}
	return to
}

// identities has a name for each constant node, which is the same in any graph that computes the same bytes in the same way.
type identities map[*ir.Node]string

func (names identities) of(v ir.Value) string {
	v = v.Storage()
	return names[v.Node] + strconv.Itoa(v.Index)
}

// identify takes nodes and their tasks in order.
func (s *share) identify(nodes []*ir.Node, tasks []*task) identities {
	names := identities{}
	for _, n := range nodes {
		constant, ok := n.Op.(ir.Constant)
		switch {
		case ir.Is[ir.Resident](n):
			names[n], s.sources = string(ident.Append(nil, n.Op)), append(s.sources, n.Op)
		case ok && len(constant.Data) <= comparedBytes:
			names[n] = string(appendDigest(nil, constant.Data))
		case ok:
			place := binary.LittleEndian.AppendUint64(nil, uint64(reflect.ValueOf(constant.Data).Pointer()))
			names[n] = string(binary.LittleEndian.AppendUint64(place, uint64(len(constant.Data))))
			s.sources = append(s.sources, constant)
		}
	}
	for _, t := range tasks {
		text := []byte(names[t.node] + t.key)
		for _, o := range t.Operands {
			text = append(append(text, ' '), names.of(o.Value)...)
		}
		names[t.node] = string(appendDigest(nil, text))
	}
	return names
}
