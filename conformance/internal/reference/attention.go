package reference

import (
	"math"
	"slices"
)

// flushed is the smallest normal float32. An exponential below it may come out as 0.
const flushed = 0x1p-126

// Attention is softmax(Scale * Q Kᵀ + Mask) V. Its arrays are [batch, heads, sequence, size].
type Attention struct {
	Q, K, V Array
	// Mask, if it has data, has four axes that broadcast to the scores.
	Mask  Array
	Scale float64
	// Cap, unless it is 0, turns each scaled score s into Cap * tanh(s / Cap). It has no gradient here.
	Cap      float64
	Causal   bool
	Diagonal int
	// Lengths, if it is set, counts each sequence's keys, and the diagonal is then that of the last query and last key.
	Lengths []int
	// Format is one to which the factors of each product may be rounded.
	Format Format
}

// vector returns the i'th run along the last axis.
func (a Array) vector(i int) Array {
	n := a.Channels()
	return Array{Dims: []int{n}, Data: a.Data[i*n:][:n], Slack: a.Slack[i*n:][:n]}
}

// inner returns the dot product of two exact vectors, and its tolerance.
func inner(a, b Array) (sum, slack float64) {
	squares := 0.0
	for i, x := range a.Data {
		term := x * b.Data[i]
		sum, squares = sum+term, squares+term*term
	}
	return sum, unit * sumError(len(a.Data)) * math.Sqrt(squares) / 8
}

// addScaled adds factor times an exact vector. The factor has a tolerance, and may then be rounded to a format twice,
// as may the partial sums that it goes into, once.
func (a Array) addScaled(factor, slack float64, x Array, f Format) {
	if factor == 0 && slack == 0 {
		return
	}
	slack += 1.5*f.Spacing(factor) + 32*unit*math.Abs(factor)
	for i, v := range x.Data {
		a.Data[i] += factor * v
		a.Slack[i] += slack * math.Abs(v)
	}
}

// scores returns those of a query, counted over all heads, and the number of its first key, counted likewise.
func (a Attention) scores(query int) (s Array, firstKey int) {
	at, keys := Index(a.Q.Dims[:3], query), a.K.Dims[2]
	firstKey = (at[0]*a.K.Dims[1] + at[1]/(a.Q.Dims[1]/a.K.Dims[1])) * keys
	diagonal := a.Diagonal
	if a.Lengths != nil {
		keys = min(max(a.Lengths[at[0]], 0), keys)
		diagonal += keys - a.Q.Dims[2]
	}
	s = New(keys)
	for j := range keys {
		dot, slack := inner(a.Q.vector(query), a.K.vector(firstKey+j))
		s.Data[j] = a.Scale * dot
		if a.Cap != 0 {
			s.Data[j], slack = a.Cap*math.Tanh(s.Data[j]/a.Cap), slack+8*unit*math.Abs(a.Cap/a.Scale)
		}
		if a.Mask.Data != nil {
			offset := 0
			for axis, i := range [4]int{at[0], at[1], at[2], j} {
				offset = offset*a.Mask.Dims[axis] + i%a.Mask.Dims[axis]
			}
			s.Data[j] += a.Mask.Data[offset]
		}
		if a.Causal && j > at[2]+diagonal {
			s.Data[j] = math.Inf(-1)
		}
		if finite(s.Data[j]) {
			s.Slack[j] = math.Abs(a.Scale)*slack + 8*unit*math.Abs(s.Data[j])
		}
	}
	return s, firstKey
}

// Forward returns Y and the log-sum-exp of each query's scores. Both are 0 for a query that sees no key.
func (a Attention) Forward() (y, logSumExp Array) {
	logSumExp = New(a.Q.Dims[:3]...)
	y = New(append(slices.Clone(logSumExp.Dims), a.V.Channels())...)
	for query := range logSumExp.Data {
		s, firstKey := a.scores(query)
		top, sum := slices.Max(append([]float64{math.Inf(-1)}, s.Data...)), 0.0
		if math.IsInf(top, -1) {
			continue
		}
		for _, v := range s.Data {
			sum += math.Exp(v - top)
		}
		total := top + math.Log(sum)
		slack := unit * (64 + 8*math.Abs(total))
		for j, v := range s.Data {
			slack += math.Exp(v-total) * s.Slack[j]
		}
		logSumExp.Data[query], logSumExp.Slack[query] = total, slack
		for j, v := range s.Data {
			weight := math.Exp(v - total)
			y.vector(query).addScaled(weight, weight*(s.Slack[j]+slack)+2*min(weight, flushed), a.V.vector(firstKey+j), a.Format)
		}
	}
	return y, logSumExp
}

// Backward returns the gradients of Q, K and V. It takes its arguments to be exact.
func (a Attention) Backward(y, logSumExp, dy Array) (dq, dk, dv Array) {
	dq, dk, dv = New(a.Q.Dims...), New(a.K.Dims...), New(a.V.Dims...)
	for query, total := range logSumExp.Data {
		s, firstKey := a.scores(query)
		mean, meanSlack := inner(dy.vector(query), y.vector(query))
		for j, v := range s.Data {
			key, weight := firstKey+j, math.Exp(v-total)
			weightSlack := weight*(s.Slack[j]+8*unit*math.Abs(total)) + 2*min(weight, flushed)
			dv.vector(key).addScaled(weight, weightSlack, dy.vector(query), a.Format)

			dWeight, slack := inner(dy.vector(query), a.V.vector(key))
			dDot := a.Scale * weight * (dWeight - mean)
			slack = math.Abs(a.Scale) * (weight*(slack+meanSlack) + weightSlack*math.Abs(dWeight-mean))
			dq.vector(query).addScaled(dDot, slack, a.K.vector(key), a.Format)
			dk.vector(key).addScaled(dDot, slack, a.Q.vector(query), a.Format)
		}
	}
	return dq, dk, dv
}
