package application

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/pkg/api/v1alpha1"
)

func TestIsLastToAdvance_RequiresEveryMember(t *testing.T) {
	pending := &v1alpha1.Release{Generation: 1}
	pending.Spec.Application = &v1alpha1.Membership{Name: "shop"}
	applied := pending.DeepCopy()
	applied.Status = v1alpha1.ReleaseStatus{ObservedGeneration: 1, Helm: &v1alpha1.HelmRelease{Generation: 1}}
	healthy := applied.DeepCopy()
	meta.SetStatusCondition(&healthy.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue})

	for name, test := range map[string]struct {
		previous, current, other *v1alpha1.Release
		expected                 bool
	}{
		"the last is applied":        {pending, applied, applied, true},
		"the last becomes healthy":   {applied, healthy, healthy, true},
		"another is not applied":     {pending, healthy, pending, false},
		"another is not healthy":     {applied, healthy, applied, false},
		"the state has not changed":  {healthy, healthy, healthy, false},
		"a member becomes unhealthy": {healthy, applied, healthy, false},
	} {
		members := map[string]*v1alpha1.Release{"current": test.current, "other": test.other}
		if actual := isLastToAdvance(test.previous, test.current, members); actual != test.expected {
			t.Errorf("%s: isLastToAdvance = %t, expected %t", name, actual, test.expected)
		}
	}
}
