package hubsync

import (
	"testing"
	"time"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

// startIdleCluster returns the hub of a cluster that has the ready Release web and a heartbeat interval of 50 ms.
func startIdleCluster(t *testing.T, isPatchForbidden bool) *testHub {
	hub := newTestHub(t)
	hub.isPatchForbidden.Store(isPatchForbidden)
	assignment := &v1alpha1.Assignment{}
	testenv.Must(t, hub.client.Get(t.Context(), hub.key, assignment))
	assignment.Spec = *newTestSpec(entry{Name: "web", Digest: oldDigest, Sequence: 1})
	assignment.Spec.HeartbeatMillis = 50
	testenv.Must(t, hub.client.Update(t.Context(), assignment))
	startController(t, hub.getConnection, &testReleases{})
	hub.waitForState(t, "web", v1alpha1.ReportReady, "")
	return hub
}

func (h *testHub) waitForHeartbeats(t *testing.T, count int) {
	t.Helper()
	heartbeats := map[string]bool{}
	h.waitForReport(t, "more heartbeats", func(status *v1alpha1.ReportStatus) bool {
		heartbeats[status.Heartbeat] = true
		return len(heartbeats) > count
	})
}

func TestHeartbeat_IsAPatchUnlessAnotherWriterChangedTheReport(t *testing.T) {
	hub := startIdleCluster(t, false)
	hub.reportWriteCount.Store(0)
	hub.waitForHeartbeats(t, 3)
	if actual := hub.reportWriteCount.Load(); actual != 0 {
		t.Errorf("an idle cluster sent its whole Report %d times, expected only patches", actual)
	}

	testenv.WaitUntil(t, "another writer to replace the states", func() error {
		report := &v1alpha1.Report{}
		testenv.Must(t, hub.client.Get(t.Context(), hub.key, report))
		report.Status.Releases = "web 1f3a9c2e41b7 1 state=Failed\n"
		return hub.client.Status().Update(t.Context(), report)
	})
	hub.waitForState(t, "web", v1alpha1.ReportReady, "")
}

func TestHeartbeat_IsAnUpdateIfPatchIsForbidden(t *testing.T) {
	hub := startIdleCluster(t, true)
	hub.waitForHeartbeats(t, 3)
	if actual := hub.patchCount.Load(); actual != 1 {
		t.Errorf("the agent sent %d patches, expected 1", actual)
	}
}

func TestComputeWatchTimeout_GrowsWithTheHeartbeatInterval(t *testing.T) {
	for interval, expected := range map[time.Duration]time.Duration{
		10 * time.Second: 20 * time.Second, time.Minute: 2 * time.Minute, 4 * time.Minute: 2 * time.Minute, 8 * time.Minute: 4 * time.Minute,
	} {
		if actual := computeWatchTimeout(interval); actual != expected {
			t.Errorf("the timeout for %s is %s, expected %s", interval, actual, expected)
		}
	}
}
