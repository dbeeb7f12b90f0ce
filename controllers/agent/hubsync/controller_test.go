package hubsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/test/testenv"
)

const testClusterName = "edge"

func TestMain(m *testing.M) { testenv.Main(m) }

// testHub is a namespace with the Assignment and the Report of one cluster.
type testHub struct {
	client client.WithWatch
	key    client.ObjectKey
	// reportWriteCount counts the updates of the Report, and rejectionCount those in which the Release web is rejected.
	reportWriteCount, rejectionCount atomic.Int32
	patchCount                       atomic.Int32
	isPatchForbidden                 atomic.Bool
}

func newTestHub(t *testing.T) *testHub {
	server := testenv.SharedCluster("hub")
	h := &testHub{key: client.ObjectKey{Namespace: server.NewNamespace(t, "hub"), Name: testClusterName}}
	objectMeta := metav1.ObjectMeta{Namespace: h.key.Namespace, Name: h.key.Name}
	testenv.Must(t, server.Create(t.Context(), &v1alpha1.Assignment{ObjectMeta: objectMeta}))
	testenv.Must(t, server.Create(t.Context(), &v1alpha1.Report{ObjectMeta: objectMeta}))
	countWrite := func(ctx context.Context, c client.Client, _ string, object client.Object, options ...client.SubResourceUpdateOption) error {
		h.reportWriteCount.Add(1)
		if state := object.(*v1alpha1.Report).Status.ParseStates()["web"]; state != nil && state.Reason == v1alpha1.ReasonReleaseRejected {
			h.rejectionCount.Add(1)
		}
		return c.Status().Update(ctx, object, options...)
	}
	countPatch := func(ctx context.Context, c client.Client, _ string, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
		h.patchCount.Add(1)
		if h.isPatchForbidden.Load() {
			return apierrors.NewForbidden(schema.GroupResource{Resource: "reports/status"}, h.key.Name, errors.New("the Role has no patch verb"))
		}
		return c.Status().Patch(ctx, object, patch)
	}
	h.client = interceptor.NewClient(server, interceptor.Funcs{SubResourceUpdate: countWrite, SubResourcePatch: countPatch})
	return h
}

func (h *testHub) getConnection() hubConnection {
	return hubConnection{client: h.client, namespace: h.key.Namespace}
}

func (h *testHub) setEntries(t *testing.T, entries ...entry) {
	t.Helper()
	assignment := &v1alpha1.Assignment{}
	testenv.Must(t, h.client.Get(t.Context(), h.key, assignment))
	assignment.Spec = *newTestSpec(entries...)
	testenv.Must(t, h.client.Update(t.Context(), assignment))
}

func (h *testHub) waitForReport(t *testing.T, description string, matches func(*v1alpha1.ReportStatus) bool) {
	t.Helper()
	testenv.WaitUntil(t, description, func() error {
		report := &v1alpha1.Report{}
		testenv.Must(t, h.client.Get(t.Context(), h.key, report))
		if !matches(&report.Status) {
			return fmt.Errorf("the Report has %+v", report.Status)
		}
		return nil
	})
}

func (h *testHub) waitForFirstReport(t *testing.T) {
	t.Helper()
	h.waitForReport(t, "the first heartbeat", func(status *v1alpha1.ReportStatus) bool { return status.Heartbeat != "" })
}

func (h *testHub) waitForState(t *testing.T, name, state, reason string) {
	t.Helper()
	h.waitForReport(t, fmt.Sprintf("%s to have state %s and reason %q", name, state, reason), func(status *v1alpha1.ReportStatus) bool {
		actual := status.ParseStates()[name]
		return actual != nil && actual.State == state && actual.Reason == reason
	})
}

// testReleases is a ReleaseClient that starts empty. A write takes 20 ms, and makes the Release ready.
type testReleases struct {
	// remainingRejections is how many more writes of the Release web are forbidden.
	remainingRejections atomic.Int32
}

func (*testReleases) Watch(ctx context.Context, handler kube.Handler[v1alpha1.Release]) {
	handler.OnList(nil)
	<-ctx.Done()
}

