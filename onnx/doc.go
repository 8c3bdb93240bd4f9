// Package onnx turns an ONNX model, of opset 7 or later, into a graph.
//
// [Load] reads and checks a file. [Model.Graph] fixes its shapes and builds the graph, for package program to compile.
// [Model.Run] does all of that for a single run.
//
// Initializers are constants, unless the caller gives a value for one of [Model.OptionalInputs]. Computations on shapes
// are done while the graph is built. Nodes keep their names; one that has none takes the name of its first output.
//
// An attribute, input or output that this package does not understand is an error that names it. A model of an opset
// newer than 29 loads with a warning.
//
// # Limits
//
// A file is at most 2 GiB, not counting external weights, which must lie where [Load] allows. A model has at
// most 2²⁰ nodes, with 2²³ operands and attribute values among them, and its graphs nest at most 32 deep. A tensor has
// at most 16 dimensions. The nodes become at most 2²¹ operations.
//
// A file that is damaged or passes a limit gives an error that matches [executor.ErrInvalid]. A valid one that needs
// something absent from this package gives one that matches [errors.ErrUnsupported].
package onnx
