package main

import (
	"fmt"
	"io"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/text"
)

// printUnprotected prints the names and clusters that no deployment intent protects from the hub.
func printUnprotected(w io.Writer, unprotected status.Unprotected) {
	separator := "\n"
	printNames := func(description string, names []string) {
		if len(names) > 0 {
			fmt.Fprintf(w, "%sUnprotected %s: %s\n", separator, description, text.JoinTruncated(names, maxListedNames))
			separator = ""
		}
	}
	printNames("names, which have no intent", unprotected.Bundles)
	printNames("clusters, which do not require intents", unprotected.OptionalClusters)
	printNames("clusters, whose agent is too old for intents", unprotected.OutdatedClusters)
}

func formatBundleIntent(bundle *status.Bundle) string {
	switch {
	case bundle.Intent == "":
		return "none, so the name is unprotected"
	case bundle.Fallback == "":
		return bundle.Repository + "@" + bundle.Intent
	}
	return fmt.Sprintf("%s@%s, with the fallback %s", bundle.Repository, bundle.Intent, text.ShortDigest(bundle.Fallback))
}

// formatClusterIntents returns "" for a cluster whose agent has never reported.
func formatClusterIntents(cluster *status.Cluster) string {
	switch {
	case cluster.Intents == v1alpha1.IntentsRequired:
		return "required"
	case cluster.Intents == v1alpha1.IntentsOptional:
		return "optional, so a name with none is unprotected"
	case cluster.HasReported():
		return "not verified by this agent, so the cluster is unprotected"
	}
	return ""
}
