package gfx

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The calculator is in no package registry, so CI does not have it.
func TestLayoutsMatchAMDsCalculator(t *testing.T) {
	calculator := os.Getenv("AMDSIM_CALCULATOR")
	if calculator == "" {
		t.Skip("set AMDSIM_CALCULATOR to matrix_calculator.py of github.com/ROCm/amd_matrix_instruction_calculator")
	}
	factor := func(line, term int) string {
		lane, register, shift := factorPlace(line, term, 16)
		return fmt.Sprintf("v%d{%d}.[%d:%d]", register, lane, shift+15, shift)
	}
	places := map[string]func(row, column int) string{
		"-A": factor,
		"-B": func(term, line int) string { return factor(line, term) },
		"-D": func(i, j int) string {
			lane, register := sumPlace(i, j)
			return fmt.Sprintf("v%d{%d}", register, lane)
		},
	}
	places["-C"] = places["-D"]
	// gfx90a has the same layouts, which lets the rig stand for it.
	for _, instruction := range [][2]string{
		{"cdna3", "v_mfma_f32_16x16x16_f16"}, {"cdna3", "v_mfma_f32_16x16x16_bf16"},
		{"cdna2", "v_mfma_f32_16x16x16f16"}, {"cdna2", "v_mfma_f32_16x16x16bf16_1k"},
	} {
		for operand, place := range places {
			table, err := exec.CommandContext(t.Context(), "python3", calculator, "-a", instruction[0], "-i", instruction[1], "-R", operand, "--csv").Output()
			require.NoError(t, err)
			for row := range side {
				want := fmt.Sprint(row)
				for column := range side {
					want += "," + place(row, column)
				}
				assert.Contains(t, strings.Fields(string(table)), want, "%s %s", instruction, operand)
			}
		}
	}
}
