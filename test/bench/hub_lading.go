package main

import (
	"maps"
	"strings"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	"lading.dev/lading/test/testenv/simulator"
)

// startSimulatedFleet starts the controller and online clusters that share the administrator's credential and connection.
// It returns the hub's kubeconfig.
func (r *environment) startSimulatedFleet(size fleetSize) string {
	r.createNamespace(ladingNamespace, nil)
	kubeconfig := testenv.WriteKubeconfig(r.t, r.cluster.Config, ladingNamespace)
	r.startMeasured(testenv.NewLadingCommand("controller", "--kubeconfig", kubeconfig))
	simulator.Enroll(r.t, r.cluster, ladingNamespace, "cluster", size.clusters, nil).Connect(r.t, r.cluster)
	return kubeconfig
}

func startLadingHub(r *environment, size fleetSize) hubPrepareFunc {
	key := testenv.NewKey(r.t)
	return r.startHubFleet(size, func(revision, count int) string {
		return key.Push(r.t, writeConfigMapBundles(r.t, revision, count), r.registry.Host+"/bundles")
	})
}

func startApplicationHub(r *environment, size fleetSize) hubPrepareFunc {
	key := testenv.NewKey(r.t)
	files := map[string]string{}
	return r.startHubFleet(size, func(revision, count int) string {
		maps.Copy(files, buildConfigMapBundles(revision, count))
		return key.Push(r.t, testenv.WriteTree(r.t, files), r.registry.Host+"/bundles", "--application", applicationName)
	})
}

// startHubFleet times from lading deploy of the references that push returns, until every Bundle's status counts every
// cluster as ready. The first revision is deployed while the clusters are offline, and its time starts when they all connect.
func (r *environment) startHubFleet(size fleetSize, push func(revision, count int) string) hubPrepareFunc {
	kubeconfig := r.startChartController()
	fleet := r.enrollFleet(kubeconfig, size.clusters)
	return func(revision, count int) func() {
		references := push(revision, count)
		deploy := testenv.NewLadingCommand(append([]string{"deploy", "--kubeconfig", kubeconfig, "--all-clusters"}, strings.Fields(references)...)...)
		start := func() { deploy.Run(r.t) }
		if revision == 1 {
			start()
			start = r.prepareConnections(fleet)
		}
		stopWatchingLease := r.watchLease()
		wait := r.watchReady(v1alpha1.GroupVersion.String(), "Bundle", len(strings.Fields(references)), func(o *object) bool {
			return strings.Contains(references, getString(o, "spec", "digest")) && getInt(o, "status", "counts", "ready") == int64(size.clusters)
		})
		return func() {
			start()
			wait()
			stopWatchingLease()
		}
	}
}
