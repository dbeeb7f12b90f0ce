package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/controllers/agent/internal/sitepolicy"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/redact"
)

// installer installs, upgrades and uninstalls the Helm releases of a Release.
type installer struct {
	deployer   *helm.Deployer
	index      *releaseIndex
	tracker    *application.Tracker
	memory     *memoryLimiter
	observer   *observer
	reporter   *reporter
	metrics    *metrics
	sitePolicy *sitepolicy.Watcher
	// startedApplications maps an application's name to the last generation of it that a member has deployed in this term.
	startedApplications sync.Map
	// stopping is closed when the term ends, which interrupts waits for hooks and health.
	stopping <-chan struct{}
}

// install makes the Helm release match desired, and uninstalls its predecessors.
func (i *installer) install(ctx context.Context, state *releaseState, desired *desiredState, onWait func()) error {
	helmRelease, err := i.openHelmRelease(ctx, state, desired.location, desired, onWait)
	if err != nil {
		return err
	}
	var predecessors []storage.Location
	// Without a status, the records may be those of an unfinished move.
	isSearched := mayHavePredecessors(state.status.Helm, state.release.Generation, desired.location) || (state.status.Helm == nil && len(helmRelease.History) > 0)
	if isSearched {
		predecessors, err = i.findPredecessors(ctx, state, desired.location)
		if err != nil {
			return err
		}
	}
	metadata := desired.buildMetadata(state.release)
	previous := getPreviousDeployment(state.release, state.status, desired.location)
	nextAction := decideAction(helmRelease.History, metadata, previous)
	if helmRelease.IsInherited() || (state.isReclaiming && nextAction == actionKeep) {
		nextAction = actionUpgrade
	}
	switch nextAction {
	case actionReportModified:
		state.setMonitor(nil)
		if previous != nil && !previous.mayBeRemoved {
			// The generation differs from the deployed one only in its facts, and no removal lies between them.
			state.status.Helm.Generation = state.release.Generation
		}
		err = newModifiedError(helmRelease)
	case actionKeep:
		err = i.keepRevision(ctx, state, helmRelease, metadata)
		if errors.Is(err, storage.ErrCorrupt) {
			err = i.upgrade(ctx, state, helmRelease, desired, metadata, predecessors)
		}
	case actionUpgrade:
		err = i.upgrade(ctx, state, helmRelease, desired, metadata, predecessors)
	}
	if errors.Is(err, helm.ErrConflict) && !isSearched && state.status.Helm == nil {
		// A Release that was deleted and created again may conflict with its own earlier Helm release.
		var searchErr error
		predecessors, searchErr = i.findPredecessors(ctx, state, desired.location)
		if searchErr == nil && len(predecessors) > 0 {
			err = i.upgrade(ctx, state, helmRelease, desired, metadata, predecessors)
		}
	}
	if err != nil {
		return err
	}
	for _, predecessor := range predecessors {
		if err := i.uninstall(ctx, state, predecessor, helm.UninstallOptions{IsMoved: true}, onWait); err != nil {
			return err
		}
	}

	state.trust = state.trust.withResult(desired.verified.Grant, nil, state.attempt.configEpoch)
	state.isReclaiming = false
	state.status.Member = i.buildMemberStatus(state, desired)
	state.startProgressDeadline(metadata.Digest, helmRelease.History.Latest().Version)
	state.status.AppliedDigest = metadata.Digest
	state.status.Helm = &v1alpha1.HelmRelease{
		Name:           helmRelease.Name,
		Namespace:      helmRelease.Namespace,
		ServiceAccount: helmRelease.ServiceAccount,
		Revision:       helmRelease.History.Latest().Version,
		Generation:     state.release.Generation,
		Redeploy:       state.release.Spec.Redeploy,
	}
	return nil
}

func newModifiedError(helmRelease *helm.Release) error {
	latest := helmRelease.History.Latest()
	var change string
	switch {
	case isUninstalled(latest):
		change = "was uninstalled"
	case latest.Authenticated:
		change = "was taken over by the Release " + latest.Metadata.Bundle
	default:
		change = fmt.Sprintf("is at revision %d, which this agent did not create", latest.Version)
	}
	return redact.Errorf("%w: %s %s; redeploy to restore it, or enable correctDrift", errModifiedExternally, helmRelease.Owner, change)
}

