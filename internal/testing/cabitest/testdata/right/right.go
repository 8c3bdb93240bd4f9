// Package right agrees with shapes.h.
package right

// Kind is ShapeKind.
type Kind int32

// Square is a Kind.
const Square Kind = 2 // SHAPE_SQUARE

// Box is ShapeBox.
type Box struct {
	Width int32   `c:"width"`
	Area  float64 `c:"area"`
}
