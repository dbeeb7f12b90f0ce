package release

import (
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	"lading.dev/lading/artifacts/format"
)

// A deploy allocates about ten times the size of its bundle, so the worker count alone does not bound memory.
const (
	// largeBundleBytes is the size from which a deploy needs a reservation.
	largeBundleBytes = 1 << 20
	// memoryBudgetBytes is the total reserved size at which new reservations are refused.
	memoryBudgetBytes = 24 << 20
	// reservationTimeout is how long a reservation lasts. After it, the deploy continues without one.
	reservationTimeout = 30 * time.Second
	// chartCompressionRatio estimates the size of a loaded chart from that of its .tgz.
	chartCompressionRatio = 8
)

var errMemoryBudgetExceeded = errors.New("other large bundles are being deployed")

// memoryLimiter limits the total size of the large bundles that are deployed concurrently.
// It never blocks, so a Release that waits holds neither its bundle nor a worker.
type memoryLimiter struct {
	enqueue func(name string)

	mutex        sync.Mutex
	reservations map[string]*reservation
	// waiting has the names of the Releases that were refused.
	waiting []string
}

type reservation struct {
	size   int
	expiry *time.Timer
}

func newMemoryLimiter(enqueue func(name string)) *memoryLimiter {
	return &memoryLimiter{enqueue: enqueue, reservations: map[string]*reservation{}}
}

// estimateBundleSize returns the size of bundle in bytes, with its charts decompressed.
func estimateBundleSize(bundle *format.Bundle) int {
	size := len(bundle.Config.Spec)
	for name, data := range bundle.Files {
		if path.Ext(name) == ".tgz" {
			size += chartCompressionRatio * len(data)
		} else {
			size += len(data)
		}
	}
	return size
}

// tryReserve reports whether the named Release may deploy a bundle of size bytes now.
// If not, the Release is enqueued when a reservation ends.
func (l *memoryLimiter) tryReserve(name string, size int) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if size < largeBundleBytes || l.reservations[name] != nil {
		return true
	}
	reservedBytes := 0
	for _, existing := range l.reservations {
		reservedBytes += existing.size
	}
	// size is not added here, or a stream of smaller bundles could starve a large one.
	if reservedBytes >= memoryBudgetBytes {
		if !slices.Contains(l.waiting, name) {
			l.waiting = append(l.waiting, name)
		}
		return false
	}
	l.reservations[name] = &reservation{
		// One bundle counts as at most half the budget, so that one stuck deploy blocks no other.
		size:   min(size, memoryBudgetBytes/2),
		expiry: time.AfterFunc(reservationTimeout, func() { l.release(name) }),
	}
	return true
}

// release ends the reservation of the named Release, if it has one.
func (l *memoryLimiter) release(name string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	existing := l.reservations[name]
	if existing == nil {
		return
	}
	existing.expiry.Stop()
	delete(l.reservations, name)
	for _, waiter := range l.waiting {
		l.enqueue(waiter)
	}
	l.waiting = nil
}
