package passes

var Simplify = simplify
