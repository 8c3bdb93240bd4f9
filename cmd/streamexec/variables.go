package main

import (
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/logs"
)

// variable is a setting of ours that the environment holds.
type variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Problem says why the value is malformed.
	Problem string `json:"problem,omitempty"`
}

// variableRules is searched in order. A rule with no check takes any text.
var variableRules = []struct {
	pattern string
	check   func(name string) error
}{
	{"TF_ROCM_FUSION_*", checkBool},
	{"TF_ROCM_FMA_DISABLE", checkBool},
	{"TF_CUDNN_USE_AUTOTUNE", checkBool},
	{"TF_DETERMINISTIC_OPS", checkBool},
	{"TF_CPP_MIN_VLOG_LEVEL", checkUpTo(math.MaxInt32)},
	{"TF_CUDNN_WORKSPACE_LIMIT_IN_MB", checkUpTo(1 << 32)},
	{"STREAMEXEC_LOG_LEVEL", checkUpTo(int(logs.Debug))},
	{"STREAMEXEC_COLLECTIVE_PROTOCOL", checkProtocol},
	{"STREAMEXEC_COLLECTIVE_ADDRESS", checkAddress},
	{"STREAMEXEC_*", nil},
}

func checkBool(name string) error {
	_, err := env.Bool(name, false)
	return err
}

func checkUpTo(most int) func(string) error {
	return func(name string) error {
		_, err := env.Int(name, 0, 0, most)
		return err
	}
}

func checkProtocol(name string) error {
	switch collective.Protocol(strings.ToLower(env.String(name))) {
	case collective.Auto, collective.TCP, collective.Verbs:
		return nil
	}
	return fmt.Errorf("%s is %q: want auto, tcp or verbs", name, env.String(name))
}

func checkAddress(string) error {
	_, err := collective.FromEnvironment()
	return err
}

// setVariables checks those of our variables that are set.
func setVariables() []variable {
	variables := []variable{}
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(entry, "=")
		v := variable{Name: name, Value: env.String(name)}
		for _, rule := range variableRules {
			if matches, _ := path.Match(rule.pattern, name); !matches || v.Value == "" {
				continue
			}
			if rule.check != nil {
				v.Problem = message(rule.check(name))
			}
			if strings.HasSuffix(name, "_TOKEN") {
				v.Value = "(hidden)" // People paste this report into public threads.
			}
			variables = append(variables, v)
			break
		}
	}
	return variables
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
