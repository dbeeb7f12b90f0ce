package release

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/controllers/agent/internal/prepull"
	"lading.dev/lading/pkg/redact"
)

// memberPollInterval is for a member with no images of its own to pull. It is also enqueued when the others have theirs.
const memberPollInterval = 10 * time.Second

// needsPrePull reports whether the bundle sets prePullImages, and revision would be the first change to one that runs.
func needsPrePull(helmRelease *helm.Release, revision helm.Revision) bool {
	isUpgrade := helmRelease.History.LastSuccessful() != nil || len(revision.Predecessors) > 0
	return ptr.Deref(revision.Metadata.Options.PrePullImages, false) && isUpgrade && !isStarted(helmRelease.History, revision.Metadata)
}

// prePullImages returns nil if the nodes have the images of changed. Otherwise it starts or continues the pre-pull, and
// does not wait for it, so that drift is corrected meanwhile.
func (i *installer) prePullImages(
	ctx context.Context, state *releaseState, helmRelease *helm.Release, revision helm.Revision, changed []*unstructured.Unstructured,
) error {
	agentClient, err := i.deployer.Cluster.Impersonate("")
	if err != nil {
		return err
	}
	metadata := revision.Metadata
	job := prepull.NewJob(prepull.Request{
		Client: helmRelease.Client, AgentClient: agentClient, Namespace: helmRelease.Namespace, Changed: changed,
		Identity: []any{metadata.Agent, metadata.Bundle, metadata.Digest, metadata.Redeploy},
		Deadline: metadata.Options.GetProgressDeadline(),
	})
	state.prePull = job
	if job == nil {
		return i.checkPrePull(ctx, state)
	}
	if !equality.Semantic.DeepEqual(state.status.PrePull, &job.Record) {
		i.deletePrePull(ctx, state)
		state.status.PrePull = new(job.Record)
		// The status is written first, so that a crash leaves no object that the agent does not know of.
		if err := i.reporter.reportStatus(ctx, state, "Starting to pull the images"); err != nil {
			return err
		}
	}
	err = job.Start(ctx, changed, func(ctx context.Context, name string) error {
		isDeclared := slices.ContainsFunc(changed, func(object *unstructured.Unstructured) bool {
			return object.GroupVersionKind().GroupKind() == cluster.KindNamespace && object.GetName() == name
		})
		if !isDeclared && (name != helmRelease.Namespace || !ptr.Deref(metadata.Options.CreateNamespace, true)) {
			return nil
		}
		return helmRelease.EnsureNamespace(ctx, name)
	})
	if err != nil {
		return err
	}
	return i.checkPrePull(ctx, state)
}

// checkPrePull returns nil if the nodes have the images of the Release, and those of the other members of its application.
func (i *installer) checkPrePull(ctx context.Context, state *releaseState) error {
	if state.prePull != nil {
		if err := state.prePull.Check(ctx); err != nil {
			i.index.recordPendingImages(state.release, true)
			return err
		}
	}
	return i.checkMembersPulled(state)
}

// declareRevision is for a revision that refusal delays, and returns refusal or the state of its pre-pull. A member
// pulls its images while it waits for a dependency, which must not change until the nodes have them.
func (i *installer) declareRevision(ctx context.Context, state *releaseState, helmRelease *helm.Release, revision helm.Revision, refusal error) error {
	if state.release.IsListedMember() && errors.Is(refusal, errDependencyNotMet) && needsPrePull(helmRelease, revision) {
		revision.BeforeWrite = func(ctx context.Context, changed []*unstructured.Unstructured) error {
			return i.prePullImages(ctx, state, helmRelease, revision, changed)
		}
	}
	// Another Release, such as a dependency, may be about to prune an object that this revision declares.
	// Any other error recurs in the deploy, unless the dependency resolves it.
	if err := helmRelease.Declare(ctx, revision); errors.Is(err, helm.ErrInterrupted) || isPrePulling(err) {
		return err
	}
	return refusal
}

// pollPrePull reports whether the pre-pull needs another attempt. If not, it updates the result of the last one.
func (i *installer) pollPrePull(ctx context.Context, state *releaseState) bool {
	err := redactIf(state.isConfidential.Load(), i.checkPrePull(ctx, state))
	if !isPrePulling(err) {
		return !cluster.IsUnreachable(err)
	}
	state.attempt.err = err
	state.attempt.failure = classifyError(err)
	return false
}

func isPrePulling(err error) bool {
	return errors.Is(err, prepull.ErrPending) || errors.Is(err, prepull.ErrFailed)
}

// getPrePullInterval returns the delay before the next pollPrePull, or 0 if none is due.
func (s *releaseState) getPrePullInterval() time.Duration {
	if !s.attempt.failure.hasClass(prePulling) {
		return 0
	}
	if s.prePull == nil {
		return memberPollInterval
	}
	return s.prePull.GetCheckInterval()
}

// endPrePull deletes the objects of a pre-pull after an attempt, unless that waits for them or only for an outage to end.
func (i *installer) endPrePull(ctx context.Context, state *releaseState) {
	failure := state.attempt.failure
	if failure == nil || failure.hasClass(blocked) || (!failure.isWaiting && !failure.hasClass(prePulling)) {
		i.index.recordPendingImages(state.release, false)
	}
	if failure.hasClass(prePulling) || (failure != nil && failure.isWaiting && !failure.hasClass(held)) {
		return
	}
	state.prePull = nil
	i.deletePrePull(ctx, state)
}

// deletePrePull only logs an error. Unless that is a denial, the next attempt repeats the work.
func (i *installer) deletePrePull(ctx context.Context, state *releaseState) {
	if state.status.PrePull == nil {
		return
	}
	err := prepull.Delete(ctx, i.deployer.Cluster, *state.status.PrePull)
	if err != nil {
		slog.Warn("Failed to delete the objects of prePullImages", "release", state.release.Name, "error", redact.Message(err))
	}
	if err == nil || apierrors.IsForbidden(err) {
		state.status.PrePull = nil
	}
}
