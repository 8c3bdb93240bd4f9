package canon

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEqualValuesAreEqualText(t *testing.T) {
	for want, spellings := range map[string][]string{
		`1`:                        {`1.0`, `10e-1`, `0.1E+1`, ` 1 `},
		`0`:                        {`-0`, `0.000`, `0e99`},
		`-1200`:                    {`-1.2e3`, `-1200.00`},
		`0.00001`:                  {`1e-05`, `0.000010`},
		`12.5`:                     {`125e-1`},
		`9007199254740993`:         {`9007199254740993.0`, `9.007199254740993e15`},
		`15e399`:                   {`1.5e400`},
		`"é\n"`:                    {`"\u00e9\u000a"`},
		`{"a":[true,null],"b":{}}`: {"{ \"b\": {},\r\n \"a\": [true, null] }"},
	} {
		for _, spelling := range append(spellings, want) {
			got, err := Text([]byte(spelling))
			require.NoError(t, err)
			assert.Equal(t, want, got, spelling)
		}
	}
}

func TestTextRefuses(t *testing.T) {
	for _, text := range []string{``, `{`, `1 2`, `[1]]`, `NaN`} {
		_, err := Text([]byte(text))
		assert.Error(t, err, text)
	}
}

func TestOf(t *testing.T) {
	type key struct {
		Sizes  [2]int
		Absent bool
		month  time.Month
		Values []float64
		Sign   float64
	}
	k := &key{Sizes: [2]int{0, 1 << 60}, month: time.May, Values: []float64{math.NaN(), 1e-5, 0}, Sign: math.Copysign(0, -1)}
	assert.Equal(t, `{"Sign":"-0","Sizes":[0,1152921504606846976],"Values":["NaN",0.00001,0],"month":"May"}`, Encode(Of(k)))
}
