package collective

import (
	"cmp"
	"errors"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// FromEnvironment returns the place that a launcher gave this process. It reads the first that is set of TF_CONFIG,
// torchrun's RANK and Slurm's SLURM_PROCID, and with none of them describes a task that is alone.
//
// torchrun itself listens on MASTER_PORT, so the tasks meet 1000 ports above it. STREAMEXEC_COLLECTIVE_ADDRESS
// replaces the address under any launcher.
func FromEnvironment() (Config, error) {
	config, err := fromLauncher()
	if address := env.String(addressVariable); address != "" && err == nil {
		config.Address = address
		_, err = hostOf(address)
		err = errs.In(addressVariable, err)
	}
	if err != nil {
		return Config{}, errs.In("collective", err)
	}
	return config, nil
}

func fromLauncher() (Config, error) {
	switch {
	case isSet("TF_CONFIG"):
		spec, err := parseClusterSpec([]byte(env.String("TF_CONFIG")))
		if err != nil {
			return Config{}, errs.In("TF_CONFIG", err)
		}
		return spec.config()
	case isSet("RANK") || isSet("WORLD_SIZE") && !isSet("SLURM_PROCID"):
		return fromTorchrun()
	case isSet("SLURM_PROCID"):
		return fromSlurm()
	}
	return Config{Size: 1}, nil
}

func fromTorchrun() (Config, error) {
	config, err := place("RANK", "WORLD_SIZE", "LOCAL_RANK")
	if err != nil || config.Size == 1 || isSet(addressVariable) {
		return config, err
	}
	if !isSet("MASTER_ADDR") || !isSet("MASTER_PORT") {
		return config, errs.Invalid("RANK is set, so MASTER_ADDR and MASTER_PORT must be too")
	}
	config.Address, err = masterAddress("", 0)
	return config, err
}

func fromSlurm() (Config, error) {
	size := "SLURM_STEP_NUM_TASKS"
	if !isSet(size) {
		size = "SLURM_NTASKS"
	}
	config, err := place("SLURM_PROCID", size, "SLURM_LOCALID")
	job, jobErr := env.Int("SLURM_JOB_ID", 0, 0, math.MaxInt)
	step, stepErr := env.Int("SLURM_STEP_ID", 0, math.MinInt, math.MaxInt)
	config.Name = "slurm " + strconv.Itoa(job) + "." + strconv.Itoa(step)
	if err = errors.Join(err, jobErr, stepErr); err != nil || config.Size == 1 || isSet(addressVariable) {
		return config, err
	}
	nodes := cmp.Or(env.String("SLURM_STEP_NODELIST"), env.String("SLURM_JOB_NODELIST"))
	host := firstNode(nodes)
	if host == "" && !isSet("MASTER_ADDR") {
		return config, errs.Invalid("SLURM_STEP_NODELIST or SLURM_JOB_NODELIST is %q, which is not a list of nodes", nodes)
	}
	// Jobs and steps that share a node get different ports, below both torchrun's and the ephemeral range.
	const firstPort, ports, stride = 20000, 9000, 31
	config.Address, err = masterAddress(host, firstPort+int((uint(job)*stride+uint(step))%ports))
	return config, err
}

func place(rank, size, localRank string) (config Config, err error) {
	if !isSet(rank) || !isSet(size) {
		return config, errs.Invalid("%s and %s must be set together", rank, size)
	}
	if config.Size, err = env.Int(size, 0, 1, maxSize); err != nil {
		return config, err
	}
	if config.Rank, err = env.Int(rank, 0, 0, config.Size-1); err != nil {
		return config, err
	}
	config.LocalRank, err = env.Int(localRank, 0, 0, config.Size-1)
	return config, err
}

// masterAddress lets MASTER_ADDR and MASTER_PORT replace a host and a port.
func masterAddress(host string, port int) (string, error) {
	// The very next port is what people give a second torchrun on the same machine.
	const offset = 1000
	held, err := env.Int("MASTER_PORT", 0, 1, maxPort)
	switch {
	case err != nil:
		return "", err
	case held+offset > maxPort:
		port = held - offset
	case held > 0:
		port = held + offset
	}
	host = cmp.Or(strings.Trim(env.String("MASTER_ADDR"), "[]"), host)
	return net.JoinHostPort(host, strconv.Itoa(port)), nil
}

var nodeRange = regexp.MustCompile(`\[(\d+)[\d,-]*\]`)

// firstNode returns the first name in a list such as "gpu[03-05,9],cpu1", or "" if it is malformed.
func firstNode(list string) string {
	first, _, _ := strings.Cut(nodeRange.ReplaceAllString(list, "$1"), ",")
	if strings.ContainsAny(first, "[] ") {
		return ""
	}
	return first
}

func isSet(variable string) bool { return env.String(variable) != "" }
