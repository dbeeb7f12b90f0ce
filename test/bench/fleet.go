package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/test/testenv"
)

const (
	fleetAPI       = "fleet.cattle.io/v1alpha1"
	fleetSystem    = "cattle-fleet-system"
	fleetWorkspace = "fleet-default"
)

// fleetCommand runs one of Fleet's programs with 50 workers, listening on loopback only.
func (s settings) fleetCommand(program, kubeconfig string) testenv.Command {
	env := []string{
		"KUBECONFIG=" + kubeconfig, "NAMESPACE=" + fleetSystem,
		"CATTLE_ELECTION_LEASE_DURATION=30s", "CATTLE_ELECTION_RENEW_DEADLINE=25s", "CATTLE_ELECTION_RETRY_PERIOD=10s",
	}
	for _, kind := range []string{"BUNDLE", "BUNDLEDEPLOYMENT", "CLUSTER", "CLUSTERGROUP", "CONTENT", "DRIFT"} {
		env = append(env, kind+"_RECONCILER_WORKERS=50")
	}
	for _, listener := range []string{"METRICS", "HEALTHPROBE", "AGENT_METRICS", "AGENT_PROBE"} {
		env = append(env, "FLEET_"+listener+"_BIND_ADDRESS=127.0.0.1:0")
	}
	return testenv.Command{Program: filepath.Join(s.peers, program), Args: []string{"--leader-elect=false"}, Env: env}
}

// formatFleetNamespace returns the namespace that Fleet's controller expects for cluster.
func formatFleetNamespace(cluster string) string {
	return fmt.Sprintf("cluster-%s-%s-%.6x", fleetWorkspace, cluster, sha256.Sum256([]byte(fleetWorkspace+"::"+cluster)))
}

// registerFleetClusters leaves what Fleet's registration would: a Cluster whose status names its own namespace.
func (r *environment) registerFleetClusters(count int) {
	r.createNamespace(fleetSystem, nil)
	r.createNamespace(fleetWorkspace, nil)
	runInParallel(r.t, count, func(i int) error {
		name := clusterName(i)
		namespace := formatFleetNamespace(name)
		r.createNamespace(namespace, map[string]string{"fleet.cattle.io/cluster": name, "fleet.cattle.io/cluster-namespace": fleetWorkspace})
		cluster := parseObjects(r.t, fmt.Sprintf("{apiVersion: %s, kind: Cluster, metadata: {name: %s, namespace: %s}, spec: {}}", fleetAPI, name, fleetWorkspace))[0]
		if err := r.cluster.Create(r.t.Context(), cluster); err != nil {
			return err
		}
		return r.cluster.Status().Patch(r.t.Context(), cluster, client.RawPatch(types.MergePatchType, []byte(`{"status": {"namespace": "`+namespace+`"}}`)))
	})
}

// fleetBundles returns the Bundles that Fleet's CLI makes of dir, targeting every cluster.
func (s settings) fleetBundles(r *environment, dir string) []*object {
	t := r.t
	targets := testenv.WriteTree(t, map[string]string{"targets.yaml": "targets: [{clusterSelector: {}}]\ntargetRestrictions: [{clusterSelector: {}}]\n"})
	printed := testenv.Command{
		Program: filepath.Join(s.peers, "fleet"), Dir: dir,
		Args: []string{"apply", "-n", fleetWorkspace, "-o", "-", "--targets-file", filepath.Join(targets, "targets.yaml"), "bench", "."},
		// One writer at a time keeps the documents on stdout apart.
		Env: []string{"FLEET_BUNDLE_CREATION_MAX_CONCURRENCY=1", "KUBECONFIG=" + r.cluster.Kubeconfig},
	}.Run(t)
	// Fleet prints no separator between its documents.
	bundles := parseObjects(t, strings.ReplaceAll(printed, "\napiVersion: "+fleetAPI, "\n---\napiVersion: "+fleetAPI))
	for _, bundle := range bundles {
		delete(bundle.Object, "status")
	}
	return bundles
}

// startFleet runs Fleet's controller and agent on one cluster. Only the agent's memory and CPU time count.
func (s settings) startFleet(r *environment, w workload) prepareFunc {
	t := r.t
	r.registerFleetClusters(1)
	upstream, err := os.ReadFile(r.slowKubeconfig(formatFleetNamespace(clusterName(0))))
	testenv.Must(t, err)
	name := metav1.ObjectMeta{Namespace: fleetSystem, Name: "fleet-agent"}
	testenv.Must(t, r.cluster.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: name, Data: map[string]string{"config": "{}"}}))
	testenv.Must(t, r.cluster.Create(t.Context(), &corev1.Secret{ObjectMeta: name, StringData: map[string]string{
		"kubeconfig": string(upstream), "clusterNamespace": fleetWorkspace, "clusterName": clusterName(0), "deploymentNamespace": formatFleetNamespace(clusterName(0)),
	}}))
	s.fleetCommand("fleetcontroller", r.cluster.Kubeconfig).Start(t)
	r.startMeasured(s.fleetCommand("fleetagent", r.slowKubeconfig(fleetSystem)))

	return func(revision int) func() {
		bundles := s.fleetBundles(r, w.write(t, revision))
		wait := r.watchRecords(w.count, revision)
		return func() {
			r.applyAll(bundles)
			wait()
		}
	}
}
