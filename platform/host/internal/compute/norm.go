package compute

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// rowNorm is a layer or group normalisation. Rows take turns through groups sets of width parameters,
// and each parameter serves repeat adjacent elements.
type rowNorm struct {
	dnndriver.Norm
	rowSet
	groups, width, repeat int
	centred               bool
}

// LayerNorm is either pass of layer or RMS normalisation.
func LayerNorm(p dnndriver.LayerNorm, args Args) {
	n := rowNorm{p.Norm, rowSet{p.Rows, p.Count, 1, p.Count}, 1, p.Count, 1, !p.RMS}
	if p.Backward {
		n.backward(args.Operands)
	} else {
		n.forward(args.Operands, n.array(p.DType, args.Operands[6]), n.array(p.DType, args.Operands[7]))
	}
}

// GroupNorm is either pass of group normalisation.
func GroupNorm(p dnndriver.GroupNorm, args Args) {
	width := p.Channels / p.Groups
	n := rowNorm{p.Norm, rowSet{p.Batch * p.Groups, width * p.Positions, p.Groups, width}, p.Groups, width, 1, true}
	if p.Layout == dnndriver.NCHW {
		n.inner, n.run, n.repeat = 1, n.count, p.Positions
	}
	if p.Backward {
		n.backward(args.Operands)
	} else {
		n.forward(args.Operands, nil, nil)
	}
}

// parameters widens an operand, or stands in for one that is absent.
func (n rowNorm) parameters(p driver.Ptr, absent float32) []float32 {
	if p != 0 {
		return floats(n.Parameters, p, n.groups*n.width).view(span{0, n.groups * n.width}, new(buffer))
	}
	return slices.Repeat([]float32{absent}, n.groups*n.width)
}

func (n rowNorm) statistics(values []float32) (mean, inverse float32) {
	count := float64(n.count)
	if n.centred {
		// The second sum, of small terms, corrects the rounding of the first.
		mean = float32(vector.Sum(values, 0) / count)
		if correction := vector.Sum(values, mean) / count; !math.IsNaN(correction) {
			mean += float32(correction)
		}
	}
	return mean, float32(1 / math.Sqrt(vector.Squares(values, mean)/count+n.Epsilon))
}

// transform scales and shifts a normalised row by its channels' parameters.
func (n rowNorm) transform(row int, values, scale, offset []float32) {
	first := row % n.groups * n.width
	for i := 0; n.repeat == 1 && i < len(values); i += n.width {
		part := values[i : i+n.width]
		vector.MulAdd(part, part, scale[first:], offset[first:])
	}
	for c := 0; n.repeat > 1 && c < n.width; c++ {
		part := values[c*n.repeat:][:n.repeat]
		vector.Ending[float32]{
			Scale: scale[first+c], RowBias: offset[first+c:], Low: float32(math.Inf(-1)), High: float32(math.Inf(1)),
		}.Apply(part, 0, part, 0, 1, len(part))
	}
}

func (n rowNorm) forward(operands []driver.Ptr, residual, sum *array[float32]) {
	x, y := n.array(n.DType, operands[0]), n.array(n.DType, operands[3])
	scale, offset := n.parameters(operands[1], 1), n.parameters(operands[2], 0)
	n.each(func(row int, s *scratch) {
		values := n.view(x, row, &s.x)
		if residual != nil {
			total := room[float32](&s.x, n.count)
			vector.Add.Apply(total, values, n.view(residual, row, &s.y))
			values = total
		}
		if sum != nil {
			sum.round(values, &s.y)
			n.write(sum, row, values)
		}
		mean, inverse := n.statistics(values)
		for i, v := range [...]float32{mean, inverse} {
			if p := operands[4+i]; p != 0 {
				hostmem.Slice[float32](p, n.rows)[row] = v
			}
		}
		results := n.target(y, row, &s.y)
		vector.Rescale(results, values, mean, inverse)
		n.transform(row, results, scale, offset)
		n.write(y, row, results)
	})
}

// backward sums the parameters' gradients in parts that depend only on the problem, and then adds those in order.
func (n rowNorm) backward(operands []driver.Ptr) {
	const mostParts = 64
	dy, x, dx := n.array(n.DType, operands[0]), n.array(n.DType, operands[1]), n.array(n.DType, operands[5])
	scale, channels := n.parameters(operands[2], 1), n.groups*n.width
	size := max(ceilDiv(n.rows, mostParts), ceilDiv(elementGrain, n.count))
	parts := make([][]float64, ceilDiv(n.rows, size))
	withScratch(len(parts), 1, func(part int, s *scratch) {
		parts[part] = make([]float64, 2*channels)
		for rows := piece(part, size, n.rows); rows.len() > 0; rows.start++ {
			row, mean := rows.start, float32(0)
			if n.centred {
				mean = hostmem.Slice[float32](operands[3], n.rows)[row]
			}
			g := n.read(dy, row, &s.y)
			n.backwardRow(row, g, n.read(x, row, &s.x), scale, mean, hostmem.Slice[float32](operands[4], n.rows)[row], parts[part], &s.extra)
			n.write(dx, row, g)
		}
	})
	totals := make([]float32, 2*channels)
	for c := range totals {
		total := 0.0
		for _, sums := range parts {
			total += sums[c]
		}
		totals[c] = float32(total)
	}
	for i, p := range operands[6:8] {
		if p != 0 {
			floats(n.Parameters, p, channels).store(0, totals[i*channels:][:channels])
		}
	}
}

// backwardRow turns g from DY into DX, and adds to sums, which holds DScale and then DOffset. It spoils z.
func (n rowNorm) backwardRow(row int, g, z, scale []float32, mean, inverse float32, sums []float64, b *buffer) {
	first := row % n.groups * n.width
	dScale, dOffset := sums[first:], sums[len(scale)+first:]
	vector.Rescale(z, z, mean, inverse)
	for i := 0; n.repeat == 1 && i < len(g); i += n.width {
		part, products := g[i:i+n.width], room[float32](b, n.width)
		vector.Mul.Apply(products, part, z[i:])
		vector.Accumulate(dScale, products)
		vector.Accumulate(dOffset, part)
		vector.Mul.Apply(part, part, scale[first:])
	}
	for c := 0; n.repeat > 1 && c < n.width; c++ {
		part := g[c*n.repeat:][:n.repeat]
		dScale[c] += vector.Dot(part, z[c*n.repeat:])
		dOffset[c] += vector.Sum(part, 0)
		vector.Rescale(part, part, 0, scale[first+c])
	}
	shift, slope := 0.0, vector.Dot(g, z)/float64(n.count)
	if n.centred {
		shift = vector.Sum(g, 0) / float64(n.count)
	}
	vector.Rescale(z, z, 0, float32(slope))
	vector.Sub.Apply(g, g, z)
	vector.Rescale(g, g, float32(shift), inverse)
}
