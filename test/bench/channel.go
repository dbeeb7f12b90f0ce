package main

import (
	"strings"
	"time"

	channelcontroller "lading.dev/lading/controllers/agent/channel"
	"lading.dev/lading/test/testenv"
)

// measuredPollInterval exceeds the 90 seconds after which the agent closes an idle connection, so each poll costs what
// it does at the default interval.
const measuredPollInterval = 110 * time.Second

// newChannelIdleRow counts the TCP payload of an agent that follows a channel with the bundles of w, and has deployed them.
// It measures one poll with an expired token, from the first handshake until the agent has closed its connections.
// A day is that times the polls of the default interval, which jitter only lengthens.
func newChannelIdleRow(id string, w workload) row {
	return row{id: id, repeats: true, systems: []system{{nameLading, func(t testenv.T) []sample {
		r := newEnvironment(t, linkShape{}, linkShape{})
		key := testenv.NewKey(t)
		publishArgs := []string{"channel", "publish", r.registry.Host + "/bundles:prod", "--key", key.Private}
		testenv.NewLadingCommand(append(publishArgs, strings.Fields(key.Push(t, w.write(t, 1), r.registry.Host+"/bundles"))...)...).Run(t)
		hosted := testenv.StartTokenRegistry(t, r.registry)
		r.createNamespace(ladingNamespace, nil)
		waitUntilDeployed := r.watchRecords(w.count, 1)
		r.startMeasured(testenv.NewLadingCommand("agent", "--kubeconfig", r.slowKubeconfig(ladingNamespace), "--public-key", key.Public, "--cache-dir", t.TempDir(),
			"--ca-file", hosted.CAFile, "--channel", hosted.Host+"/bundles:prod", "--channel-interval", measuredPollInterval.String()))
		waitUntilDeployed()

		waitForConnections(t, hosted, false)
		hosted.ExpireToken()
		hosted.ByteCount.Store(0)
		r.registry.ResetRequests()
		waitForConnections(t, hosted, true)
		waitForConnections(t, hosted, false)

		poll := sample{work: "one poll"}
		poll.cost[registryBytes] = float64(hosted.ByteCount.Load())
		poll.cost[registryRequests] = float64(len(r.registry.Requests()))
		day := sample{work: "one day"}
		for column, cost := range poll.cost {
			day.cost[column] = cost * float64(24*time.Hour/channelcontroller.DefaultInterval)
		}
		return []sample{poll, day}
	}}}}
}

// waitForConnections waits until hosted has an open connection if isOpen is true, and otherwise until it has none.
func waitForConnections(t testenv.T, hosted *testenv.TokenRegistry, isOpen bool) {
	const timeout = 3 * measuredPollInterval
	deadline := time.Now().Add(timeout)
	for (hosted.ConnectionCount.Load() > 0) != isOpen {
		if time.Now().After(deadline) {
			t.Fatalf("the registry still has %d open connections after %s", hosted.ConnectionCount.Load(), timeout)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
