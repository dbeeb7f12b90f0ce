package rollout_test

import (
	"reflect"
	"strings"
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
)

// setSiteHold makes the clusters at indexes report message as their site's hold, and plans.
func (f *fixture) setSiteHold(message string, indexes ...int) {
	for _, i := range indexes {
		f.cluster(i).Reported[bundleName].SiteHold = message
	}
	f.planUntilStable()
}

// reportHeldRelease makes the cluster at index report that its site holds the revision that it was assigned, and plans.
func (f *fixture) reportHeldRelease(index int) {
	f.reportState(v1alpha1.ReportProgressing, index)
	f.cluster(index).Reported[bundleName].Reason = v1alpha1.ReasonHeldBySite
	f.setSiteHold("inventory", index)
}

func TestSiteHold_DelaysAStagedRevisionAndKeepsTheBudget(t *testing.T) {
	f := newFixture(t, "aaa", "maxUnavailable: 1")
	f.completeRollout("1")
	f.setSiteHold("inventory", 0, 1)
	f.deploy("2")
	f.planUntilStable()
	f.checkState("112", v1alpha1.BundleRollingOut)
	if actual := f.lastPlan.Placements[0]; actual.State != rollout.Waiting || actual.Reason != v1alpha1.ReasonHeldBySite || actual.Message != "inventory" {
		t.Errorf("the held cluster is %+v, expected it to wait with the site's message", actual)
	}
	f.reportState(ready, 2)
	f.checkState("112", v1alpha1.ReasonDeployed)
	f.setSiteHold("", 0, 1)
	f.checkState("212", v1alpha1.BundleRollingOut)
}

func TestSiteHold_FreesTheSlotOfARevisionThatHasNotStarted(t *testing.T) {
	f := newUpdateFixture(t, "aaa", "{maxUnavailable: 1, onFailure: Rollback}")
	f.reportHeldRelease(0)
	f.checkState("221", v1alpha1.BundleRollingOut)
	f.disconnect(0)
	f.reportState(ready, 1)
	f.checkState("222", v1alpha1.BundleRollingOut)
	f.cluster(0).Online = true
	f.reportState(v1alpha1.ReportFailed, 2)
	f.checkState("111", v1alpha1.BundleRolledBack)
}

func TestSiteHold_DoesNotOutlastAHalt(t *testing.T) {
	f := newUpdateFixture(t, "aaa", "onFailure: Halt")
	f.reportHeldRelease(0)
	f.reportState(ready, 1)
	f.reportState(failed, 2)
	f.checkState("122", halted)
}

func TestSiteHold_IsNoEvidenceForARevision(t *testing.T) {
	f := newUpdateFixture(t, "a", "")
	f.reportHeldRelease(0)
	f.checkState("2", v1alpha1.ReasonHeldBySite)
	if f.bundle.Status.Progress.Complete {
		t.Error("the rollout is complete, though no cluster has started it")
	}
	f = newUpdateFixture(t, "ab", "partitions: ["+canaryPartition+"}]")
	f.reportHeldRelease(0)
	f.checkState("21", v1alpha1.BundlePartitionOffline)
}

func TestGroupProblems_GroupsDiagnosesByCause(t *testing.T) {
	const crash = "Deployment shop/web: container main: CrashLoopBackOff: exit code 1 (Error) • "
	var placements []*rollout.Placement
	for i, message := range []string{
		crash + "pod web-bcdfg on node alpha, restarted at least 2 times",
		crash + "pod web-x2x4k on node beta, restarted at least 17 times • log: panic",
		strings.Replace(crash, "code 1", "code 2", 1) + "pod web-bcdfg on node alpha",
		"hook Pod test-qwert: container main: exit code 1 (Error) • on node alpha",
		"hook Pod test-a1b2c: container main: exit code 1 (Error) • on node beta",
		"Deployment shop/web: Available: 0/1",
	} {
		cluster := &rollout.Cluster{Name: "c" + string(rune('0'+i))}
		placements = append(placements, &rollout.Placement{Cluster: cluster, State: rollout.Progressing, Message: message})
	}
	var actual [][]string
	for _, problem := range rollout.GroupProblems(placements) {
		actual = append(actual, problem.Clusters)
	}
	if expected := [][]string{{"c0", "c1"}, {"c3", "c4"}, {"c2"}}; !reflect.DeepEqual(actual, expected) {
		t.Errorf("the groups are %v, expected %v", actual, expected)
	}
}
