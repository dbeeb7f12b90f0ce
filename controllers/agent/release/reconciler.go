package release

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// errorRetryDelay is the requeue delay after a failed health check or status write.
const errorRetryDelay = 2 * time.Second

// Reconciler reconciles the Releases of one Lease term.
type Reconciler struct {
	// workCtx is the context of every request. It outlasts the context of Reconcile by shutdownGracePeriod.
	workCtx         context.Context
	configEpoch     *atomic.Int64
	enqueue         func(name string)
	requiresIntent  application.RequiresIntentFunc
	acceptExpansion func(context.Context, intent.Expansion) error

	index     *releaseIndex
	members   application.Writer
	memory    *memoryLimiter
	puller    *puller
	resolver  *resolver
	installer *installer
	observer  *observer
	reporter  *reporter

	// states maps a Release's name to its *releaseState. The dispatcher gives each name to one goroutine at a time.
	states sync.Map
}

// Reconcile loads a Release, deploys it if needed, checks its objects and reports its status.
// It returns an error only if the status cannot be written: any other error is in the status, and sets RequeueAfter.
// It calls detach when it starts to wait for the cluster.
func (r *Reconciler) Reconcile(termCtx context.Context, name string, detach func()) (reconcile.Result, error) {
	// The selector of a dependency must see every Release.
	if !r.index.waitUntilListed(termCtx) {
		return reconcile.Result{}, nil
	}
	ctx := r.workCtx

	state := r.loadState(ctx, name)
	if state == nil {
		return reconcile.Result{}, nil
	}
	isHeld := !isGenerationDeployed(state.release, state.status) && r.members.Tracker.HoldMember(state.release)
	if r.needsReconcile(ctx, state) && !isHeld {
		r.runAttempt(ctx, state, detach)
	}
	r.observer.checkObjects(ctx, state)
	if isHeld {
		return reconcile.Result{RequeueAfter: state.health.RecheckAfter}, nil
	}
	r.reclaimObjects(ctx, state)
	r.reconcileMembers(ctx, state, detach)
	return r.reportAndRequeue(ctx, state)
}

// loadState returns the state of the named Release with its latest spec, or nil if the Release does not exist.
func (r *Reconciler) loadState(ctx context.Context, name string) *releaseState {
	release := r.index.getRelease(name)
	stored, _ := r.states.Load(name)
	state, _ := stored.(*releaseState)
	if state != nil && (release == nil || release.UID != state.release.UID) {
		// Only spec.remove uninstalls.
		slog.Info("The Release was deleted; its workloads are not uninstalled", "release", name)
		state.close()
		r.installer.deletePrePull(ctx, state)
		r.reporter.storeFullError(ctx, state, "")
		r.states.Delete(name)
		r.puller.unpinDigests(name)
		state = nil
	}
	if release == nil {
		return nil
	}
	if state == nil {
		state = newReleaseState(release)
		r.states.Store(name, state)
	}
	state.release = release
	r.puller.pinDigests(state)
	if !state.isMonitorRestored && !release.Spec.Remove {
		// With the state of the live objects, the attempt skips those that have not changed.
		r.observer.checkObjects(ctx, state)
	}
	return state
}

// needsReconcile reports whether to run an attempt now.
func (r *Reconciler) needsReconcile(ctx context.Context, state *releaseState) bool {
	release := state.release
	valuesChanged := false
	if state.attempt.generation == release.Generation {
		valuesChanged = state.valueSources.checkForChanges(ctx)
	} else {
		state.peer.dependsOn = nil
		state.members = nil
	}
	state.attempt = state.attempt.withInputs(release.Generation, r.configEpoch.Load(), valuesChanged)

	// Memory and dependencies are checked before the attempt, so that a Release that still waits does not read its artifact.
	switch state.attempt.getTrigger(time.Now()) {
	case triggerNow:
		return true
	case triggerWhenMemoryIsReserved:
		return r.memory.tryReserve(release.Name, state.attempt.pendingMemoryBytes)
	case triggerWhenDependenciesAreMet:
		err := r.index.checkDependencies(release.Name, state.peer)
		if err != nil {
			state.attempt.failure = classifyError(err)
		}
		return err == nil
	case triggerWhenHoldChanges:
		return r.installer.hasHoldChanged(state)
	case triggerWhenImagesArePulled:
		return r.installer.pollPrePull(ctx, state)
	default:
		return false
	}
}

