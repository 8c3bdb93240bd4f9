package bench

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
)

func listed(text string) []string { return labels(Shapes(strings.NewReader(text), executor.F16)) }

func TestOtherSpellingsOfOptionalColumns(t *testing.T) {
	const rows = "\n4,5,6,T,N\n4,5,6,N,T"
	for _, headings := range []string{"A Transpose,B Transpose", "a_t,b_t", "trans_a,trans_b", "transA,transB", "Transpose-A,TransposeB"} {
		assert.Equal(t, listed("m,n,k,transpose_a,transpose_b"+rows), listed("M,N,K,"+headings+rows), headings)
	}
	// The filter fits only if there is padding.
	const conv = "batch,height,width,channels,filters,filter_h,filter_w,stride_h,stride_w,Padding H,padding_w\n1,1,1,1,1,3,3,1,1,1,1"
	assert.Equal(t, []string{"conv 1x1x1x1->1 3x3/1 forward f16"}, listed(conv))
}
