package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/controllers/hub"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/test/testenv"
)

type fleetSize struct {
	clusters, bundles int
	// idle adds a measurement of one heartbeat interval with no deploy.
	idle bool
}

func (f fleetSize) heartbeatPeriod() time.Duration {
	return hub.Options{OfflineAfter: hub.DefaultOfflineAfter, HeartbeatRate: hub.DefaultHeartbeatRate}.ComputeHeartbeatInterval(f.clusters)
}

// hubPrepareFunc prepares a revision of the first count bundles, and returns the timed work.
type hubPrepareFunc func(revision, count int) func()

// newHubRow installs the bundles on simulated clusters, and then updates all of them, and one.
func (s settings) newHubRow(id string, size fleetSize) row {
	entry := func(name string, start func(*environment, fleetSize) hubPrepareFunc, crdDirs ...string) system {
		return system{name, func(t testenv.T) []sample {
			r := newHubEnvironment(t, linkShape{}, crdDirs...)
			prepare := start(r, size)
			samples := []sample{r.measure("install", prepare(1, size.bundles))}
			for run := range s.runs {
				samples = append(samples, r.measure("update all", prepare(2+2*run, size.bundles)), r.measure("update one", prepare(3+2*run, 1)))
			}
			switch {
			case !size.idle:
			case name == nameLading:
				samples = append(samples, r.measure("idle", func() { time.Sleep(size.heartbeatPeriod()) }))
			case name == nameAPIBaseline:
				samples = append(samples, r.measure("idle", r.prepareBareHeartbeats(size)))
			}
			return samples
		}}
	}
	systems := []system{entry(nameLading, startLadingHub), entry(nameApplication, startApplicationHub), entry(nameAPIBaseline, startHubBaseline)}
	if s.peers != "" {
		systems = append(systems, entry(nameFleet, s.startFleetHub, filepath.Join(s.peers, "crds", "fleet")))
	}
	return row{id: id, systems: systems, repeats: true}
}

func clusterName(i int) string { return fmt.Sprintf("cluster-%05d", i) }

func writeConfigMapBundles(t testenv.T, revision, count int) string {
	return testenv.WriteTree(t, buildConfigMapBundles(revision, count))
}

func buildConfigMapBundles(revision, count int) map[string]string {
	files := map[string]string{}
	for i := range count {
		name := appName(i)
		files[name+"/fleet.yaml"] = "name: " + name + "\n"
		files[name+"/settings.yaml"] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {revision: '%d'}}\n", name, revision)
	}
	return files
}

// startHubBaseline writes two objects of 8 KB for each cluster, and watches nothing.
func startHubBaseline(r *environment, size fleetSize) hubPrepareFunc {
	return func(revision, _ int) func() {
		var objects []*object
		for i := range 2 * size.clusters {
			objects = append(objects, &object{Object: map[string]any{
				"apiVersion": "v1", "kind": "ConfigMap",
				"metadata": map[string]any{"namespace": appNamespace, "name": clusterName(i)},
				"data":     map[string]any{"entries": strings.Repeat(fmt.Sprint(revision), 8000)},
			}})
		}
		return func() { r.applyAll(objects) }
	}
}

// prepareBareHeartbeats returns one period of the cheapest heartbeats there are: a Lease for each cluster, with no watcher.
func (r *environment) prepareBareHeartbeats(size fleetSize) func() {
	leases := make([]coordinationv1.Lease, size.clusters)
	runInParallel(r.t, len(leases), func(i int) error {
		leases[i].Namespace, leases[i].Name = appNamespace, clusterName(i)
		return r.cluster.Create(r.t.Context(), &leases[i])
	})
	return func() {
		start, gap := time.Now(), size.heartbeatPeriod()/time.Duration(len(leases))
		runInParallel(r.t, len(leases), func(i int) error {
			time.Sleep(time.Until(start.Add(time.Duration(i) * gap)))
			leases[i].Spec.RenewTime, leases[i].ManagedFields = new(metav1.NowMicro()), kube.EmptyManagedFields()
			return r.cluster.Update(r.t.Context(), &leases[i])
		})
	}
}