// keepRevision stores metadata in the latest revision, and monitors that revision.
func (i *installer) keepRevision(ctx context.Context, state *releaseState, helmRelease *helm.Release, metadata storage.Metadata) error {
	if err := helmRelease.UpdateMetadata(ctx, metadata); err != nil {
		return err
	}
	helmRelease.ClaimSharedCRDs()
	// The deploy may have crashed or failed before it pruned the history.
	helmRelease.PruneHistory(ctx)
	if state.monitor != nil && !state.monitor.Metadata.Equal(helmRelease.History.Latest().Metadata) {
		// The options that define drift may have changed.
		return i.observer.startMonitorFromRecord(ctx, state, helmRelease)
	}
	return i.observer.monitorLatestRevision(ctx, state, helmRelease)
}

// upgrade deploys a new revision, provided that the site policy, the dependencies and the memory budget allow it.
func (i *installer) upgrade(
	ctx context.Context, state *releaseState, helmRelease *helm.Release,
	desired *desiredState, metadata storage.Metadata, predecessors []storage.Location,
) error {
	name := state.release.Name
	size := estimateBundleSize(desired.verified.Bundle)
	if !i.memory.tryReserve(name, size) {
		state.attempt.pendingMemoryBytes = size
		return errMemoryBudgetExceeded
	}
	predecessorReleases, err := i.openHelmReleases(ctx, predecessors)
	if err != nil {
		return err
	}
	revision := buildRevision(state, helmRelease, desired, metadata, predecessorReleases)
	holdErr := checkUpgradeHold(i.getHold(state), state, helmRelease.History, metadata)
	if refusal := cmp.Or(checkUninstall(ctx, predecessorReleases, metadata), holdErr, i.index.checkDependencies(name, state.peer)); refusal != nil {
		return i.declareRevision(ctx, state, helmRelease, revision, refusal)
	}
	if needsPrePull(helmRelease, revision) {
		revision.BeforeWrite = func(ctx context.Context, changed []*unstructured.Unstructured) error {
			if err := i.prePullImages(ctx, state, helmRelease, revision, changed); err != nil {
				return err
			}
			i.deletePrePull(ctx, state)
			return nil
		}
	} else {
		i.index.recordPendingImages(state.release, false)
	}
	startedAt := time.Now()
	objects, err := helmRelease.Deploy(ctx, revision)
	if !isPrePulling(err) {
		i.metrics.recordDeploy(time.Since(startedAt), err)
	}
	if isStarted(helmRelease.History, metadata) {
		i.recordApplicationStart(state)
	}
	if err != nil {
		if state.status.Helm == nil || getLocation(state.status.Helm).Owner == helmRelease.Owner {
			// The cluster runs the previous revision, a rollback, or a partly applied revision.
			return errors.Join(err, i.observer.monitorLatestRevision(ctx, state, helmRelease))
		}
		return err
	}
	slog.Info("Deployed", "release", name, "digest", metadata.Digest, "revision", helmRelease.History.Latest().Version)
	i.observer.startMonitor(state, helmRelease, objects)
	state.deployedAt = time.Now()
	return nil
}

func buildRevision(
	state *releaseState, helmRelease *helm.Release,
	desired *desiredState, metadata storage.Metadata, predecessors []*helm.Release,
) helm.Revision {
	previous := helmRelease.History.Ownership()
	revision := helm.Revision{
		Plan:         desired.plan,
		Values:       desired.clusterValues.values,
		Metadata:     metadata,
		Predecessors: predecessors,
		ForceApply:   previous.Redeploy != metadata.Redeploy || previous.Options.ForceSyncGeneration != metadata.Options.ForceSyncGeneration,
	}
	if state.monitor.IsWatching(helmRelease) {
		revision.LookupState = state.monitor.NewStateLookup()
	}
	return revision
}

// findPredecessors returns the bundle's Helm releases that have another name or namespace than location.
func (i *installer) findPredecessors(ctx context.Context, state *releaseState, location storage.Location) ([]storage.Location, error) {
	locations, err := i.findLocations(ctx, state)
	return slices.DeleteFunc(locations, func(other storage.Location) bool { return other.Owner == location.Owner }), err
}

// findLocations returns the locations of the bundle's Helm releases.
// For the deployed one, the service account comes from the status, which a tenant cannot edit.
func (i *installer) findLocations(ctx context.Context, state *releaseState) ([]storage.Location, error) {
	locations, err := i.deployer.FindReleases(ctx, state.release.Name)
	if err != nil || state.status.Helm == nil {
		return locations, err
	}
	deployed := getLocation(state.status.Helm)
	locations = slices.DeleteFunc(locations, func(other storage.Location) bool { return other.Owner == deployed.Owner })
	return append(locations, deployed), nil
}
