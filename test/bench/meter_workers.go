package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"lading.dev/lading/test/testenv"
)

const (
	// clockTicksPerSecond is the unit of the times in /proc/PID/stat.
	clockTicksPerSecond  = 100
	workerSampleInterval = 200 * time.Millisecond
)

// workerUsage is the cost of one render worker so far.
type workerUsage struct {
	cpuSeconds float64
	// peakBytes excludes the pages of the executable, which the worker shares with its parent.
	peakBytes float64
}

// listWorkers returns the usage of the running children of parents. It omits a process that exits while it is read.
func listWorkers(parents []*testenv.Process) []workerUsage {
	processes, _ := procfs.AllProcs()
	var workers []workerUsage
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil || !slices.ContainsFunc(parents, func(parent *testenv.Process) bool { return parent.PID() == stat.PPID }) {
			continue
		}
		if status, err := process.NewStatus(); err == nil {
			workers = append(workers, workerUsage{cpuSeconds: stat.CPUTime(), peakBytes: float64(status.VmHWM - status.RssFile - status.RssShmem)})
		}
	}
	return workers
}

// waitUntilWorkersExit makes the next work start its own render workers, as a deploy on an idle cluster does.
func (r *environment) waitUntilWorkersExit() {
	testenv.WaitUntil(r.t, "the idle render workers to exit", func() error {
		if count := len(listWorkers(r.measured)); count > 0 {
			return fmt.Errorf("%d are running", count)
		}
		return nil
	})
}

// sampleWorkerMemory returns a function that stops the sampling, and returns the largest sum of the peaks of
// concurrent render workers, in bytes.
func (r *environment) sampleWorkerMemory() (stop func() float64) {
	result := make(chan float64)
	go func() {
		peak := 0.0
		for ticks := time.Tick(workerSampleInterval); ; {
			select {
			case result <- peak:
				return
			case <-ticks:
			}
			sum := 0.0
			for _, worker := range listWorkers(r.measured) {
				sum += worker.peakBytes
			}
			peak = max(peak, sum)
		}
	}()
	return func() float64 { return <-result }
}