func (r *testReleases) Store(_ context.Context, release *v1alpha1.Release) error {
	time.Sleep(20 * time.Millisecond)
	if release.Name == "web" && r.remainingRejections.Add(-1) >= 0 {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "releases"}, release.Name, errors.New("denied by policy"))
	}
	release.UID = "uid"
	release.Generation++
	markReady(release)
	return nil
}

func (*testReleases) Delete(context.Context, *v1alpha1.Release) error { return nil }

func (*testReleases) LoadSequences(context.Context) (SequenceRecords, error) { return nil, nil }

func (*testReleases) StoreSequences(context.Context, SequenceRecords) error { return nil }

// startController runs a Controller until the test ends, and then fails t if it has leaked a goroutine.
func startController(t *testing.T, getHub func() hubConnection, releases ReleaseClient) *Controller {
	t.Helper()
	controller, err := newController(Options{Cluster: testClusterName, Releases: releases, Log: slog.New(slog.DiscardHandler)}, getHub, parallel.NewSignal())
	testenv.Must(t, err)
	var group sync.WaitGroup
	group.Go(func() {
		if err := controller.Run(t.Context()); err != nil || t.Context().Err() == nil {
			t.Errorf("Run returned %v with context error %v, expected nil after the cancellation", err, t.Context().Err())
		}
	})
	t.Cleanup(func() {
		group.Wait()
		testenv.WaitForControllersToExit(t, "/hubsync.(*")
	})
	return controller
}

func TestController_WritesOneReportForABurst(t *testing.T) {
	hub := newTestHub(t)
	startController(t, hub.getConnection, &testReleases{})
	hub.waitForFirstReport(t)
	var entries []entry
	for i := range 100 {
		entries = append(entries, entry{Name: fmt.Sprint("bundle-", i), Digest: newDigest, Sequence: 1})
	}
	hub.reportWriteCount.Store(0)
	start := time.Now()
	hub.setEntries(t, entries...)
	for _, assigned := range entries {
		hub.waitForState(t, assigned.Name, v1alpha1.ReportReady, "")
	}
	// On a slow machine, each maxReportDelay that passes allows one more write.
	if actual, limit := hub.reportWriteCount.Load(), 1+int32(time.Since(start)/maxReportDelay); actual > limit {
		t.Errorf("the Report was written %d times, expected at most %d", actual, limit)
	}
}

func TestController_ReportsOnlyPersistentRejection(t *testing.T) {
	hub := newTestHub(t)
	releases := &testReleases{}
	startController(t, hub.getConnection, releases)

	releases.remainingRejections.Store(maxUnreportedFailures)
	hub.setEntries(t, entry{Name: "web", Digest: oldDigest, Sequence: 1})
	hub.waitForState(t, "web", v1alpha1.ReportReady, "")
	if actual := hub.rejectionCount.Load(); actual != 0 {
		t.Fatalf("a transient rejection was reported %d times", actual)
	}

	releases.remainingRejections.Store(1000)
	hub.setEntries(t, entry{Name: "web", Digest: newDigest, Sequence: 2}, entry{Name: "api", Digest: newDigest, Sequence: 2})
	hub.waitForState(t, "web", v1alpha1.ReportFailed, v1alpha1.ReasonReleaseRejected)
	hub.waitForState(t, "api", v1alpha1.ReportReady, "")

	releases.remainingRejections.Store(0)
	hub.waitForState(t, "web", v1alpha1.ReportReady, "")
}

func TestController_ReconnectsWhenTheCredentialIsReplaced(t *testing.T) {
	oldHub, newHub := newTestHub(t), newTestHub(t)
	var current atomic.Pointer[testHub]
	current.Store(oldHub)
	controller := startController(t, func() hubConnection { return current.Load().getConnection() }, &testReleases{})
	oldHub.waitForFirstReport(t)

	current.Store(newHub)
	controller.hubChanged.Notify()
	newHub.waitForFirstReport(t)
	oldHub.reportWriteCount.Store(0)
	oldHub.setEntries(t, entry{Name: "api", Digest: oldDigest, Sequence: 1})
	newHub.setEntries(t, entry{Name: "web", Digest: newDigest, Sequence: 1, Confirm: true})
	newHub.waitForState(t, "web", v1alpha1.ReportReady, "")
	if actual := oldHub.reportWriteCount.Load(); actual != 0 {
		t.Errorf("the Report was written %d times with the old credential", actual)
	}
}
