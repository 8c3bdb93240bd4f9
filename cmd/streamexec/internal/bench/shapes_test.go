package bench

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestConvolutionColumns(t *testing.T) {
	want := Problem{
		X: []int{2, 9, 10, 8}, W: []int{4, 3, 3, 4}, Kind: forward, Stride: []int{2, 2}, Padding: []int{1, 0}, Dilation: []int{2, 1},
		Groups: 2, Bias: true,
	}
	for _, text := range []string{
		"batch,height,width,channels,filters,filter_h,filter_w,stride_h,stride_w,pad_height,dilation_h,groups,bias\n2,9,10,8,4,3,3,2,2,1,2,2,1",
		"N,H,W,C,K,R,S,Vertical Stride,Horizontal Stride,pad_y,pad_x,dilation_y,dilation_x,G,bias\n2,9,10,8,4,3,3,2,2,1,0,2,,2,TRUE",
		"batch_size,in_h,in_w,in_channels,out_channels,kernel_size,stride,padding,pad_w,dilation,dilation_w,group,bias\n2,9,10,8,4,3,2,1,0,2,1,2,1",
	} {
		workloads, err := Shapes(strings.NewReader(text), executor.F16)
		require.NoError(t, err, text)
		assert.Equal(t, want, *workloads[0].Problem, text)
	}
	for _, groups := range []string{"0", "3", "16", "many"} {
		_, err := Shapes(strings.NewReader("n,h,w,c,k,kernel,stride,groups\n1,4,4,8,48,1,1,"+groups), executor.F16)
		assert.ErrorContains(t, err, "groups", groups)
	}
}

func TestUnreadColumnsAreNamed(t *testing.T) {
	var warnings strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&warnings)
	listed("m,n,k,a_t,empty,\n4,5,6,T,,")
	assert.Empty(t, warnings.String())
	listed("m,n,k,alpha,M,\n4,5,6,2,7,,x")
	assert.Contains(t, warnings.String(), `columns="alpha, M, column 7"`)
}

func TestNoRowVanishes(t *testing.T) {
	for _, text := range []string{
		"m,n,k,note\n4,5,6,5\" disk\n7,8,9,3\" disk\n",
		"m,n,k,note\r\n\r\n4,5,6,\"a \"\"big\"\",\r\nslow one\"\r\n7,8,9,\"\"",
		"\"m\";\"n\";\"k\";\"time\n(ms)\"\n4;5;6;5\" disk;\"a\nb\"\n7;8;9\n",
		"m,n,k,note\r4,5,6,\"a\nb\"\r7,8,9,c\r",
	} {
		assert.Equal(t, listed("m,n,k\n4,5,6\n7,8,9"), listed(text), text)
	}
	for text, want := range map[string]string{
		"m,n,k,note\n4,5,6,\"big\" one\n7,8,9,x\n":         "line 2: a cell that begins with a quote",
		"m,n,k,note\n\n4,5,6,\"big\n7,8,9,x\n":             "line 3: a cell that begins with a quote",
		"m,n,k,note,a_t\n4,5,6,\"big\" one,T":              "line 2: a cell that begins with a quote",
		"m,n,k\n4,5,6,5\" disk,\"big\" one\n7,8,9\n":       "line 2: a cell that begins with a quote",
		"m,n,k,\"my\" note\n4,5,6,\"x\"\n7,8,9,x\n":        "line 1: a cell that begins with a quote",
		"m,n,k,note\n1,2,3,big\n4,5,6,\"\n7,8,9,\"\n1,1,1": "line 3: a quoted cell takes in the shape on line 4",
	} {
		assert.Contains(t, listed(text)[0], want, text)
	}
}
