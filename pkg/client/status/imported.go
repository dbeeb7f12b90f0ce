package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

// ReasonImported means that what is known of an offline cluster comes from an imported site report.
const ReasonImported = "Imported"

// IsImportNewer reports whether report has an imported part that is newer than lastContact, the time of its heartbeat.
func IsImportNewer(report *v1alpha1.Report, lastContact time.Time) bool {
	return report.Imported != nil && (report.Status.Heartbeat == "" || report.Imported.Time.After(lastContact))
}

// addImportedReport shows the imported part of report, which may be nil, unless the agent has reported to the hub since.
// It runs after planning, and changes no state: the cluster stays offline, and no rollout is closer to its end.
func (c *Cluster) addImportedReport(report *v1alpha1.Report) {
	if report == nil || c.Online || !IsImportNewer(report, c.LastContact) {
		return
	}
	imported := report.Imported
	c.LastContact = imported.Time.Time
	c.AgentVersion = cmp.Or(text.Truncate(imported.AgentVersion, 64), c.AgentVersion)
	if c.Reason == "" {
		c.Reason = ReasonImported
		c.Message = "as of " + imported.Time.UTC().Format(time.RFC3339)
	}
	states := imported.ParseStates()
	for _, placement := range c.Placements {
		placement.setImportedState(states[placement.Bundle])
		delete(states, placement.Bundle)
	}
	for name, state := range states {
		placement := &Placement{Bundle: name, Cluster: c.Name, State: rollout.Offline}
		placement.setImportedState(state)
		c.Placements = append(c.Placements, placement)
	}
	slices.SortFunc(c.Placements, func(a, b *Placement) int { return cmp.Compare(a.Bundle, b.Bundle) })
}

// setImportedState replaces what the cluster last reported with state, which is nil if it has no such Release.
func (p *Placement) setImportedState(state *v1alpha1.ReleaseState) {
	p.Reason = ReasonImported
	p.Applied = ""
	p.StaleError = nil
	if state == nil {
		p.Message = "was not installed"
		return
	}
	p.Applied = state.Applied
	switch {
	case state.State == v1alpha1.ReportFailed:
		p.Message = "had failed"
		p.StaleError = &StaleError{Digest: state.Digest, Reason: state.Reason, Message: state.Message}
	case state.Remove && state.IsHealthy():
		p.Message = "was removed"
		p.Applied = ""
	case state.Message != "":
		p.Message = fmt.Sprintf("was %s: %s", strings.ToLower(state.State), state.Message)
	default:
		p.Message = "was " + strings.ToLower(state.State)
	}
}
