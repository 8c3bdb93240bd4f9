package collective

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// ClusterSpec names tasks as TensorFlow does. Ranks go to the job "chief" or "master", then to "worker", then to the
// others by name. The job "evaluator" takes no part.
type ClusterSpec struct {
	// Jobs holds each job's tasks, as host:port. Only rank 0's port is opened.
	Jobs map[string][]string
	// Job and Task say which of them this one is.
	Job  string
	Task int
}

// ParseClusterSpec reads JSON in the form of TF_CONFIG:
//
//	{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 1}}
func ParseClusterSpec(data []byte) (ClusterSpec, error) {
	spec, err := parseClusterSpec(data)
	return spec, errs.In("collective", err)
}

func parseClusterSpec(data []byte) (ClusterSpec, error) {
	var parsed struct {
		Cluster map[string][]string
		Task    struct {
			Type  string
			Index json.Number // Some launchers quote it.
		}
	}
	if err := json.Unmarshal(data, &parsed); err != nil {
		return ClusterSpec{}, errs.Invalid("cluster spec: %w", err)
	}
	var index int
	if json.Unmarshal([]byte(parsed.Task.Index), &index) != nil {
		return ClusterSpec{}, errs.Invalid("cluster spec: task.index is %q, but must be a whole number", parsed.Task.Index)
	}
	spec := ClusterSpec{Jobs: parsed.Cluster, Job: parsed.Task.Type, Task: index}
	_, err := spec.config()
	return spec, err
}

// Rank returns the rank of any task, to send to it or receive from it.
func (s ClusterSpec) Rank(job string, task int) (int, error) {
	rank, err := s.rank(job, task)
	return rank, errs.In("collective", err)
}

func (s ClusterSpec) rank(job string, task int) (rank int, err error) {
	jobs := s.order()
	for _, name := range jobs {
		count := len(s.Jobs[name])
		switch {
		case name != job:
			rank += count
		case task < 0 || task >= count:
			return 0, errs.Invalid("cluster spec: job %q has %d tasks, so no task %d", job, count, task)
		default:
			return rank + task, nil
		}
	}
	return 0, errs.Invalid("cluster spec: job %q is not among those that communicate, %q", job, jobs)
}

func (s ClusterSpec) order() []string {
	precedence := map[string]int{"chief": -3, "master": -2, "worker": -1}
	jobs := slices.SortedFunc(maps.Keys(s.Jobs), func(a, b string) int {
		return cmp.Or(precedence[a]-precedence[b], strings.Compare(a, b))
	})
	return slices.DeleteFunc(jobs, func(job string) bool { return job == "evaluator" })
}

// Config returns this task's place. Tasks whose specs list different jobs or numbers of tasks do not meet.
func (s ClusterSpec) Config() (Config, error) {
	config, err := s.config()
	return config, errs.In("collective", err)
}

func (s ClusterSpec) config() (config Config, err error) {
	if config.Rank, err = s.rank(s.Job, s.Task); err != nil {
		return Config{}, err
	}
	var hosts []string
	for _, job := range s.order() {
		config.Name += fmt.Sprintf("/%q:%d", job, len(s.Jobs[job]))
		for task, address := range s.Jobs[job] {
			host, err := hostOf(address)
			if err != nil {
				return Config{}, fmt.Errorf("cluster spec: task %d of job %q: %w", task, job, err)
			}
			hosts, config.Address = append(hosts, host), cmp.Or(config.Address, address)
		}
	}
	config.Size = len(hosts)
	for _, host := range hosts[:config.Rank] {
		if host == hosts[config.Rank] {
			config.LocalRank++
		}
	}
	return config, nil
}
