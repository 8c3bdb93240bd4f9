package launcher

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Size, among the constants of [AnySize], is an Index that the launch gives. It cannot be in a constant expression.
type Size int

// Sizes is [Size] for an array of u64, whose length is fixed.
type Sizes []uint64

// WithSizes returns a copy of some constants in which the named ints are each a [Size].
func WithSizes(constants csource.Constants, names ...string) csource.Constants {
	constants = maps.Clone(constants)
	for _, name := range names {
		constants[name] = Size(constants[name].(int))
	}
	return constants
}

// AnySize makes a kernel whose source does not depend on some of its sizes, from bodies that are written for constants.
// Each KERNEL becomes a plain function. Its caller posts the sizes in shared memory, under their names, and ANY_SIZE is
// defined. Every launch must have Params. One of no blocks only adds its function to the source.
func AnySize(name string, constants csource.Constants, bodies []string, launches []Launch) Kernel {
	fixed, head := csource.Constants{}, "#define ANY_SIZE\n#undef KERNEL\n#define KERNEL(threads) DEVICE void\n"+address
	var places []string
	var args []uint64
	for _, key := range slices.Sorted(maps.Keys(constants)) {
		switch v := constants[key].(type) {
		case Size:
			head += "__shared__ Index " + key + ";\n"
			places, args = append(places, key), append(args, uint64(v))
		case Sizes:
			head += fmt.Sprintf("__shared__ u64 %s[%d];\n", key, len(v))
			for i, size := range v {
				places, args = append(places, fmt.Sprintf("%s[%d]", key, i)), append(args, size)
			}
		default:
			fixed[key] = v
		}
	}
	k := Kernel{Name: "any-size", AnySize: true}
	bodies = slices.Concat([]string{head}, bodies)
	for _, l := range launches {
		if caller := l.caller(places); !slices.Contains(bodies, caller) {
			bodies = append(bodies, caller)
		}
		if l.Dims.Grid.X > 0 {
			l.Function, l.Args = "any_"+l.Function, slices.Concat(l.Args, args)
			k.Launches = append(k.Launches, l)
		}
	}
	k.Source = csource.New(name, fixed, bodies...)
	return k
}

const address = "struct Address { void* p; template <class T> DEVICE operator T*() const { return static_cast<T*>(p); } };\n"

// caller is the source of the kernel that posts sizes in their places, and then calls the launch's function.
func (l Launch) caller(places []string) string {
	var params, args []string
	for i, p := range l.Params {
		declared, passed := "void* a%d", "Address{a%d}"
		if scalar, ok := map[Kind]string{Scalar32: "f32", Scalar64: "f64"}[p.Kind]; ok {
			declared, passed = scalar+" a%d", "a%d"
		}
		params, args = append(params, fmt.Sprintf(declared, i)), append(args, fmt.Sprintf(passed, i))
	}
	for i := range l.Args {
		params, args = append(params, fmt.Sprint("u64 c", i)), append(args, fmt.Sprint("c", i))
	}
	var posts strings.Builder
	for i, place := range places {
		params = append(params, fmt.Sprint("u64 s", i))
		fmt.Fprintf(&posts, "    %s = s%d;\n", place, i)
	}
	return fmt.Sprintf("extern \"C\" __global__ void __launch_bounds__(%d) any_%s(%s) {\n  if (threadIdx.x == 0) {\n%s  }\n  __syncthreads();\n  %[2]s(%[5]s);\n}\n",
		l.Dims.Block.X, l.Function, strings.Join(params, ", "), posts.String(), strings.Join(args, ", "))
}
