// Package wrong disagrees with shapes.h.
package wrong

// Kind is ShapeKind.
type Kind int32

// Mistaken constants.
const (
	Square Kind = 1 // SHAPE_SQUARE
	Stray  Kind = 0 // SHAPE_OK
)

// Box is ShapeBox.
type Box struct {
	Width int32   `c:"width"`
	Area  float32 `c:"area"`
}

// Unnamed says nothing of C.
type Unnamed int32
