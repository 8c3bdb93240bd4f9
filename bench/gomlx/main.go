// Command gomlx times the same GoMLX programs on several back ends, after checking each against GoMLX's Go back end.
//
//	go run . streamexec:cuda,tf32 cuda own:cuda,tf32
//
// That last is no back end, but the same models with streamexec's own API and other weights, so it is only timed.
// The last column is each time over that of the first back end. GoMLX needs Go 1.27, so this is a module of its own.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gomlx/compute"
	_ "github.com/gomlx/compute-cuda"
	_ "github.com/gomlx/compute/gobackend"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/support/exceptions"

	_ "github.com/streamexec/streamexec/adapter/gomlx"
	_ "github.com/streamexec/streamexec/platform/all"
)

func main() {
	small := flag.Bool("small", false, "use tiny models, to try the command")
	only := flag.String("run", "", "run only the work whose name matches this `regexp`")
	check := flag.Bool("check", true, "compare each result with the Go back end's")
	folder := flag.String("references", "", "keep the Go back end's results in this `folder`, and use those that are there")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil || flag.NArg() == 0 && *folder == "" {
		log.Fatal("usage: gomlx [-small] [-check=false] [-references FOLDER] [-run REGEXP] BACKEND...")
	}
	sizes, failed := fullSizes, false
	if *small {
		sizes = smallSizes
	}
	fmt.Printf("%-12s %-24s %9s %10s %11s %6s\n", "work", "back end", "error", "first, s", "median, ms", "ratio")
	for _, w := range sizes.all() {
		if !wanted.MatchString(w.name) {
			continue
		}
		var want []float32
		if *check {
			if want, err = sizes.reference(w, *folder); err != nil {
				log.Fatalf("%s on the Go back end: %v", w.name, err)
			}
		}
		var base time.Duration
		for i, config := range flag.Args() {
			var got result
			own := strings.HasPrefix(config, ownPrefix)
			switch {
			case !own:
				got, err = measure(config, w, w.calls)
			case w.own != nil:
				got, err = sizes.measureOwn(config, w)
			default:
				continue
			}
			if err != nil {
				failed = true
				fmt.Printf("%-12s %-24s %v\n", w.name, config, err)
				continue
			}
			if i == 0 {
				base = got.median
			}
			miss, verdict := "", ""
			if *check && !own {
				d := distance(want, got.values)
				if w.repeats {
					d = max(d, distance(want, got.last))
				}
				if miss = fmt.Sprintf("%.1e", d); !(d <= tolerance) {
					failed, verdict = true, " WRONG"
				}
			}
			fmt.Printf("%-12s %-24s %9s %10.2f %11.3f %6.2f%s\n", w.name, config, miss, got.first.Seconds(),
				got.median.Seconds()*1000, got.median.Seconds()/base.Seconds(), verdict)
		}
	}
	if failed {
		os.Exit(1)
	}
}

// result holds the values of the first call, whose time includes making the weights and compiling, and of the last.
type result struct {
	values, last  []float32
	first, median time.Duration
}

func measure(config string, w work, calls int) (r result, err error) {
	backend, err := compute.NewWithConfig(config)
	if err != nil {
		return r, err
	}
	defer backend.Finalize()
	// One generator and one seed give every back end the same weights.
	store := model.NewStore().WithRNGAlgorithm(compute.RNGPhilox)
	store.SetParam(model.ParamInitialSeed, int64(1))
	defer store.Finalize()
	err = exceptions.TryCatch[error](func() {
		r = timeCalls(calls, func() func() []float32 { return w.prepare(backend, store) })
	})
	return r, err
}

func timeCalls(calls int, prepare func() (call func() []float32)) (r result) {
	start, call := time.Now(), prepare()
	r.values, r.first = call(), time.Since(start)
	times := make([]time.Duration, calls)
	for i := range times {
		start := time.Now()
		r.last = call()
		times[i] = time.Since(start)
	}
	if slices.Sort(times); calls > 0 {
		r.median = times[calls/2]
	}
	return r
}
