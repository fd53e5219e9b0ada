// Package bench measures what routers cost. Its benchmarks fill in one table, which is printed
// when they have all run: go test ./bench -run '^$' -bench . -benchtime 1x
package bench

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

var (
	// controlPlane starts on first use, so that a run without benchmarks costs nothing.
	controlPlane = sync.OnceValues(func() (*testbed.ControlPlane, error) {
		cp, err := testbed.Start(context.Background())
		started = cp
		return cp, err
	})
	started *testbed.ControlPlane
	rows    []row
)

// row is a figure, and the most that it should be. A negative target is none.
type row struct {
	what           string
	figure, target float64
}

// report adds a figure that depends on the machine, so a miss is only marked.
func report(what string, figure, target float64) {
	rows = append(slices.DeleteFunc(rows, func(r row) bool { return r.what == what }), row{what, figure, target})
}

// require adds a count of requests or bytes, which is the same on any machine, so a miss fails.
func require(b *testing.B, what string, figure, target float64) {
	b.Helper()
	if report(what, figure, target); target >= 0 && figure > target {
		b.Errorf("%s: %.4g, and the target is %g", what, figure, target)
	}
}

func TestMain(m *testing.M) {
	flag.Parse()
	status := m.Run()
	if started != nil {
		if err := started.Stop(); err != nil {
			log.Fatal(err)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, r := range rows {
		verdict := fmt.Sprintf("at most %g", r.target)
		if r.target < 0 {
			verdict = ""
		} else if r.figure > r.target {
			verdict += "\tMISSED"
		}
		_, _ = fmt.Fprintf(table, "%s\t%.4g\t%s\n", r.what, r.figure, verdict)
	}
	if err := table.Flush(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// cpuSeconds returns the processor time that this process spends while work runs. The control plane's is not in it.
func cpuSeconds(work func()) float64 {
	used := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			log.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	work()
	return (used() - before).Seconds()
}
