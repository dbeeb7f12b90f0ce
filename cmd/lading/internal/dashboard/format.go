package dashboard

import (
	"html/template"
	"time"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

// templateFuncs return no template.HTML or similar types, so the templates escape all their output.
var templateFuncs = template.FuncMap{
	"listFilterStates": listFilterStates,
	"getBundleState":   getBundleState,
	"applyPause":       applyPause,
	"computeSegments":  computeSegments,
	"splitMessage":     splitMessage,
	"shortDigest":      text.ShortDigest,
	"joinNames":        func(names []string) string { return text.JoinTruncated(names, maxListedNames) },
	"pair":             func(first, second any) []any { return []any{first, second} },
	"pluralize":        text.Pluralize[int],
	"formatTime":       func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"formatRFC3339":    func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"limitNames":       func(names []string) []string { return names[:min(maxListedNames, len(names))] },
	"countUnlisted":    func(names []string) int { return max(0, len(names)-maxListedNames) },
}

// maxListedNames is the number of clusters that are named under one cause.
const maxListedNames = 8

// message is a cluster's message: a cause, and the details of its diagnosis.
type message struct {
	Cause   string
	Details []string
}

func splitMessage(reported string) message {
	cause, details := v1alpha1.SplitMessage(reported)
	return message{Cause: cause, Details: details}
}

// segment is one state's part of a bar, in percent.
type segment struct {
	State    rollout.State
	Count    int32
	X, Width float64
}

// computeSegments lays out a bar so that it fills from the left as a rollout advances.
func computeSegments(counts v1alpha1.Counts) []segment {
	// A single failure among thousands of clusters must stay visible.
	minWidth := float64(counts.Targeted+counts.Orphaned) / 50
	var bar []segment
	var end float64
	for _, state := range []rollout.State{
		rollout.Ready, rollout.Pinned, rollout.Drifted, rollout.Failed, rollout.Progressing, rollout.Waiting, rollout.Offline, rollout.Orphaned,
	} {
		if count := rollout.GetCount(counts, state); count > 0 {
			width := max(float64(count), minWidth)
			bar = append(bar, segment{State: state, Count: count, X: end, Width: width})
			end += width
		}
	}
	for i := range bar {
		bar[i].X = 100 * bar[i].X / end
		bar[i].Width = 100 * bar[i].Width / end
	}
	return bar
}
