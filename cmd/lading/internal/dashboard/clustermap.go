package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

const (
	// denseThreshold is the number of clusters from which cells are drawn smaller.
	denseThreshold = 600
	// maxGroups is the most distinct values that a label may have to be offered for grouping.
	maxGroups = 60

	labelGroupPrefix     = "label:"
	partitionGroupPrefix = "partition:"
)

// clusterMap is a cell for each cluster, in groups.
type clusterMap struct {
	// Bundle is the bundle whose state the cells show. If empty, they show each cluster's most severe state.
	Bundle string
	Groups []*group
	Dense  bool
}

type group struct {
	Name   string
	Counts v1alpha1.Counts
	Cells  []cell
}

type cell struct {
	Cluster string
	State   rollout.State
}

type groupOption struct {
	Value, Text string
	Selected    bool
}

// buildClusterMap returns the map of rows. bundle is the bundle whose state they have, or nil.
func buildClusterMap(bundle *status.Bundle, rows []clusterRow, grouping string) *clusterMap {
	m := &clusterMap{Dense: len(rows) >= denseThreshold}
	// partitionRanks decreases to 1 for the last partition, so that clusters in no partition sort last.
	partitionRanks := map[string]int{}
	if bundle != nil {
		m.Bundle = bundle.Name
		for i, partition := range bundle.Partitions {
			partitionRanks[partition.Name] = len(bundle.Partitions) - i
		}
	}
	groups := map[string]*group{}
	for _, row := range rows {
		name := getGroupName(row, bundle != nil, grouping)
		if groups[name] == nil {
			groups[name] = &group{Name: name}
		}
		groups[name].Cells = append(groups[name].Cells, cell{Cluster: row.Cluster.Name, State: row.State})
		state := row.Cluster.State
		if bundle != nil {
			state = row.Placement.State
		}
		rollout.AddToCounts(&groups[name].Counts, status.ConvertForCounts(state))
	}
	m.Groups = slices.SortedFunc(maps.Values(groups), func(a, b *group) int {
		return cmp.Or(partitionRanks[b.Name]-partitionRanks[a.Name], cmp.Compare(a.Name, b.Name))
	})
	return m
}

func getGroupName(row clusterRow, hasBundle bool, grouping string) string {
	label, isGroupedByLabel := strings.CutPrefix(grouping, labelGroupPrefix)
	value, hasLabel := row.Cluster.Labels[label]
	switch {
	case isGroupedByLabel && hasLabel:
		return label + "=" + value
	case isGroupedByLabel:
		return "without " + label
	case hasBundle:
		return cmp.Or(row.Placement.Partition, "outside the rollout")
	}
	return "All clusters"
}

func listGroupOptions(view *status.View, bundle *status.Bundle, selected string) []groupOption {
	options := []groupOption{{Text: "No grouping"}}
	if bundle != nil {
		options[0].Text = "By partition"
	}
	valuesByLabel := map[string]map[string]bool{}
	for _, c := range view.Clusters {
		for key, value := range c.Labels {
			if valuesByLabel[key] == nil {
				valuesByLabel[key] = map[string]bool{}
			}
			if len(valuesByLabel[key]) <= maxGroups {
				valuesByLabel[key][value] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(valuesByLabel)) {
		if value := labelGroupPrefix + key; len(valuesByLabel[key]) <= maxGroups || value == selected {
			options = append(options, groupOption{Value: value, Text: "By label " + key, Selected: value == selected})
		}
	}
	for _, b := range view.Bundles {
		if value := partitionGroupPrefix + b.Name; bundle == nil && len(b.Partitions) > 0 {
			options = append(options, groupOption{Value: value, Text: "By partition of " + b.Name, Selected: value == selected})
		}
	}
	return options
}
