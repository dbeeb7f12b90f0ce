package release

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/time/rate"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/drift"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// observer monitors the health and drift of deployed objects.
type observer struct {
	deployer *helm.Deployer
	watcher  *cluster.Watcher
	metrics  *metrics
	enqueue  func(name string)
	// diagnosisLimiter keeps a large rollout from loading the API server with polls.
	diagnosisLimiter *rate.Limiter
}

// checkObjects sets state.health and state.healthCheckErr. It corrects drift if the bundle enables that and is still trusted.
func (o *observer) checkObjects(ctx context.Context, state *releaseState) {
	err := helm.RecoverPanic(func() error {
		if err := o.restoreMonitor(ctx, state); err != nil {
			return err
		}
		return o.runMonitor(ctx, state)
	})
	if errors.Is(err, drift.ErrRevisionReplaced) || errors.Is(err, storage.ErrCorrupt) {
		// The record no longer describes the monitored revision. The next attempt decides what to do.
		state.setMonitor(nil)
		state.attempt.isPending = true
		err = nil
	}
	state.healthCheckErr = redactIf(state.monitor != nil && state.monitor.Metadata.Confidential, err)
}

func (o *observer) runMonitor(ctx context.Context, state *releaseState) error {
	if state.monitor == nil {
		return nil
	}
	// Drift is not corrected before the first attempt, since the trust policy may have changed before this term.
	mayRepair := state.attempt.generation != 0 && state.trust.allowsServiceAccount(state.monitor.Metadata.ServiceAccount)
	health, err := state.monitor.Check(ctx, mayRepair)
	if err != nil {
		return err
	}
	state.health = health
	o.diagnoseHealth(ctx, state)
	state.status.FinishedJobs = health.FinishedJobs[:min(len(health.FinishedJobs), v1alpha1.MaxFinishedJobs)]
	for _, repaired := range health.Repaired {
		slog.Info("Repaired drift", "release", state.release.Name, "object", repaired.Object, "drift", repaired.Message)
	}
	o.metrics.recordRepairs(health)
	return nil
}

// restoreMonitor starts monitoring the revision that was deployed before this term.
func (o *observer) restoreMonitor(ctx context.Context, state *releaseState) error {
	if state.status.Helm != nil && !state.isMonitorRestored && !state.release.Spec.Remove {
		helmRelease, err := o.deployer.Open(ctx, getLocation(state.status.Helm), nil)
		if err != nil {
			return err
		}
		if err := o.monitorLatestRevision(ctx, state, helmRelease); err != nil {
			return err
		}
	}
	state.isMonitorRestored = true
	return nil
}

// monitorLatestRevision monitors the latest revision of helmRelease if it is a complete deploy of this Release.
// Otherwise it stops the monitor.
func (o *observer) monitorLatestRevision(ctx context.Context, state *releaseState, helmRelease *helm.Release) error {
	latest := helmRelease.History.Latest()
	if !latest.IsCurrent() || !latest.Metadata.IsManageableBy(state.release.Namespace, state.release.Name) {
		state.setMonitor(nil)
		return nil
	}
	if state.monitor.IsWatching(helmRelease) {
		return nil
	}
	return o.startMonitorFromRecord(ctx, state, helmRelease)
}

func (o *observer) startMonitorFromRecord(ctx context.Context, state *releaseState, helmRelease *helm.Release) error {
	objects, err := helmRelease.LoadObjects(ctx)
	if err != nil {
		return err
	}
	o.startMonitor(state, helmRelease, objects)
	return nil
}

// startMonitor replaces the monitor. The new one starts before the old one stops, so that their shared watches stay open.
func (o *observer) startMonitor(state *releaseState, helmRelease *helm.Release, objects []*helm.Object) {
	name := state.release.Name
	monitor := drift.NewMonitor(o.deployer, o.watcher, helmRelease, objects, state.status.FinishedJobs, func() { o.enqueue(name) })
	state.setMonitor(monitor)
	if !state.peer.isResolved {
		state.peer.labels = monitor.Metadata.Labels
	}
}
