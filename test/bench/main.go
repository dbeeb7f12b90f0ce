// Command bench measures the built lading binary in the test environment, beside the bare API calls and, if given, Fleet and Flux.
// docs/performance.md describes the rows and the options.
package main

import (
	"flag"
	"os"
	"regexp"
	"runtime/debug"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"lading.dev/lading/test/testenv"
)

// settings are the options of one benchmark run.
type settings struct {
	// peers is a directory with Fleet's and Flux's programs and CRDs, or empty.
	peers string
	// charts is a directory with podinfo and kube-prometheus-stack, or empty.
	charts string
	// differentCharts is a directory of at least 100 charts, or empty.
	differentCharts string
	// runs is how often each piece of work is measured.
	runs int
}

func (s settings) withoutPeers() settings {
	s.peers = ""
	return s
}

// row is one piece of work, and how each system does it.
type row struct {
	id      string
	systems []system
	// repeats is set if its systems do every run on one set of servers, since preparing those takes minutes.
	repeats bool
}

// system does a row's work once, on servers of its own.
type system struct {
	name string
	run  func(t testenv.T) []sample
}

func main() {
	only := flag.String("only", ".", "run the rows whose id matches this expression")
	systemPattern := flag.String("systems", ".", "run the systems whose name matches this expression")
	runs := flag.Int("runs", 3, "runs of each; the table has the medians")
	soakFor := flag.Duration("soak", 0, "in place of the table, run pushes, outages and drift for this long")
	flag.Parse()

	// Simulated clusters live in this process, and should take little from the cores that they share with the hub.
	debug.SetGCPercent(300)
	// Simulated clusters log each watch that the end of a run cuts.
	klog.SetLogger(logr.Discard())
	session := testenv.NewSession()
	defer session.Close()
	rowFilter, err := regexp.Compile(*only)
	testenv.Must(session, err)
	systemFilter, err := regexp.Compile(*systemPattern)
	testenv.Must(session, err)
	if *soakFor > 0 {
		runSoakTest(session, *soakFor)
		return
	}

	s := settings{peers: os.Getenv("LADING_BENCH_PEERS"), charts: os.Getenv("LADING_BENCH_CHARTS"), runs: *runs}
	s.differentCharts = os.Getenv("LADING_BENCH_DIFFERENT_CHARTS")
	if s.differentCharts == "" {
		session.Logf("LADING_BENCH_DIFFERENT_CHARTS is not set, so the rows of different charts are left out.")
	}
	if s.peers == "" {
		session.Logf("LADING_BENCH_PEERS is not set, so Fleet and Flux are left out.")
	}
	if s.charts == "" {
		session.Logf("LADING_BENCH_CHARTS is not set, so a built-in chart replaces podinfo and the large chart is left out.")
	}
	rows := slices.DeleteFunc(s.listRows(), func(r row) bool { return !rowFilter.MatchString(r.id) })
	if len(rows) == 0 {
		session.Fatalf("-only %q matches no row; docs/performance.md names them", *only)
	}
	printHeader(os.Stdout)
	for _, r := range rows {
		printRow(os.Stdout, measureRow(r, systemFilter, *runs))
	}
}

// measureRow interleaves the systems within each run, so that a change in the machine's speed affects all of them.
func measureRow(r row, filter *regexp.Regexp, runs int) []sample {
	if r.repeats {
		runs = 1
	}
	var samples []sample
	for run := range runs {
		for _, sys := range r.systems {
			if !filter.MatchString(sys.name) {
				continue
			}
			session := testenv.NewSession()
			session.Logf("%s: %s, run %d of %d", r.id, sys.name, run+1, runs)
			for _, s := range sys.run(session) {
				s.work, s.system = r.id+": "+s.work, sys.name
				session.Logf("  %s took %.3g s and %.3g s of CPU", s.work, s.cost[seconds], s.cost[cpuSeconds])
				samples = append(samples, s)
			}
			session.Close()
		}
	}
	return samples
}
