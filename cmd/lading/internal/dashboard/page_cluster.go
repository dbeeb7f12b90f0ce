package dashboard

import "lading.dev/lading/pkg/client/status"

type clusterDetail struct {
	Cluster *status.Cluster
	// Placements are those that match the filter.
	Placements []*status.Placement
}

func fillClusterDetail(p *page) bool {
	cluster := p.View.Cluster(p.Name)
	if cluster == nil {
		return false
	}
	p.Cluster = &clusterDetail{Cluster: cluster, Placements: filterPlacements(cluster.Placements, p.matcher.matchesPlacement)}
	return true
}
