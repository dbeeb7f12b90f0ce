package main

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/test/testenv"
	"lading.dev/lading/test/testenv/simulator"
)

// startChartController applies the hub's chart, and runs the controller under the chart's service account, since API Priority
// and Fairness exempts an administrator. It returns the administrator's kubeconfig.
func (r *environment) startChartController() string {
	t := r.t
	r.createNamespace(ladingNamespace, nil)
	chart, err := loader.Load(testenv.Path(t, "charts", "lading"))
	testenv.Must(t, err)
	// The only dependency is the optional agent.
	chart.SetDependencies()
	overrides := map[string]any{"global": map[string]any{"image": "registry.example.com/lading"}}
	values, err := chartutil.ToRenderValues(chart, overrides, chartcommon.ReleaseOptions{Name: "lading", Namespace: ladingNamespace}, nil)
	testenv.Must(t, err)
	files, err := engine.Render(chart, values)
	testenv.Must(t, err)
	for name, text := range files {
		if filepath.Ext(name) == ".yaml" && filepath.Base(name) != "crds.yaml" {
			r.applyAll(parseObjects(t, text))
		}
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	account := &corev1.ServiceAccount{Namespace: ladingNamespace, Name: "lading-controller"}
	testenv.Must(t, r.cluster.SubResource("token").Create(t.Context(), account, request))
	config := rest.AnonymousClientConfig(r.cluster.Config)
	config.BearerToken = request.Status.Token
	r.startMeasured(testenv.NewLadingCommand("controller", "--kubeconfig", testenv.WriteKubeconfig(t, config, ladingNamespace)))
	return testenv.WriteKubeconfig(t, r.cluster.Config, ladingNamespace)
}

// enrollFleet returns count offline clusters, each with its own credential from lading cluster add.
func (r *environment) enrollFleet(kubeconfig string, count int) simulator.Fleet {
	directory := r.t.TempDir()
	names := make([]string, count)
	for i := range names {
		names[i] = clusterName(i)
	}
	start := time.Now()
	testenv.NewLadingCommand(slices.Concat([]string{"cluster", "add", "--kubeconfig", kubeconfig, "--kubeconfig-out", directory}, names)...).Run(r.t)
	r.t.Logf("  lading cluster add took %s for %d clusters", time.Since(start).Round(time.Second), count)
	fleet := make(simulator.Fleet, count)
	for i, name := range names {
		config, namespace, err := kube.ConfigOptions{Kubeconfig: filepath.Join(directory, name+".kubeconfig")}.Load()
		testenv.Must(r.t, err)
		fleet[i] = simulator.NewCluster(name, config, namespace)
	}
	r.t.Cleanup(fleet.Disconnect)
	return fleet
}

// prepareConnections starts every cluster, and returns the function that lets all of them dial the hub.
func (r *environment) prepareConnections(fleet simulator.Fleet) func() {
	r.waitUntilIdle()
	canDial := make(chan struct{})
	for _, cluster := range fleet {
		// A configuration with a Dial function also shares no connection with another.
		cluster.Hub.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			<-canDial
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		cluster.Connect(r.t)
	}
	return func() { close(canDial) }
}

// watchLease returns a function that logs the longest time between two renewals of the controller's Lease, and that ends the
// run if the controller has lost it.
func (r *environment) watchLease() func() {
	watcher, err := r.cluster.Watch(r.t.Context(), &coordinationv1.LeaseList{}, client.InNamespace(ladingNamespace),
		client.MatchingFields{"metadata.name": v1alpha1.ControllerLeaseName})
	testenv.Must(r.t, err)
	longestGap := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		renewedAt := time.Now()
		for range watcher.ResultChan() {
			longest = max(longest, time.Since(renewedAt))
			renewedAt = time.Now()
		}
		longestGap <- longest
	}()
	return func() {
		watcher.Stop()
		r.t.Logf("  the longest time between two Lease renewals was %s", (<-longestGap).Round(100*time.Millisecond))
		if strings.Contains(r.measured[0].Log(), "Lost the lease") {
			r.t.Fatalf("the controller lost its Lease")
		}
	}
}
