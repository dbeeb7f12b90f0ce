package status

import "lading.dev/lading/pkg/api/v1alpha1"

// Unprotected lists what a compromised hub could change with no deployment intent.
type Unprotected struct {
	// Bundles have no intent.
	Bundles []string `json:"bundles,omitempty"`
	// OptionalClusters accept a name that has never had an intent, and OutdatedClusters have an agent that verifies none.
	OptionalClusters []string `json:"optionalClusters,omitempty"`
	OutdatedClusters []string `json:"outdatedClusters,omitempty"`
}

// AddCluster records the cluster name, whose Report has intents as its status.intents.
func (u *Unprotected) AddCluster(name, intents string) {
	switch intents {
	case v1alpha1.IntentsRequired:
	case v1alpha1.IntentsOptional:
		u.OptionalClusters = append(u.OptionalClusters, name)
	default:
		u.OutdatedClusters = append(u.OutdatedClusters, name)
	}
}

// HasReported reports whether the cluster's agent has ever written its Report.
func (c *Cluster) HasReported() bool { return c.hasReported }

// listUnprotected omits the clusters that have never reported to the hub, since nothing is known about them.
func listUnprotected(view *View) Unprotected {
	var unprotected Unprotected
	for _, bundle := range view.Bundles {
		if bundle.Intent == "" && !bundle.Deleted {
			unprotected.Bundles = append(unprotected.Bundles, bundle.Name)
		}
	}
	for _, cluster := range view.Clusters {
		if cluster.hasReported && !cluster.Deleted {
			unprotected.AddCluster(cluster.Name, cluster.Intents)
		}
	}
	return unprotected
}
