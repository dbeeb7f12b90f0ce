package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

const (
	maxListedClusters = 30
	maxListedNames    = 5
	// maxDetailBytes keeps a row on one or two lines; lading status --cluster prints the whole message.
	maxDetailBytes = 120
	countHeaders   = "READY\tPROGRESSING\tWAITING\tFAILED\tDRIFTED\tOFFLINE\tORPHANED\tPINNED"
)

func formatCounts(c v1alpha1.Counts) string {
	return fmt.Sprintf("%d/%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d", c.Ready, c.Targeted, c.Progressing, c.Waiting, c.Failed, c.Drifted, c.Offline, c.Orphaned, c.Pinned)
}

// printOutages says which processes are down, ahead of the states that are unknown because of that.
func printOutages(w io.Writer, view *status.View) {
	for _, outage := range view.ListOutages() {
		fmt.Fprintf(w, "States are unknown because %s%s\n\n", outage.Message, formatNextLines(view.Connection.FormatCommand("doctor")))
	}
}

func printOverview(w io.Writer, view *status.View) {
	if len(view.Bundles) == 0 {
		if len(view.Releases) == 0 {
			fmt.Fprintf(w, "No bundles in namespace %s, which has %s. Check -n, or start with lading deploy.\n", view.Namespace, text.Pluralize(len(view.Clusters), "cluster"))
		}
		printPlacements(w, view, "RELEASE", view.Releases)
		return
	}
	fmt.Fprintln(w, "BUNDLE\tSTATE\tDIGEST\tCOMMIT\t"+countHeaders)
	for _, bundle := range view.Bundles {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", bundle.Name, bundle.Reason, orDash(text.ShortDigest(bundle.Digest)), formatShortCommit(bundle.Commit), formatCounts(bundle.Counts))
	}
	for _, bundle := range view.Bundles {
		if view.Controller.IsDown() {
			// printOutages has the message and the next command of every bundle.
			break
		}
		if len(bundle.Pins) > 0 {
			fmt.Fprintf(w, "\n%s is pinned on %s\n", bundle.Name, text.JoinTruncated(formatPins(bundle.Pins), maxListedNames))
		}
		if !bundle.Ready || bundle.Next != "" {
			fmt.Fprintf(w, "\n%s: %s\n", bundle.Name, bundle.Message)
		}
		if bundle.Next != "" {
			fmt.Fprintln(w, "  next:", bundle.Next)
		}
	}
	localReleases := slices.DeleteFunc(slices.Clone(view.Releases), func(p *status.Placement) bool { return view.Bundle(p.Bundle) != nil })
	if len(localReleases) > 0 {
		fmt.Fprintln(w)
		printPlacements(w, view, "RELEASE", localReleases)
	}
}

func printField(w io.Writer, name, value string) {
	if value != "" {
		fmt.Fprintf(w, "%s:\t%s\n", name, value)
	}
}

func printBundle(w io.Writer, view *status.View, bundle *status.Bundle, placements []*status.Placement, listAll bool) {
	printField(w, "Bundle", bundle.Name)
	state := bundle.Reason + ": " + bundle.Message
	if progress, _, found := strings.Cut(state, " ("); found && bundle.Reason == v1alpha1.BundleRollingOut && v1alpha1.HasDiagnosis(state) {
		// The summary message quotes a diagnosis that is listed below.
		state = progress
	}
	if bundle.Reason == v1alpha1.BundleFailed {
		// The summary message quotes an error that is listed below.
		state = fmt.Sprintf("Failed on %d of %s", bundle.Counts.Failed, text.Pluralize(bundle.Counts.Targeted, "cluster"))
	}
	printField(w, "State", state)
	if !bundle.Deleted {
		printField(w, "Revision", bundle.Reference())
		printField(w, "Intent", formatBundleIntent(bundle))
	}
	printField(w, "Commit", bundle.Commit)
	if bundle.LastKnownGood != nil && bundle.LastKnownGood.Digest != bundle.Digest {
		printField(w, "Last known good", text.ShortDigest(bundle.LastKnownGood.Digest))
	}
	printField(w, "Orphaned members", text.JoinTruncated(bundle.OrphanedMembers, maxListedClusters))
	printField(w, "Pins", strings.Join(formatPins(bundle.Pins), ", "))
	printField(w, "Next", bundle.Next)
	if view.IsStored {
		fmt.Fprintf(w, "\n%s\n%s\n", countHeaders, formatCounts(bundle.Counts))
	}
	if len(bundle.Partitions) > 1 {
		fmt.Fprintln(w, "\nPARTITION\tGATE\t"+countHeaders)
		for _, p := range bundle.Partitions {
			fmt.Fprintf(w, "%s\t%s\t%s\n", p.Name, p.Stage, formatCounts(p.Counts))
		}
	}
	for _, problem := range bundle.Problems[:min(len(bundle.Problems), maxListedClusters)] {
		names := text.JoinTruncated(problem.Clusters, maxListedNames)
		// The message is printed in full here, so omit it from each cluster's row.
		for i, p := range placements {
			if p.Message == problem.Message || (v1alpha1.HasDiagnosis(p.Message) && slices.Contains(problem.Clusters, p.Cluster)) {
				withoutMessage := *p
				withoutMessage.Message = ""
				placements[i] = &withoutMessage
			}
		}
		fmt.Fprintf(w, "\n%s on %s (%s):\n  %s\n", problem.Reason, text.Pluralize(len(problem.Clusters)+problem.OmittedClusters, "cluster"), names, formatDiagnosis(problem.Message))
	}
	slices.SortStableFunc(placements, func(x, y *status.Placement) int { return rollout.CompareStates(x.State, y.State) })
	listed := placements
	if !listAll {
		listed = placements[:min(len(placements), maxListedClusters)]
	}
	fmt.Fprintln(w)
	printPlacements(w, view, "CLUSTER", listed)
	if len(listed) < len(placements) {
		fmt.Fprintf(w, "and %d more; pass --all or --state\n", len(placements)-len(listed))
	}
}

