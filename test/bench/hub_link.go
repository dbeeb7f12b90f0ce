package main

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

// idleDuration covers about eleven heartbeats and six watch renewals.
const idleDuration = 10 * time.Minute

// newHubLinkRow counts the TCP payload between the hub and one real agent, which has bundleCount bundles and default flags.
func newHubLinkRow(id string, bundleCount int) row {
	run := func(t testenv.T) []sample {
		var byteCount atomic.Int64
		r := newHubEnvironment(t, linkShape{byteCount: &byteCount})
		key := testenv.NewKey(t)
		kubeconfig := r.startChartController()
		credential := filepath.Join(t.TempDir(), "hub.kubeconfig")
		testenv.NewLadingCommand("cluster", "add", clusterName(0), "--kubeconfig", kubeconfig, "--kubeconfig-out", credential, "--hub-url", r.slowConfig.Host).Run(t)
		site := testenv.StartCluster(t)
		testenv.Must(t, site.Create(t.Context(), &corev1.Namespace{Name: ladingNamespace}))
		testenv.NewLadingCommand("agent", "--kubeconfig", site.Kubeconfig, "-n", ladingNamespace, "--public-key", key.Public, "--cache-dir", t.TempDir(),
			"--hub-kubeconfig", credential, "--cluster", clusterName(0)).Start(t)

		deploy := func(revision, count int) {
			references := key.Push(t, writeConfigMapBundles(t, revision, count), r.registry.Host+"/bundles")
			wait := r.watchReady(v1alpha1.GroupVersion.String(), "Bundle", count, func(o *object) bool {
				return strings.Contains(references, getString(o, "spec", "digest")) && getInt(o, "status", "counts", "ready") == 1
			})
			testenv.NewLadingCommand(append([]string{"deploy", "--kubeconfig", kubeconfig, "--all-clusters"}, strings.Fields(references)...)...).Run(t)
			wait()
		}
		countBytes := func(work string, scale float64, run func()) sample {
			byteCount.Store(0)
			run()
			s := sample{work: work}
			s.cost[hubLinkBytes] = scale * float64(byteCount.Load())
			return s
		}
		deploy(1, bundleCount)
		return []sample{
			countBytes("idle for a day", float64(24*time.Hour/idleDuration), func() { time.Sleep(idleDuration) }),
			countBytes("update one", 1, func() { deploy(2, 1) }),
		}
	}
	return row{id: id, systems: []system{{nameLading, run}}, repeats: true}
}
