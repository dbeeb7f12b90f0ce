package fleetfailures_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

func getHubCluster() *testenv.Cluster { return testenv.SharedCluster("hub") }

// chartWithValues is one chart, whatever the version.
func chartWithValues(version string) map[string]string {
	return map[string]string{
		"lading.yaml": "defaultNamespace: APPS\nhelm:\n  values: {site: '${ .ClusterName }', first: " + version + ", second: " + version + "}\n",
		"Chart.yaml":  "{apiVersion: v2, name: web, version: 1.0.0}\n",
		"values.yaml": "{first: default, second: default}\n",
		"templates/settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, " +
			"data: {first: {{ .Values.first }}, second: {{ .Values.second }} }}\n",
	}
}

// newSites returns sites that share a registry, a key and an API server, and a push that gives each its own namespace.
func newSites(t *testing.T, count int) (sites []*agentenv.Site, push func(files map[string]string) v1alpha1.Artifact) {
	sites = []*agentenv.Site{agentenv.New(t, getHubCluster())}
	for len(sites) < count {
		sites = append(sites, hubenv.NewPeerSite(t, sites[0], getHubCluster()))
	}
	return sites, func(files map[string]string) v1alpha1.Artifact {
		files["lading.yaml"] += "targetCustomizations:\n"
		for _, site := range sites {
			files["lading.yaml"] += fmt.Sprintf("- {clusterName: %s, defaultNamespace: %s}\n", site.Namespace, site.AppNamespace)
		}
		return sites[0].Push("web", files)
	}
}

func getValues(t *testing.T, site *agentenv.Site) string {
	var settings corev1.ConfigMap
	testenv.Must(t, site.Get(t.Context(), client.ObjectKey{Namespace: site.AppNamespace, Name: "settings"}, &settings))
	return settings.Data["first"] + " " + settings.Data["second"]
}

func TestFrequentPushes_ConvergeOnAMostlyOfflineFleet(t *testing.T) {
	t.Parallel()
	hub := hubenv.New(t, getHubCluster()).Start("--offline-after", "1m")
	sites, push := newSites(t, 6)
	late, lateFlags := sites[5], hub.EnrollCluster(sites[5].Namespace)
	hub.AddOfflineClusters("edge", 169)
	for _, site := range sites[:5] {
		site.StartAgent(hub.EnrollCluster(site.Namespace)...)
	}

	var last v1alpha1.Artifact
	for i := range 12 {
		last = push(chartWithValues(fmt.Sprint("v", i+1)))
		hub.Lading("deploy", last.Reference(), "--all-clusters").Run(t)
	}
	hub.WaitForReason("web", v1alpha1.ReasonDeployed, v1alpha1.Counts{Ready: 5, Offline: 170})
	if writes := hub.Writes("assignments/edge-"); len(writes) > 0 {
		t.Errorf("offline clusters were written to %d times", len(writes))
	}

	late.StartAgent(lateFlags...)
	hub.WaitForReason("web", v1alpha1.ReasonDeployed, v1alpha1.Counts{Ready: 6, Offline: 169})
	for _, site := range sites {
		if values := getValues(t, site); values != "v12 v12" {
			t.Errorf("%s has the values %s", site.Namespace, values)
		}
	}
	if release := late.WaitForReason("web", v1alpha1.ReasonDeployed); release.Generation != 1 || release.Status.Helm.Revision != 1 {
		t.Errorf("the late cluster went through other revisions: %+v", release)
	}
	requests := sites[0].Registry.Requests()
	for _, layer := range listLayers(t, last) {
		pulls := len(slices.DeleteFunc(slices.Clone(requests), func(r testenv.Request) bool {
			return r.Method != http.MethodGet || !strings.HasSuffix(r.Path, layer)
		}))
		if pulls != len(sites) {
			t.Errorf("%d agents fetched the chart's layer %d times", len(sites), pulls)
		}
	}
}

func listLayers(t *testing.T, artifact v1alpha1.Artifact) (digests []string) {
	from, err := registry.NewClient(registry.Options{})
	testenv.Must(t, err)
	ref, err := registry.ParseReference(artifact.Reference())
	testenv.Must(t, err)
	_, manifest, err := from.PullManifest(t.Context(), ref)
	testenv.Must(t, err)
	for _, layer := range manifest.Layers {
		digests = append(digests, layer.Digest.String())
	}
	return digests
}

// isWrite is false for the POST with which the CLI asks for its user name.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/selfsubjectreviews")
}

// crashAfterWrite lets the server process the nth write, and calls crash before the client gets the response.
func crashAfterWrite(n int32, crash func()) testenv.Middleware {
	var writes atomic.Int32
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !isWrite(r) || writes.Add(1) != n {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			crash()
		})
	}
}

// conflictOnce answers the first write with 409.
func conflictOnce() testenv.Middleware {
	var done atomic.Bool
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !isWrite(r) || done.Swap(true) {
				next.ServeHTTP(w, r)
				return
			}
			http.Error(w, "conflict", http.StatusConflict)
		})
	}
}

func TestCrash_NeverMixesOldAndNewValues(t *testing.T) {
	t.Parallel()
	hub := hubenv.New(t, getHubCluster()).Start("--offline-after", "1m")
	sites, push := newSites(t, 3)
	for _, site := range sites {
		site.StartAgent(hub.EnrollCluster(site.Namespace)...)
	}
	hub.Lading("deploy", push(chartWithValues("v0")).Reference(), "--all-clusters").Run(t)
	hub.WaitForReason("web", v1alpha1.ReasonDeployed, v1alpha1.Counts{Ready: 3})
	hub.Lading("pause", "--cluster", sites[2].Namespace).Run(t)
	hub.SetClusterLabel(sites[2].Namespace, "changed", "while-paused")

	ci := testenv.StartProxy(t, hub.Kubeconfig)
	deploy := func(version string) testenv.Command {
		return testenv.NewLadingCommand("deploy", push(chartWithValues(version)).Reference(), "--kubeconfig", ci.Kubeconfig, "-n", hub.Namespace)
	}
	expectConverged := func(version string) {
		t.Helper()
		hub.WaitForReason("web", v1alpha1.ReasonDeployed, v1alpha1.Counts{Ready: 2, Waiting: 1})
		for i, expected := range []string{version, version, "v0"} {
			if values := getValues(t, sites[i]); values != expected+" "+expected {
				t.Fatalf("cluster %d has the values %s, not %s", i, values, expected)
			}
		}
	}

	// A deploy is one write, so there is only one point at which to kill it.
	pusher := make(chan *testenv.Process, 1)
	ci.SetMiddleware(crashAfterWrite(1, func() { (<-pusher).Kill() }))
	killed := deploy("killed").Start(t)
	pusher <- killed
	<-killed.Done()
	expectConverged("killed")

	ci.SetMiddleware(conflictOnce())
	hub.API.SetMiddleware(conflictOnce())
	deploy("conflict").Run(t)
	expectConverged("conflict")

	// An update is two Assignments and at least one status.
	for n := range int32(4) {
		controller, version := hub.Controller, fmt.Sprint("crash", n)
		hub.API.SetMiddleware(crashAfterWrite(n+1, controller.Kill))
		deploy(version).Run(t)
		<-controller.Done()
		hub.API.SetMiddleware(nil)
		hub.Start("--offline-after", "1m")
		expectConverged(version)
	}
	if release := sites[2].WaitForReason("web", v1alpha1.ReasonDeployed); release.Generation != 1 {
		t.Errorf("the paused cluster's Release was changed: %+v", release.Spec)
	}
}
