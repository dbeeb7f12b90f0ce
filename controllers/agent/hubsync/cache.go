package hubsync

import (
	"cmp"
	"log/slog"
	"maps"
	"sync"
	"time"

	"lading.dev/lading/controllers/internal/unmanaged"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/parallel"
)

const defaultHeartbeatInterval = time.Minute

// syncCache holds the Assignment and the Releases. The watches fill it; the reconciler and the reporter read it.
type syncCache struct {
	log               *slog.Logger
	heartbeatOverride time.Duration
	// environment is the hub's namespace.
	environment string
	// queue triggers the reconciler, reportTrigger the reporter, and sequenceTrigger the sequenceWriter.
	queue           unmanaged.Queue
	reportTrigger   parallel.Signal
	sequenceTrigger parallel.Signal

	mutex sync.Mutex
	// assignment is nil if the hub has none. assignmentListed is true after the first successful list.
	assignment       *assignmentSnapshot
	assignmentListed bool
	releases         map[string]*releaseSnapshot
	// releasesListed is false before the first list of the Releases, and while listing them fails.
	releasesListed bool
	// confirmedEntries holds, by name, the entries that were still in the Assignment after the Report confirmed them.
	confirmedEntries map[string]v1alpha1.Entry
	// rejections holds the error with which the cluster's API server rejects an entry's Release.
	rejections    map[v1alpha1.Entry]error
	removalDelays removalDelays
	// sequences includes those of releases. storedSequences is the version that the cluster has stored.
	sequences, storedSequences SequenceRecords
}

func newSyncCache(log *slog.Logger, heartbeatOverride time.Duration) *syncCache {
	return &syncCache{
		log:               log,
		heartbeatOverride: heartbeatOverride,
		reportTrigger:     parallel.NewSignal(),
		sequenceTrigger:   parallel.NewSignal(),
		sequences:         SequenceRecords{},
		releases:          map[string]*releaseSnapshot{},
		confirmedEntries:  map[string]v1alpha1.Entry{},
		rejections:        map[v1alpha1.Entry]error{},
	}
}

func (c *syncCache) onAssignmentChanged(_ string, object *v1alpha1.Assignment) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	previous := c.assignment
	c.assignment = nil
	if object != nil {
		c.assignment = newAssignmentSnapshot(&object.Spec)
	}
	c.removalDelays.recordAssignment(previous, c.assignment, time.Now(), c.getHeartbeatIntervalLocked())
	maps.DeleteFunc(c.confirmedEntries, func(_ string, entry v1alpha1.Entry) bool { return !c.assignment.hasEntry(entry) })
	maps.DeleteFunc(c.rejections, func(entry v1alpha1.Entry, _ error) bool { return !c.assignment.hasEntry(entry) })
	c.enqueueAllLocked()
	c.reportTrigger.Notify()
}

func (c *syncCache) onAssignmentListed() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.assignmentListed = true
	c.reportTrigger.Notify()
}

func (c *syncCache) isAssignmentListed() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.assignmentListed
}

func (c *syncCache) onReleaseChanged(name string, object *v1alpha1.Release) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	cached := c.releases[name]
	switch {
	case object == nil:
		delete(c.releases, name)
	case cached.isOlderThan(object) || !c.releasesListed:
		// A list after an outage may come from a restored backup, so it replaces even a later generation.
		c.releases[name] = c.newReleaseSnapshotLocked(object)
	case cached.object.Generation == object.Generation:
		updated := *cached
		updated.object = object
		c.releases[name] = &updated
	}
	c.raiseSequenceLocked(name)
	c.enqueueLocked(name)
	c.reportTrigger.Notify()
}

func (c *syncCache) onReleasesListed(err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err != nil && c.releasesListed {
		c.log.Warn("Failed to list this cluster's Releases; the Report is not updated until the list succeeds", "error", err)
	}
	c.releasesListed = err == nil
	c.enqueueAllLocked()
	c.reportTrigger.Notify()
}

