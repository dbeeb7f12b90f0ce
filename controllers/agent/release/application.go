package release

import (
	"context"
	"errors"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// expandApplication writes the Releases of the members of verified, the artifact of the Release.
func (r *Reconciler) expandApplication(ctx context.Context, state *releaseState, verified *format.Application) error {
	index, err := r.resolver.facts.resolveIndex(state.release, verified)
	if err != nil {
		return err
	}
	r.members.Tracker.RecordClaim(state.release, index)
	if err := r.storeMembers(ctx, state, index); err != nil {
		return err
	}
	// The Release may have been a single bundle, whose objects the members now take over.
	state.setMonitor(nil)
	state.setValueSources(nil)
	state.trust = state.trust.withResult(trust.Grant{}, nil, state.attempt.configEpoch)
	state.status.Application = index.BuildStatus(state.release)
	return nil
}

// orphanMembers leaves the members running if the Release was an application and is now a single bundle.
func (r *Reconciler) orphanMembers(ctx context.Context, state *releaseState) error {
	if r.members.Tracker.HasMembers(state.release.Name) {
		if err := r.storeMembers(ctx, state, nil); err != nil {
			return err
		}
	}
	if state.status.Application == nil {
		return nil
	}
	if state.status.Helm == nil {
		state.status.AppliedDigest = ""
	}
	state.status.Application = nil
	r.puller.unpinMembers(state.release.Name)
	return nil
}

func (r *Reconciler) storeMembers(ctx context.Context, state *releaseState, index *application.Index) error {
	writes, err := r.members.Tracker.PlanExpansion(state.release, state.status.Application, index)
	if err != nil {
		return err
	}
	if err := r.members.Tracker.CheckIntents(ctx, state.release.Name, writes, r.requiresIntent); err != nil {
		return err
	}
	if r.acceptExpansion != nil {
		expansion := intent.Expansion{Application: state.release, Writes: writes, Adopted: r.members.Tracker.ListAdopted(state.release, writes)}
		if err := r.acceptExpansion(ctx, expansion); err != nil {
			return err
		}
	}
	return r.members.Store(ctx, writes)
}

// reconcileMembers sets state.members, and uninstalls what the application no longer has. It needs no artifact.
func (r *Reconciler) reconcileMembers(ctx context.Context, state *releaseState, onWait func()) {
	release := state.release
	expanded := state.status.Application
	isExpanded := expanded != nil && expanded.Generation == release.Generation
	state.members = nil
	if !isExpanded && (!release.Spec.Remove || !r.members.Tracker.HasMembers(release.Name)) {
		return
	}
	state.members = r.members.Tracker.Summarize(release, expanded)
	if !state.members.IsComplete && state.attempt.failure == nil {
		state.attempt.isPending = true
	}
	if !release.Spec.Remove && (!state.attempt.hasResult || state.attempt.failure.hasClass(verificationFailed) || state.trust.isRejected()) {
		// The trust policy may no longer accept the index that asks to prune.
		return
	}
	err := errors.Join(r.members.Store(ctx, state.members.Writes), r.members.Delete(ctx, state.members.Deletions))
	if err == nil && !release.Spec.Remove && state.members.IsApplied && state.status.AppliedDigest != release.Spec.Digest {
		err = r.completeApplication(ctx, state, onWait)
	}
	if err != nil && !errors.Is(err, helm.ErrInterrupted) {
		state.healthCheckErr = redactIf(state.isConfidential.Load(), err)
	}
}

// completeApplication records that every member is deployed. If the Release was a single bundle, it first uninstalls
// that, and leaves the objects that no member took: an index lists members, so it is no removal of those.
func (r *Reconciler) completeApplication(ctx context.Context, state *releaseState, onWait func()) error {
	if state.status.Helm != nil || state.status.AppliedDigest == "" {
		options := helm.UninstallOptions{IsMoved: true, KeepResources: true}
		if err := r.installer.uninstallAll(ctx, state, options, onWait); err != nil {
			return err
		}
	}
	state.status.AppliedDigest = state.release.Spec.Digest
	r.puller.unpinMembers(state.release.Name)
	return nil
}

// computeApplicationCondition returns the Ready condition that input.members imply, or false if they do not decide it.
func computeApplicationCondition(input statusInput) (readyCondition, bool) {
	members := input.members
	if members == nil || input.progress != "" || input.healthCheckErr != nil {
		return readyCondition{}, false
	}
	isReady := members.State == v1alpha1.ReportReady
	isRemoval := input.release.Spec.Remove
	// The members of an expanded index do not need it, so the registry may be unavailable.
	if shouldReportFailure(input.attempt, members.IsComplete && !isRemoval, "") || (isReady && isRemoval) {
		return readyCondition{}, false
	}
	if input.trust.isRejected() && !isRemoval {
		return convertFailure(input.trust.failure), true
	}
	if isReady && input.status.AppliedDigest != input.release.Spec.Digest {
		return readyCondition{reason: v1alpha1.ReasonDeploying, message: "Verifying " + input.release.Spec.Reference()}, true
	}
	return readyCondition{isReady: isReady, isStalled: members.State == v1alpha1.ReportFailed, reason: members.Reason, message: members.Message}, true
}
