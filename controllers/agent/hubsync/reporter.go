package hubsync

import (
	"context"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/text"
)

const (
	// debounceInterval coalesces a burst of events, so that the Report is built once for them.
	debounceInterval = 2 * time.Millisecond
	// maxReportDelay is how long a changed Report waits for unfinished releases, so that a quick update costs the hub
	// one write.
	maxReportDelay = 2 * time.Second
	// reportsPerSecond and reportBurst limit the writes that a flapping release causes. Heartbeats are exempt.
	reportsPerSecond = 1
	reportBurst      = 20
	// throttledRetryDelay is the delay before the next attempt when that limit is reached.
	throttledRetryDelay = 100 * time.Millisecond
	maxVersionBytes     = 64
	instanceIDLength    = 16
)

// reporter writes the Report after each change, and at least once per heartbeat interval.
type reporter struct {
	hub           client.Client
	key           client.ObjectKey
	cache         *syncCache
	version       string
	intentMode    string
	limiter       *rate.Limiter
	connectionLog *connectionLogger
	lastContact   *prometheus.GaugeVec
	// canReport and getSiteHold may be nil.
	canReport   func() bool
	getSiteHold func() string

	// instance is the Report's AgentInstance. It is never stored on the cluster, where a clone would copy it.
	instance string
	// sentHeartbeat is the Heartbeat of the last successful write.
	sentHeartbeat string
	// stored is the Report on the hub, or nil if it must be read again. reportedStates are its parsed states.
	stored         *v1alpha1.Report
	reportedStates map[string]*v1alpha1.ReleaseState
	// acknowledged is the Assignment of the last write. The hub expects a write for each one, even if no state changes.
	acknowledged *assignmentSnapshot
	// writtenAt is the time of the last successful write.
	writtenAt time.Time
	// dirtySince is when the Report first became out of date, or zero.
	dirtySince time.Time
	// jitterFactor scales the current heartbeat interval, so that the heartbeats of a fleet are spread out.
	jitterFactor float64
	// patchAfter is the time before which no heartbeat is sent as a patch.
	patchAfter time.Time
}

func (c *Controller) newReporter(hub hubConnection, cache *syncCache) *reporter {
	return &reporter{
		hub:           hub.client,
		key:           client.ObjectKey{Namespace: hub.namespace, Name: c.options.Cluster},
		cache:         cache,
		version:       text.Truncate(c.options.Version, maxVersionBytes),
		intentMode:    c.options.Intents.GetMode(),
		limiter:       rate.NewLimiter(reportsPerSecond, reportBurst),
		connectionLog: c.newConnectionLogger("write the Report"),
		lastContact:   c.lastContact,
		canReport:     c.options.CanReport,
		getSiteHold:   c.options.GetSiteHold,
		instance:      newInstanceID(),
	}
}

// newInstanceID reads the kernel's generator, since a process that was cloned with its memory repeats its own.
func newInstanceID() string { return cryptorand.Text()[:instanceIDLength] }

func (r *reporter) run(ctx context.Context) {
	retryCount := 0
	for parallel.Sleep(ctx, debounceInterval) {
		timeout, err := r.syncReport(ctx)
		if ctx.Err() != nil {
			return
		}
		r.connectionLog.logResult(err)
		if err != nil {
			r.stored = nil
			parallel.Sleep(ctx, computeRetryDelay(retryCount, r.cache.getHeartbeatInterval()))
			retryCount++
			continue
		}
		retryCount = 0
		r.cache.reportTrigger.Wait(ctx, timeout)
	}
}

// computeRetryDelay returns between 50% and 100% of retryBackoff's delay, and at most heartbeatInterval.
func computeRetryDelay(retryCount int, heartbeatInterval time.Duration) time.Duration {
	backoff := parallel.Backoff{Initial: retryBackoff.Initial / 2, Max: min(retryBackoff.Max, heartbeatInterval) / 2, Jitter: 1}
	return backoff.Delay(retryCount)
}

// syncReport writes the Report if it is due. It returns the time until the next call, unless the cache changes earlier.
func (r *reporter) syncReport(ctx context.Context) (time.Duration, error) {
	if !r.cache.isAssignmentListed() {
		// A request beside the first list would open a second connection. That list notifies reportTrigger.
		return time.Hour, nil
	}
	if r.stored == nil {
		stored := &v1alpha1.Report{}
		if err := r.hub.Get(ctx, r.key, stored); err != nil {
			return 0, err
		}
		if stored.Status.AgentInstance == r.instance && stored.Status.Heartbeat != r.sentHeartbeat {
			// A virtual machine that was cloned with its memory has the same ID.
			r.instance = newInstanceID()
		}
		r.stored = stored
		r.reportedStates = stored.Status.ParseStates()
	}
	now := time.Now()
	report := r.cache.buildReport(r.stored.Status.Facts, r.reportedStates, now)
	if report == nil {
		// Only a list, which notifies reportTrigger, can change this.
		return time.Hour, nil
	}
	if r.getSiteHold != nil {
		report.status.SetSiteHold(r.getSiteHold())
	}
	if r.acknowledged == report.assignment && r.stored.Status.HasSameStates(&report.status) {
		r.dirtySince = time.Time{}
	} else if r.dirtySince.IsZero() {
		r.dirtySince = now
	}
	nextHeartbeat := r.writtenAt.Add(time.Duration(float64(r.cache.getHeartbeatInterval()) * r.jitterFactor))
	if dueTime := report.computeDueTime(r.dirtySince, nextHeartbeat, now); now.Before(dueTime) {
		return dueTime.Sub(now), nil
	}
	if r.canReport != nil && !r.canReport() {
		return throttledRetryDelay, nil
	}
	if now.Before(nextHeartbeat) && !r.limiter.Allow() {
		return throttledRetryDelay, nil
	}
	return 0, r.writeReport(ctx, report)
}

func (r *reporter) writeReport(ctx context.Context, report *pendingReport) error {
	updated := &v1alpha1.Report{ObjectMeta: *r.stored.ObjectMeta.DeepCopy(), Status: report.status}
	updated.Status.Heartbeat = time.Now().UTC().Format(time.RFC3339Nano)
	updated.Status.AgentVersion = r.version
	updated.Status.Intents = r.intentMode
	updated.Status.AgentInstance = r.instance
	err := r.storeReport(ctx, updated)
	if apierrors.IsConflict(err) {
		r.stored = nil
		return nil
	}
	if err != nil {
		return err
	}
	r.sentHeartbeat = updated.Status.Heartbeat
	if !r.dirtySince.IsZero() {
		r.reportedStates = updated.Status.ParseStates()
	}
	r.stored = updated
	r.acknowledged = report.assignment
	r.writtenAt = time.Now()
	r.cache.recordReportWritten()
	r.dirtySince = time.Time{}
	r.jitterFactor = 0.8 + 0.2*rand.Float64()
	r.lastContact.WithLabelValues().SetToCurrentTime()
	r.connectionLog.onContact(nil)
	if len(report.unconfirmedEntries) > 0 {
		return r.completeConfirmations(ctx, report)
	}
	return nil
}

// completeConfirmations reads the Assignment after report is stored. The hub reads the Report after it revokes an
// entry, so either the agent sees the revocation, or the hub sees that the entry's slot is in use.
func (r *reporter) completeConfirmations(ctx context.Context, report *pendingReport) error {
	var latest v1alpha1.Assignment
	if err := r.hub.Get(ctx, r.key, &latest); client.IgnoreNotFound(err) != nil {
		return err
	}
	r.cache.recordConfirmations(report, newAssignmentSnapshot(&latest.Spec))
	return nil
}
