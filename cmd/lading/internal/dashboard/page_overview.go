package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

// overview is the first page of a namespace, or one part of it.
type overview struct {
	// Summary describes the most severe state of any bundle, and State is that state.
	Summary     string
	State       rollout.State
	OnlineCount int
	PausedCount int
	// Revisions has a row for each name if there are several environments.
	Revisions []revisionRow
	// HasBundleTable is false on the page of clusters. Bundles are sorted with the most severe state first.
	HasBundleTable bool
	Bundles        []bundleRow
	// Releases are shown on a cluster that is not a hub.
	Releases []*status.Placement
}

// revisionRow is one name in each environment, in their order. An environment that lacks the name has nil.
type revisionRow struct {
	Name  string
	Cells []revisionCell
}

type revisionCell struct {
	Environment *status.Environment
	Bundle      *status.EnvironmentBundle
}

type bundleRow struct {
	Bundle *status.Bundle
	// Counts has only the clusters that the label selector matches.
	Counts v1alpha1.Counts
}

// clusterSection is the clusters that match a filter.
type clusterSection struct {
	Table *clusterTable
	Map   *clusterMap
	// GroupOptions are the entries of the grouping menu.
	GroupOptions []groupOption
}

func fillOverview(p *page) bool {
	fillBundleList(p)
	p.Overview.Releases = filterPlacements(p.View.Releases, p.matcher.matchesRelease)
	if p.Environments != nil {
		p.Overview.Revisions = listRevisionRows(p.Environments, p.matcher, p.Overview.Bundles)
	}
	p.Clusters = buildClusterSection(p, nil)
	return true
}

func fillBundleList(p *page) bool {
	o := newOverview(p.View)
	o.HasBundleTable = true
	for _, b := range p.View.Bundles {
		if p.matcher.matchesBundle(b) {
			o.Bundles = append(o.Bundles, bundleRow{Bundle: b, Counts: countSelectedClusters(b, p.matcher)})
		}
	}
	slices.SortStableFunc(o.Bundles, func(a, b bundleRow) int { return compareStates(getBundleState(a.Bundle), getBundleState(b.Bundle)) })
	p.Overview = o
	return true
}

func fillClusterList(p *page) bool {
	p.Overview = newOverview(p.View)
	p.Clusters = buildClusterSection(p, nil)
	return true
}

func newOverview(view *status.View) *overview {
	o := &overview{}
	o.Summary, o.State = summarizeBundles(view.Bundles)
	for _, c := range view.Clusters {
		if c.Online {
			o.OnlineCount++
		}
		if c.Paused {
			o.PausedCount++
		}
	}
	return o
}

func countSelectedClusters(b *status.Bundle, m *matcher) v1alpha1.Counts {
	if m.filter.Selector == "" {
		return b.Counts
	}
	var counts v1alpha1.Counts
	for _, p := range b.Placements {
		if m.isOnSelectedCluster(p) {
			rollout.AddToCounts(&counts, status.ConvertForCounts(p.State))
		}
	}
	return counts
}

// listRevisionRows returns the names that are among matched, or that match the filter in another environment.
func listRevisionRows(environments *status.Overview, m *matcher, matched []bundleRow) []revisionRow {
	matchedNames := map[string]bool{}
	for _, row := range matched {
		matchedNames[row.Bundle.Name] = true
	}
	var rows []revisionRow
	for _, name := range environments.Names {
		row := revisionRow{Name: name}
		isMatch := matchedNames[name]
		for _, environment := range environments.Environments {
			bundle := environment.FindBundle(name)
			row.Cells = append(row.Cells, revisionCell{Environment: environment, Bundle: bundle})
			isMatch = isMatch || (bundle != nil && m.matchesStoredBundle(bundle.Bundle))
		}
		if isMatch {
			rows = append(rows, row)
		}
	}
	return rows
}

// buildClusterSection lists the clusters of bundle, or all clusters if bundle is nil.
func buildClusterSection(p *page, bundle *status.Bundle) *clusterSection {
	section := &clusterSection{GroupOptions: listGroupOptions(p.View, bundle, p.Filter.Group)}
	if name, ok := strings.CutPrefix(p.Filter.Group, partitionGroupPrefix); ok && bundle == nil {
		bundle = p.View.Bundle(name)
	}
	var rows []clusterRow
	if bundle == nil {
		rows = listClusterRows(p.matcher)
	} else {
		rows = listPlacementRows(p.matcher, bundle)
	}
	section.Table = buildClusterTable(rows, p.Filter, bundle != nil)
	section.Map = buildClusterMap(bundle, rows, p.Filter.Group)
	return section
}

// getBundleState returns the state whose icon and color represent b.
func getBundleState(b *status.Bundle) rollout.State {
	switch {
	case b.Reason == status.ReasonControllerDown || b.Reason == status.ReasonLeaseUnreadable:
		return status.Unknown
	case b.Stalled:
		return rollout.Failed
	case b.Deleted:
		return rollout.Orphaned
	case b.Ready && b.Counts.Drifted > 0:
		return rollout.Drifted
	case b.Paused:
		return statePaused
	case b.Ready:
		return rollout.Ready
	case b.Reason == v1alpha1.BundleRollingOut || b.Reason == v1alpha1.BundleRemoving:
		return rollout.Progressing
	}
	return rollout.Waiting
}

// summarizeBundles returns the most severe state of bundles, and a line that counts the bundles in it.
func summarizeBundles(bundles []*status.Bundle) (string, rollout.State) {
	counts := map[rollout.State]int{}
	for _, b := range bundles {
		counts[getBundleState(b)]++
	}
	stateLabels := map[rollout.State]string{
		rollout.Failed: "failing", rollout.Drifted: "drifted", rollout.Progressing: "rolling out", rollout.Waiting: "waiting",
		statePaused: "paused", rollout.Ready: "ready", rollout.Orphaned: "orphaned", status.Unknown: "in an unknown state",
	}
	for _, state := range severityOrder {
		if counts[state] > 0 {
			return fmt.Sprintf("%d of %s %s", counts[state], text.Pluralize(len(bundles), "bundle"), stateLabels[state]), state
		}
	}
	return "No bundles yet", rollout.Waiting
}
