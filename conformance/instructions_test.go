package conformance

import (
	"testing"

	"github.com/streamexec/streamexec/internal/base/vector"
)

// TestCases has covered the best set.
func TestSmallCasesWithTheHostsOtherInstructionSets(t *testing.T) {
	best := vector.Set()
	for set := range vector.EachSet {
		if set == best {
			continue
		}
		t.Run(set, func(t *testing.T) {
			dev := openDevice(t, "host")
			for _, c := range Cases() {
				if c.Size != Small {
					continue
				}
				if result := c.Run(t.Context(), dev); result.Status != Passed && result.Status != Skipped {
					t.Error(result)
				}
			}
		})
	}
}
