package release

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

func TestReconciler_WaitsForFirstList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reconciler := &Reconciler{index: newReleaseIndex(nil)}
		done := make(chan error, 1)
		go func() {
			_, err := reconciler.Reconcile(t.Context(), "web", func() {})
			done <- err
		}()
		synctest.Wait()
		if len(done) > 0 {
			t.Fatal("Reconcile returned before the first list")
		}
		reconciler.index.markListed()
		testenv.Must(t, <-done)
	})
}

func TestController_RunsConsecutiveTermsWithoutLeakingGoroutines(t *testing.T) {
	server := testenv.StartCluster(t)
	namespace := server.NewNamespace(t, "terms")
	artifacts, err := source.New(source.Options{CacheDir: t.TempDir(), GetPolicy: func() *trust.Policy { return nil }})
	testenv.Must(t, err)
	defer artifacts.Close()
	const workers = 4
	controller, err := New(Options{Config: server.Config, Namespace: namespace, Source: artifacts, StateDir: t.TempDir(), Workers: workers})
	testenv.Must(t, err)

	// A removal does not pull its artifact.
	artifact := v1alpha1.Artifact{Repository: "registry.invalid/web", Digest: "sha256:" + strings.Repeat("0", 64)}
	const termCount = 3
	for term := range termCount {
		ctx, endTerm := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- controller.Run(ctx) }()
		release := &v1alpha1.Release{
			Namespace: namespace, Name: fmt.Sprint("web-", term),
			Spec: v1alpha1.ReleaseSpec{Artifact: artifact, Remove: true},
		}
		testenv.Must(t, controller.client.Create(t.Context(), release))
		testenv.WaitUntil(t, "the Release to be Ready", func() error {
			testenv.Must(t, controller.client.Get(t.Context(), client.ObjectKeyFromObject(release), release))
			if !meta.IsStatusConditionTrue(release.Status.Conditions, v1alpha1.ConditionReady) {
				return fmt.Errorf("the conditions are %v", release.Status.Conditions)
			}
			return nil
		})
		endTerm()
		testenv.Must(t, <-done)
		testenv.WaitForControllersToExit(t, "/agent/release.(*")
	}

	totals := sumControllerMetrics(t)
	for _, name := range []string{"controller_runtime_reconcile_total", "workqueue_adds_total"} {
		if totals[name] < termCount {
			t.Errorf("%s is %g, expected at least %d", name, totals[name], termCount)
		}
	}
	if actual := totals["controller_runtime_max_concurrent_reconciles"]; actual != workers {
		t.Errorf("the controller has %g workers, expected %d", actual, workers)
	}
}

// sumControllerMetrics returns the sum of each counter and gauge that has the label controller="release".
func sumControllerMetrics(t *testing.T) map[string]float64 {
	t.Helper()
	families, err := ctrlmetrics.Registry.Gather()
	testenv.Must(t, err)
	totals := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if label.GetName() == "controller" && label.GetValue() == "release" {
					totals[family.GetName()] += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
				}
			}
		}
	}
	return totals
}
