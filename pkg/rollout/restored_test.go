package rollout_test

import (
	"strconv"
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
)

func TestPlan_WithholdsARestoredRevisionThatAClusterHasSuperseded(t *testing.T) {
	for _, reason := range []string{v1alpha1.ReasonStaleSequence, v1alpha1.ReasonStaleIntent} {
		f := newFixture(t, "aa", "")
		f.completeRollout("1")
		f.cluster(1).Online = false
		f.deploy("2")
		f.planUntilStable()
		f.reportState(ready, 0)

		sequence := f.bundle.Spec.Sequence
		f.bundle.Annotations = map[string]string{rollout.RestoredSequenceAnnotation: strconv.FormatInt(sequence, 10)}
		reported := f.cluster(0).Reported[bundleName]
		reported.State = v1alpha1.ReportFailed
		reported.Reason = reason
		if reason == v1alpha1.ReasonStaleSequence {
			reported.HighestSequence = sequence + 1
		}
		f.cluster(1).Online = true
		f.planUntilStable()
		f.checkState("21", v1alpha1.BundleHalted)

		f.deploy("3")
		f.planUntilStable()
		f.checkState("33", rollingOut)
	}
}
