package hub_test

import (
	"slices"
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
)

func TestApplication_HaltsOnOneFailedMemberAndSkipsItForAnOfflineCluster(t *testing.T) {
	hub := startHub(t)
	// Clusters are updated in the order of their partitions, so the real agent is first.
	const strategy = "rolloutStrategy: {onFailure: Halt, partitions: [{name: canary, clusterName: canary}]}"
	site := agentenv.New(t, getSharedCluster()).StartAgent(hub.EnrollCluster("canary")...)
	online, offline := hub.AddOnlineClusters("store", 1), hub.AddOfflineClusters("remote", 1)
	good := site.PushApplication("shop", false, newMembers("db=1 web=1", strategy))
	hub.Lading("deploy", good.Reference(), "--all-clusters", "--wait").Run(t)

	bad := site.PushApplication("shop", false, newMembers("db=2 web=invalid", strategy))
	hub.Lading("deploy", bad.Reference(), "--wait").RunExpectingFailure(t, "member web")
	offline.Connect(t, hub.Cluster)
	hub.WaitForReason("shop", v1alpha1.BundleHalted, counts{Failed: 1, Waiting: 2})

	hub.Lading("rollback", "shop", "--wait").Run(t)
	testenv.Must(t, checkVersions(t, site, "db=1 web=1"))
	for _, cluster := range slices.Concat(online, offline) {
		if actual := cluster.ListStoredDigests("shop"); !slices.Equal(slices.Compact(actual), []string{good.Digest}) {
			t.Errorf("%s has had %v, expected only %s", cluster.Name, actual, good.Digest)
		}
	}
}
