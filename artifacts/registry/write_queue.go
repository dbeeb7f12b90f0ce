package registry

import (
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"
)

// rateLimitPeriod is how long after a 429 manifests are written one at a time.
const rateLimitPeriod = time.Minute

// writeQueue serializes the writes of manifests while a registry limits their rate, as ECR does with no Retry-After.
// Concurrent writes would compete for the few that are allowed, and some would use up their attempts.
type writeQueue struct {
	next *retry.Transport
	// limitedUntil is in Unix nanoseconds.
	limitedUntil atomic.Int64
	// lock has an element while a write is at the head of the queue.
	lock chan struct{}
}

func newWriteQueue(next *retry.Transport) *writeQueue {
	return &writeQueue{next: next, lock: make(chan struct{}, 1)}
}

func isManifestWrite(req *http.Request) bool {
	return req.Method == http.MethodPut && strings.HasSuffix(path.Dir(req.URL.Path), "/manifests")
}

func (q *writeQueue) RoundTrip(req *http.Request) (*http.Response, error) {
	write := &queuedWrite{queue: q}
	defer write.unlock()
	return (&retry.Transport{Base: write, Policy: q.next.Policy}).RoundTrip(req)
}

// queuedWrite sends the attempts of one write. Once it has the lock, it keeps that between them.
type queuedWrite struct {
	queue   *writeQueue
	hasLock bool
}

func (w *queuedWrite) RoundTrip(req *http.Request) (*http.Response, error) {
	if !w.hasLock && time.Now().UnixNano() < w.queue.limitedUntil.Load() {
		select {
		case w.queue.lock <- struct{}{}:
			w.hasLock = true
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	}
	resp, err := w.queue.next.Base.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusTooManyRequests {
		w.queue.limitedUntil.Store(time.Now().Add(rateLimitPeriod).UnixNano())
	}
	return resp, err
}

func (w *queuedWrite) unlock() {
	if w.hasLock {
		<-w.queue.lock
	}
}