// runAttempt reconciles the spec once, and stores the result in state.attempt.
func (r *Reconciler) runAttempt(ctx context.Context, state *releaseState, detach func()) {
	name := state.release.Name
	releaseMemory := sync.OnceFunc(func() { r.memory.release(name) })
	defer releaseMemory()
	onWait := func() {
		releaseMemory()
		detach()
	}

	state.attempt.pendingMemoryBytes = 0
	state.isConfidential.Store(false)
	var readyReason string
	err := helm.RecoverPanic(func() (err error) {
		readyReason, err = r.reconcileSpec(ctx, state, onWait)
		return err
	})
	err = redactIf(state.isConfidential.Load(), err)
	state.attempt = state.attempt.withResult(readyReason, err, time.Now())
	if state.attempt.isPending {
		return
	}
	r.installer.endPrePull(ctx, state)
	r.index.getPeer(state.release).RecordResult(err == nil, err != nil && state.attempt.failure.isWaiting)
	if err != nil {
		r.puller.verifyRunningDigest(ctx, state)
	}
}

// reconcileSpec installs, upgrades or uninstalls the Release, and returns the reason for its Ready condition.
// It calls onWait whenever it waits for the cluster.
func (r *Reconciler) reconcileSpec(ctx context.Context, state *releaseState, onWait func()) (readyReason string, err error) {
	if state.release.Spec.Remove {
		state.cancelPull()
		options := helm.UninstallOptions{MayBeMoved: state.status.Member != nil || state.release.Spec.Application != nil}
		return v1alpha1.ReasonRemoved, r.installer.uninstallAll(ctx, state, options, onWait)
	}
	verified, err := r.puller.getContent(ctx, state)
	if err != nil {
		return "", err
	}
	if verified.application != nil {
		return v1alpha1.ReasonDeployed, r.expandApplication(ctx, state, verified.application)
	}
	desired, err := r.resolver.resolveBundle(ctx, state, verified.bundle)
	if err != nil {
		return "", err
	}
	desired.indexDigest = verified.indexDigest
	if err := r.orphanMembers(ctx, state); err != nil {
		return "", err
	}
	if desired.plan.DoNotDeploy {
		if err := r.installer.checkUninstallAll(ctx, state, desired.buildMetadata(state.release)); err != nil {
			return "", err
		}
		options := helm.UninstallOptions{KeepResources: ptr.Deref(desired.plan.Options.KeepResources, false)}
		return v1alpha1.ReasonNotDeployed, r.installer.uninstallAll(ctx, state, options, onWait)
	}
	err = r.deploy(ctx, state, desired, onWait)
	if desired.isConfidential() {
		state.isConfidential.Store(true)
	}
	return v1alpha1.ReasonDeployed, err
}

// deploy reads the inputs that come from the cluster, and installs or upgrades the Helm release.
func (r *Reconciler) deploy(ctx context.Context, state *releaseState, desired *desiredState, onWait func()) error {
	if err := r.resolver.checkServiceAccount(ctx, desired.location.ServiceAccount); err != nil {
		return err
	}
	valuesErr := r.resolver.readClusterValues(ctx, state, desired)
	if valuesErr == nil {
		return r.installer.install(ctx, state, desired, onWait)
	}
	// An unmet dependency takes precedence, since it may create the objects of valuesFrom.
	if !isGenerationDeployed(state.release, state.status) {
		if err := r.index.checkDependencies(state.release.Name, state.peer); err != nil {
			return err
		}
	}
	return valuesErr
}

// reportAndRequeue writes the status, unless another attempt runs at once, and schedules the next reconcile.
func (r *Reconciler) reportAndRequeue(ctx context.Context, state *releaseState) (reconcile.Result, error) {
	isWaitingForMemory := state.attempt.pendingMemoryBytes > 0
	if state.attempt.isPending && state.pull == nil && !isWaitingForMemory {
		r.enqueue(state.release.Name)
		return reconcile.Result{}, nil
	}
	r.puller.pinDigests(state)
	progress := ""
	if isWaitingForMemory {
		progress = "Waiting for other large bundles to be deployed"
	}
	if err := r.reporter.reportStatus(ctx, state, progress); err != nil {
		return reconcile.Result{}, err
	}
	if state.healthCheckErr != nil {
		return reconcile.Result{RequeueAfter: errorRetryDelay}, nil //nolint:nilerr // The status reports healthCheckErr.
	}
	now := time.Now()
	delay := findShortestDelay(
		state.health.RecheckAfter, state.valueSources.getPollInterval(), state.attempt.getRetryDelay(now),
		state.diagnosis.tracker.GetPollDelay(now), state.getDeadlineDelay(now), state.getPrePullInterval(),
	)
	return reconcile.Result{RequeueAfter: delay}, nil
}

// findShortestDelay returns the shortest positive delay, or 0 if there is none.
func findShortestDelay(delays ...time.Duration) time.Duration {
	var shortest time.Duration
	for _, delay := range delays {
		if delay > 0 && (shortest == 0 || delay < shortest) {
			shortest = delay
		}
	}
	return shortest
}
