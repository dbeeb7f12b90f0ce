package status

import (
	"cmp"
	"slices"
	"strconv"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

// addRollback sets b.Failures, and gives each cluster that has been rolled back from a failure its error again.
func (b *Bundle) addRollback(plan *rollout.Plan) {
	if plan.Hold.Reason != v1alpha1.BundleRolledBack {
		return
	}
	errorsByCluster := map[string]*StaleError{}
	for i, failure := range plan.Progress.Failures {
		problem := rollout.Problem{
			ID: "halt-" + strconv.Itoa(i), State: rollout.Failed, Clusters: failure.Clusters,
			Reason: text.Truncate(failure.Reason, maxStoredMessageBytes), Message: text.Truncate(failure.Message, maxStoredMessageBytes),
		}
		b.Failures = append(b.Failures, problem)
		for _, cluster := range failure.Clusters {
			errorsByCluster[cluster] = &StaleError{Digest: text.ShortDigest(b.Digest), Reason: problem.Reason, Message: problem.Message}
		}
	}
	for _, placement := range b.Placements {
		if placement.State != rollout.Failed {
			placement.StaleError = cmp.Or(placement.StaleError, errorsByCluster[placement.Cluster])
		}
	}
}

// getPlacementReason returns Halted in place of RolledBack for a cluster that never had the revision with sequence.
func getPlacementReason(planned *rollout.Placement, sequence int64) string {
	if planned.Reason == v1alpha1.BundleRolledBack && (planned.Entry == nil || planned.Entry.Sequence < sequence) {
		return v1alpha1.BundleHalted
	}
	return planned.Reason
}

// HasFailedRevision reports whether the desired revision has failed on the cluster, even if that has since been rolled
// back or gone offline.
func (p *Placement) HasFailedRevision() bool {
	return p.State == rollout.Failed || (p.StaleError != nil && p.StaleError.Digest == p.Desired)
}

// getStage returns the Stage of the partition at index in plan.
func getStage(plan *rollout.Plan, index int) string {
	partition := plan.Partitions[index]
	stoppedReasons := []string{v1alpha1.BundlePaused, v1alpha1.BundleHalted, v1alpha1.BundleRolledBack}
	isFirstUnfinished := index == slices.IndexFunc(plan.Partitions, func(other *rollout.Partition) bool { return !other.Passed })
	switch {
	case partition.Passed:
		return "Passed"
	case partition.Gate != "":
		return partition.Gate
	case slices.Contains(stoppedReasons, plan.Hold.Reason):
		return plan.Hold.Reason
	case isFirstUnfinished && plan.Progress.SoakingSince != nil:
		return v1alpha1.BundleSoaking
	}
	return "Open"
}
