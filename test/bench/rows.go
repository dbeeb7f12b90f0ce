package main

import (
	"path/filepath"
	"time"

	"lading.dev/lading/test/testenv"
)

// The links of an edge site.
var (
	slowAPI      = linkShape{roundTrip: 20 * time.Millisecond}
	slowRegistry = linkShape{roundTrip: 200 * time.Millisecond, bitsPerSecond: 1e6}
)

// hostedRegistry is the link from CI.
var hostedRegistry = linkShape{roundTrip: 20 * time.Millisecond}

func (s settings) listRows() []row {
	small := workload{style: styleChart, count: 100, upgrades: 1, values: smallValues}
	if s.charts != "" {
		small.chart = filepath.Join(s.charts, "podinfo")
	}
	plain, kustomized, thousand, single := small, small, small, small
	plain.style, kustomized.style, thousand.count = stylePlain, styleKustomize, 1000
	single.count, single.upgrades, single.untilReady = 1, 5, true

	cluster := []namedWorkload{{"charts-100", small}, {"plain-100", plain}, {"kustomize-100", kustomized}, {"one-change", single}}
	large := workload{style: styleChart, count: 1, upgrades: 1, values: largeValues, plainSecrets: true, chart: filepath.Join(s.charts, "kube-prometheus-stack")}
	if s.charts != "" {
		cluster = append(cluster, namedWorkload{"large-chart", large})
	}

	var rows []row
	if s.differentCharts != "" {
		rows = append(rows, s.newDifferentChartsRow("different-100", 100), s.newDifferentChartsRow("different-3", 3))
	}
	for _, w := range cluster {
		rows = append(rows, s.newClusterRow(w.id, w.workload))
	}
	rows = append(rows, s.withoutPeers().newClusterRow("charts-1000", thousand))
	for _, w := range cluster {
		w.apiLink = slowAPI
		rows = append(rows, s.newClusterRow(w.id+"-20ms", w.workload))
	}
	if s.charts != "" {
		burst := large
		burst.count = 40
		// The baselines would apply the same CRDs 40 times.
		ladingOnly := s.newClusterRow("large-chart-40", burst)
		ladingOnly.systems = ladingOnly.systems[:1]
		rows = append(rows, ladingOnly, s.newPushRow("push-large-chart", large))
		large.registryLink = slowRegistry
		rows = append(rows, s.newClusterRow("large-chart-slow-pull", large))
	}
	return append(rows,
		s.newHubRow("hub-200", fleetSize{clusters: 200, bundles: 50}),
		s.withoutPeers().newHubRow("hub-5000", fleetSize{clusters: 5000, bundles: 50, idle: true}),
		s.withoutPeers().newHubRow("hub-10000", fleetSize{clusters: 10000, bundles: 50}),
		newHubLinkRow("hub-link", 50),
		newEnrollRow("enroll-200", 200),
		newChannelIdleRow("channel-idle", plain),
		newHubWritesRow("application-100", 100),
		s.newMembersRow("members-100", small),
		s.newMembersRow("members-1000", thousand),
		newCommandsRow("commands-50", small, 50),
		newCommandsRow("commands-500", small, 500),
		newReleaseCommandsRow("release-50", 50, 0),
		newReleaseCommandsRow("release-50-50ms", 50, 50*time.Millisecond),
		newReleaseCommandsRow("release-500", 500, 0),
		newReleaseCommandsRow("release-500-50ms", 500, 50*time.Millisecond),
		newRequestsRow("requests-500", small, 500, func(t testenv.T) *testenv.Server { return testenv.StartRegistry(t) }),
		newRequestsRow("requests-500-referrers", small, 500, testenv.StartReferrersRegistry),
	)
}

type namedWorkload struct {
	id string
	workload
}
