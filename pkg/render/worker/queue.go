package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// recheckInterval is how often a waiting job checks whether it may run beside a slow job, or preempt one.
	recheckInterval = 100 * time.Millisecond
	// slowJobDuration is the time after which a running job is slow.
	slowJobDuration = time.Second
)

var errPreempted = errors.New("preempted by a shorter job")

// queue limits the number of running jobs. It admits the job with the shortest earlier run first, and preempts a long
// job if nothing else would free a slot. So jobs that never end delay another job, but do not block it.
type queue struct {
	capacity int
	// quantum is the minimum time that a job runs before it is preempted.
	quantum time.Duration

	mutex sync.Mutex
	// spareCount is the part of capacity that is used only while that many jobs are slow.
	spareCount int
	// running is ordered by startedAt. waiting is ordered by longestRun, and then by arrival.
	running, waiting []*ticket
}

// ticket is one job's entry in a queue.
type ticket struct {
	// longestRun is the duration of the job's longest preempted run.
	longestRun time.Duration
	// admitted is closed when startedAt has been set.
	admitted    chan struct{}
	startedAt   time.Time
	cancel      context.CancelCauseFunc
	isPreempted bool
}

// acquire waits for a slot. It returns a context that is canceled with errPreempted if the job must be queued again.
// The caller must call release, once the job's process is idle or has exited.
func (q *queue) acquire(ctx context.Context, longestRun time.Duration) (runCtx context.Context, release func(), err error) {
	runCtx, cancel := context.WithCancelCause(ctx)
	entry := &ticket{longestRun: longestRun, admitted: make(chan struct{}), cancel: cancel}
	q.addTicket(entry)
	release = func() {
		cancel(nil)
		q.removeTicket(entry)
	}
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-entry.admitted:
			return runCtx, release, nil
		case <-ctx.Done():
			release()
			return nil, nil, context.Cause(ctx)
		case <-ticker.C:
			q.recheckJobs()
		}
	}
}

func (q *queue) addTicket(entry *ticket) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	index := slices.IndexFunc(q.waiting, func(other *ticket) bool { return other.longestRun > entry.longestRun })
	if index < 0 {
		index = len(q.waiting)
	}
	q.waiting = slices.Insert(q.waiting, index, entry)
	q.admitJobs()
}

func (q *queue) removeTicket(entry *ticket) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	isEntry := func(other *ticket) bool { return other == entry }
	q.running = slices.DeleteFunc(q.running, isEntry)
	q.waiting = slices.DeleteFunc(q.waiting, isEntry)
	q.admitJobs()
}

// admitJobs must be called with q.mutex held.
func (q *queue) admitJobs() {
	for len(q.waiting) > 0 && len(q.running) < q.getUsableCapacity(time.Now()) {
		entry := q.waiting[0]
		q.waiting = slices.Delete(q.waiting, 0, 1)
		entry.startedAt = time.Now()
		q.running = append(q.running, entry)
		close(entry.admitted)
	}
}

// getUsableCapacity must be called with q.mutex held.
func (q *queue) getUsableCapacity(now time.Time) int {
	usable := q.capacity - q.spareCount
	for _, entry := range q.running {
		if now.Sub(entry.startedAt) >= slowJobDuration {
			usable++
		}
	}
	return min(usable, q.capacity)
}

// setConcurrency makes all but count slots spare.
func (q *queue) setConcurrency(count int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.spareCount = max(0, q.capacity-max(1, count))
}

func (q *queue) recheckJobs() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.admitJobs()
	if victim := q.selectVictim(time.Now()); victim != nil {
		victim.isPreempted = true
		victim.cancel(errPreempted)
	}
}

// selectVictim returns the job to preempt at now, or nil. That is the newest running job, which loses the least work,
// once it has run for q.quantum plus twice the longestRun of the next waiting job. So the runs of jobs that preempt
// each other grow geometrically, and reach their timeout.
func (q *queue) selectVictim(now time.Time) *ticket {
	if len(q.waiting) == 0 || slices.ContainsFunc(q.running, func(entry *ticket) bool { return entry.isPreempted }) {
		return nil
	}
	newest := q.running[len(q.running)-1]
	if now.Sub(newest.startedAt) < q.quantum+2*q.waiting[0].longestRun {
		return nil
	}
	return newest
}
