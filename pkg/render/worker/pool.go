// Package worker runs jobs in child processes of the same executable, each under a memory limit and a timeout.
//
// A goroutine cannot be killed, and one that exhausts memory or its stack ends the whole program. A process can be
// killed, and fails alone. A job may be stopped and run again, so it must have no side effects.
package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"lading.dev/lading/pkg/render/worker/spawn"
)

const (
	// idleTimeout is how long a worker without a job keeps running.
	idleTimeout = 10 * time.Second
	// smallQuantum and largeQuantum are the queue.quantum of the small workers and of the large worker.
	smallQuantum = 2 * time.Second
	largeQuantum = 10 * time.Second
	// maxSmallRequestBytes is the size from which a request is not tried in a small worker.
	maxSmallRequestBytes = 16 << 20
)

// Job is one request to the Handler in a worker.
type Job struct {
	Request []byte
	// Attachments follow Request in the Handler's argument. They are not copied, so a job that waits costs no memory.
	Attachments [][]byte
	// HandleCall answers the Handler's calls, one at a time. An error kills the worker, and is the job's error.
	HandleCall func(ctx context.Context, call []byte) (reply []byte, err error)
}

// Pool starts workers on demand and reuses them. It is safe for concurrent use.
//
// A job first runs in one of several small workers. If it needs more than spawn.SmallMemoryMiB, it runs again in the only
// large worker, with the full memory limit. That bounds the total memory without serializing ordinary jobs.
type Pool struct {
	name         string
	small, large queue

	mutex  sync.Mutex
	limits Limits
	// idle has small workers only, with the most recently used last.
	idle []*process
}

// NewPool returns a pool with the default limits and smallCount small workers, whose Handler is the one that
// ServeIfWorker has for name.
func NewPool(name string, smallCount int) *Pool {
	return &Pool{
		name:   name,
		small:  queue{capacity: smallCount, quantum: smallQuantum},
		large:  queue{capacity: 1, quantum: largeQuantum},
		limits: Limits{Timeout: DefaultTimeout, MemoryMiB: DefaultMemoryMiB},
	}
}

// SetLimits sets the limits of later jobs.
func (p *Pool) SetLimits(limits Limits) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.limits = limits
}

// SetConcurrency limits the small workers to count, which saves the memory of the others. One of those is still started
// for each job that has run for a second, so a slow job does not block the next.
func (p *Pool) SetConcurrency(count int) { p.small.setConcurrency(count) }

// Limits returns the limits of the next job.
func (p *Pool) Limits() Limits {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.limits
}

// Run returns the result of job. It returns a *LimitError if job exceeds a limit, and the cause of ctx if that is
// canceled. In both cases the worker has exited.
func (p *Pool) Run(ctx context.Context, job Job) ([]byte, error) {
	limits := p.Limits()
	jobQueue := &p.small
	if len(job.Request)+sumLengths(job.Attachments) >= maxSmallRequestBytes {
		jobQueue = &p.large
	}
	var longestRun time.Duration
	for {
		runCtx, release, err := jobQueue.acquire(ctx, longestRun)
		if err != nil {
			return nil, err
		}
		startedAt := time.Now()
		result, err := p.runOnce(runCtx, job, limits, jobQueue == &p.small)
		release()
		longestRun = max(longestRun, time.Since(startedAt))
		switch {
		case errors.Is(err, errPreempted):
		case errors.Is(err, errOutOfMemory) && jobQueue == &p.small && limits.MemoryMiB > spawn.SmallMemoryMiB:
			jobQueue = &p.large
		case errors.Is(err, errOutOfMemory):
			return nil, &LimitError{Resource: Memory, Limits: limits}
		default:
			return result, err
		}
	}
}

func (p *Pool) runOnce(ctx context.Context, job Job, limits Limits, isSmall bool) (result []byte, err error) {
	var worker *process
	memoryMiB := limits.MemoryMiB
	if isSmall {
		worker = p.takeIdleWorker()
		memoryMiB = spawn.SmallMemoryMiB
	}
	if worker == nil {
		worker, err = startProcess(ctx, p.name, memoryMiB)
		if err != nil {
			return nil, err
		}
	}
	result, err = worker.runJob(ctx, job, limits)
	if err == nil && isSmall {
		p.addIdleWorker(worker)
	} else {
		worker.child.Stop()
	}
	return result, err
}

// takeIdleWorker returns nil if no running worker is idle.
func (p *Pool) takeIdleWorker() *process {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for len(p.idle) > 0 {
		last := len(p.idle) - 1
		worker := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		if worker.idleTimer.Stop() && !worker.child.HasExited() {
			return worker
		}
	}
	return nil
}

func (p *Pool) addIdleWorker(worker *process) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	worker.idleTimer = time.AfterFunc(idleTimeout, worker.child.Stop)
	p.idle = append(slices.DeleteFunc(p.idle, func(other *process) bool { return other.child.HasExited() }), worker)
}