func (c *syncCache) enqueueAllLocked() {
	if c.assignment == nil {
		return
	}
	for name := range c.assignment.entries {
		c.enqueueLocked(name)
	}
	for name := range c.releases {
		if c.assignment.entries[name] == nil {
			c.enqueueLocked(name)
		}
	}
}

// enqueueLocked enqueues name if its Release needs a write.
func (c *syncCache) enqueueLocked(name string) {
	switch {
	case c.getOperationLocked(name).kind == noOperation:
	case c.queue.NumRequeues(name) > 0:
		// Without a delay, a burst of events would use up maxUnreportedFailures at once.
		c.queue.AddAfter(name, retryBackoff.Initial)
	default:
		c.queue.Add(name)
	}
}

type operationKind int

const (
	noOperation operationKind = iota
	storeOperation
	deleteOperation
)

// operation is the write that one Release needs, and its inputs.
type operation struct {
	kind       operationKind
	assignment *assignmentSnapshot
	// entry is set for storeOperation.
	entry *v1alpha1.Entry
	// release is nil if the Release does not exist.
	release *releaseSnapshot
}

func (c *syncCache) getOperation(name string) operation {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.getOperationLocked(name)
}

func (c *syncCache) getOperationLocked(name string) operation {
	if c.assignment == nil || !c.releasesListed {
		return operation{}
	}
	entry := c.assignment.entries[name]
	release := c.releases[name]
	if entry == nil {
		// The hub drops a removal's entry after the Report shows it complete, so the Release is no longer needed
		// once its sequence is stored.
		if isRemovalComplete(release) && !c.storedSequences[name].isOlderThan(release.sequenceRecord()) {
			return operation{kind: deleteOperation, release: release}
		}
		return operation{}
	}
	result := decideEntry(c.assignment, entry, release, c.sequences[name])
	if result == needsWrite || (result == needsConfirmation && c.confirmedEntries[name] == *entry) {
		return operation{kind: storeOperation, assignment: c.assignment, entry: entry, release: release}
	}
	return operation{}
}

// recordStored caches object, the Release that was stored for entry, ahead of its watch event.
func (c *syncCache) recordStored(entry v1alpha1.Entry, object *v1alpha1.Release) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.rejections, entry)
	delete(c.confirmedEntries, entry.Name)
	// A new intent alone changes only an annotation, and so not the generation.
	if cached := c.releases[entry.Name]; cached.isOlderThan(object) || !cached.hasIntent(&entry) {
		c.releases[entry.Name] = c.newReleaseSnapshotLocked(object)
	}
	c.raiseSequenceLocked(entry.Name)
	c.reportTrigger.Notify()
}

// recordRejection makes the Report show entry as failed with err. It returns the error that err replaces, or nil.
func (c *syncCache) recordRejection(entry v1alpha1.Entry, err error) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	previous := c.rejections[entry]
	c.rejections[entry] = err
	c.reportTrigger.Notify()
	return previous
}

// recordConfirmations allows the writes of the entries that report confirmed and that are still in latest, the
// Assignment as read after report was stored.
func (c *syncCache) recordConfirmations(report *pendingReport, latest *assignmentSnapshot) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, entry := range report.unconfirmedEntries {
		if latest.hasEntry(entry) && c.assignment.hasEntry(entry) {
			c.confirmedEntries[entry.Name] = entry
		} else if c.assignment == report.assignment {
			// The entry was revoked or replaced. The watch is behind, and will deliver the new Assignment.
			delete(c.assignment.entries, entry.Name)
		}
		c.enqueueLocked(entry.Name)
	}
	c.reportTrigger.Notify()
}

func (c *syncCache) getHeartbeatInterval() time.Duration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.getHeartbeatIntervalLocked()
}

func (c *syncCache) getHeartbeatIntervalLocked() time.Duration {
	var assigned time.Duration
	if c.assignment != nil {
		assigned = c.assignment.spec.HeartbeatInterval()
	}
	return cmp.Or(c.heartbeatOverride, assigned, defaultHeartbeatInterval)
}