// formatDiagnosis returns message with each detail on an indented line.
func formatDiagnosis(message string) string {
	cause, details := v1alpha1.SplitMessage(message)
	return strings.Join(slices.Insert(details, 0, cause), "\n    ")
}

func printCluster(w io.Writer, view *status.View, cluster *status.Cluster, placements []*status.Placement) {
	printField(w, "Cluster", cluster.Name)
	printField(w, "State", joinNonEmpty(": ", formatClusterState(cluster), cluster.Reason, cluster.Message))
	printField(w, "Last contact", formatAge(view, cluster.LastContact))
	printField(w, "Labels", labels.Set(cluster.Labels).String())
	printField(w, "Agent", cluster.AgentVersion)
	printField(w, "Intents", formatClusterIntents(cluster))
	if !cluster.CredentialExpires.IsZero() {
		printField(w, "Credential", formatExpiry(view.Time, cluster.CredentialExpires))
	}
	fmt.Fprintln(w)
	printPlacements(w, view, "BUNDLE", placements)
}

// printPlacements prints a table whose first column is heading: CLUSTER, BUNDLE or RELEASE.
func printPlacements(w io.Writer, view *status.View, heading string, placements []*status.Placement) {
	if len(placements) > 0 {
		fmt.Fprintln(w, heading+"\tSTATE\tWANTED\tAPPLIED\tDETAIL")
	}
	for _, placement := range placements {
		name := placement.Bundle
		if heading == "CLUSTER" {
			name = placement.Cluster
		}
		detail := joinNonEmpty(": ", placement.Reason, placement.Message)
		if placement.Pinned && placement.State != rollout.Pinned {
			detail = joinNonEmpty("; ", "pinned", detail)
		}
		if placement.State == rollout.Offline {
			detail = joinNonEmpty("; ", "last contact "+formatAge(view, view.Cluster(placement.Cluster).LastContact), detail)
		}
		if staleError := placement.StaleError; staleError != nil {
			detail = joinNonEmpty("; ", detail, fmt.Sprintf("old error on %s: %s: %s", staleError.Digest, staleError.Reason, staleError.Message))
		}
		if heading == "CLUSTER" {
			detail = text.Truncate(detail, maxDetailBytes)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", name, placement.State, orDash(placement.Desired), orDash(placement.Applied), detail)
		// A list of all Releases has a row for each member already.
		if heading != "RELEASE" || len(placements) == 1 {
			printMembers(w, placement.Members, heading == "CLUSTER")
		}
	}
}

// printMembers prints a row of printPlacements for each member of an application, or if isBrief, for the first few.
func printMembers(w io.Writer, members []*status.Placement, isBrief bool) {
	for i, member := range members {
		if isBrief && i == maxListedNames {
			fmt.Fprintf(w, "  and %d more\t\t\t\tpass --cluster\n", len(members)-i)
			return
		}
		detail := joinNonEmpty(": ", member.Reason, member.Message)
		if isBrief {
			detail = text.Truncate(detail, maxDetailBytes)
		}
		fmt.Fprintf(w, "  member %s\t%s\t%s\t%s\t%s\n", member.Bundle, member.State, orDash(member.Desired), orDash(member.Applied), detail)
	}
}

func formatClusterState(cluster *status.Cluster) string {
	switch {
	case cluster.Deleted:
		return string(cluster.State) + ",Deleted"
	case cluster.Paused:
		return string(cluster.State) + ",Paused"
	}
	return string(cluster.State)
}

func formatAge(view *status.View, timestamp time.Time) string {
	if timestamp.IsZero() {
		return "never"
	}
	return duration.HumanDuration(view.Time.Sub(timestamp)) + " ago"
}

func formatExpiry(now, timestamp time.Time) string {
	if timestamp.Before(now) {
		return "EXPIRED " + timestamp.Format(time.DateOnly)
	}
	return "expires " + timestamp.Format(time.DateOnly)
}

func joinNonEmpty(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
