package rollout

import (
	"slices"
	"strconv"

	"lading.dev/lading/pkg/api/v1alpha1"
)

// RestoredSequenceAnnotation is the spec.sequence that lading restore gave a Bundle.
const RestoredSequenceAnnotation = "lading.dev/restored-sequence"

// isSuperseded reports whether the current revision is from a backup, and a cluster has received a later one. That may
// have been its rollback, so a cluster that was offline meanwhile must not get the backup's revision.
func (p *planner) isSuperseded() bool {
	spec := &p.bundle.Spec
	// An automatic rollback withholds the revision already, and must finish.
	if p.bundle.Annotations[RestoredSequenceAnnotation] != strconv.FormatInt(spec.Sequence, 10) || p.Hold.Reason == v1alpha1.BundleRolledBack {
		return false
	}
	p.computeHighestSequence(spec, p.bundle.Status.HighestSequence, p.now)
	return p.HighestSequence > spec.Sequence || slices.ContainsFunc(p.Placements, func(placement *Placement) bool {
		reported := placement.Reported
		return reported.Describes(placement.previous) && reported.Reason == v1alpha1.ReasonStaleIntent && placement.previous.Sequence >= spec.Sequence
	})
}

func (p *planner) markSuperseded() {
	p.Hold = Hold{
		Reason: v1alpha1.BundleHalted, IsSuperseded: true,
		Message: "this revision is from a backup, and a cluster has a later one; deploy the digest that the clusters should run",
	}
	for _, placement := range p.Placements {
		placement.Reason = v1alpha1.BundleHalted
	}
}
