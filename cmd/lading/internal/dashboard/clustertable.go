package dashboard

import (
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

const (
	rowsPerPage = 50
	sortByState = "state"
)

// clusterRow is one cluster, with the state of one bundle or of all.
type clusterRow struct {
	Cluster *status.Cluster
	State   rollout.State
	// Placement is that bundle's, or else the most severe one that is not ready. It may be nil.
	Placement *status.Placement
}

// rowComparators holds the order of each value of the sort parameter.
var rowComparators = map[string]func(a, b clusterRow) int{
	"name":      func(a, b clusterRow) int { return cmp.Compare(a.Cluster.Name, b.Cluster.Name) },
	sortByState: compareRowStates,
	"contact":   compareContacts,
	"agent":     func(a, b clusterRow) int { return cmp.Compare(a.Cluster.AgentVersion, b.Cluster.AgentVersion) },
	"applied":   func(a, b clusterRow) int { return cmp.Compare(a.getPlacement().Applied, b.getPlacement().Applied) },
}

func compareRowStates(a, b clusterRow) int {
	return cmp.Or(compareStates(a.State, b.State), compareSeverity(a.getPlacement(), b.getPlacement()))
}

// compareContacts treats online clusters as equal, so that heartbeats do not reorder them.
func compareContacts(a, b clusterRow) int {
	switch {
	case a.Cluster.Online && b.Cluster.Online:
		return 0
	case a.Cluster.Online:
		return 1
	case b.Cluster.Online:
		return -1
	}
	return a.Cluster.LastContact.Compare(b.Cluster.LastContact)
}

var readyPlacement = &status.Placement{State: rollout.Ready}

func (r clusterRow) getPlacement() *status.Placement { return cmp.Or(r.Placement, readyPlacement) }

// clusterTable is one page of the clusters that match a filter.
type clusterTable struct {
	Filter *filter
	// HasBundle is true if the rows have the state of one bundle.
	HasBundle bool
	Columns   []column
	Rows      []clusterRow
	// First and Last are the positions of Rows among the MatchCount rows, from 1.
	First, Last, MatchCount int
	PreviousURL, NextURL    string

	allRows []clusterRow
}

// column is a heading that sorts the table.
type column struct {
	Title, URL string
	// Direction is the value of aria-sort, or empty.
	Direction string
}

// listClusterRows returns the clusters that match, sorted by name.
func listClusterRows(m *matcher) []clusterRow {
	var rows []clusterRow
	for _, c := range m.view.Clusters {
		if m.matchesCluster(c) {
			rows = append(rows, clusterRow{Cluster: c, State: applyPause(c.State, c.Paused), Placement: findWorstPlacement(c, m)})
		}
	}
	return rows
}

// findWorstPlacement prefers one that matches the filter, so that the row shows why it is listed.
func findWorstPlacement(c *status.Cluster, m *matcher) *status.Placement {
	var worst *status.Placement
	isWorstMatch := false
	for _, p := range c.Placements {
		if p.Reason == "" && p.StaleError == nil && (p.State == rollout.Ready || p.State == rollout.Offline) {
			continue
		}
		isMatch := m.matchesPlacement(p)
		if worst == nil || (isMatch && !isWorstMatch) || (isMatch == isWorstMatch && compareSeverity(p, worst) < 0) {
			worst = p
			isWorstMatch = isMatch
		}
	}
	return worst
}

// listPlacementRows returns the placements of bundle that match, sorted by cluster.
func listPlacementRows(m *matcher, bundle *status.Bundle) []clusterRow {
	causeClusters := map[string]bool{}
	for _, problem := range slices.Concat(bundle.Problems, bundle.Failures) {
		for _, name := range problem.Clusters {
			causeClusters[name] = causeClusters[name] || problem.ID == m.filter.Cause
		}
	}
	var rows []clusterRow
	for _, p := range bundle.Placements {
		if (m.filter.Cause == "" || causeClusters[p.Cluster]) && m.matchesPlacement(p) {
			cluster := m.clusters[p.Cluster].cluster
			rows = append(rows, clusterRow{Cluster: cluster, State: applyPause(p.State, cluster.Paused), Placement: p})
		}
	}
	return rows
}

// applyPause returns statePaused in place of a state that would hide the pause.
func applyPause(state rollout.State, isPaused bool) rollout.State {
	if isPaused && (state == rollout.Ready || state == rollout.Pinned || state == rollout.Waiting) {
		return statePaused
	}
	return state
}

// buildClusterTable sorts a copy of rows. A page number past the end gives the last page, since rows leave as they recover.
func buildClusterTable(rows []clusterRow, f *filter, hasBundle bool) *clusterTable {
	rows = slices.Clone(rows)
	slices.SortStableFunc(rows, func(a, b clusterRow) int {
		if f.isDescending {
			return rowComparators[f.sortKey](b, a)
		}
		return rowComparators[f.sortKey](a, b)
	})
	pageCount := max(1, (len(rows)+rowsPerPage-1)/rowsPerPage)
	pageNumber := max(1, min(f.pageNumber, pageCount))
	start := (pageNumber - 1) * rowsPerPage
	end := min(len(rows), start+rowsPerPage)
	table := &clusterTable{Filter: f, HasBundle: hasBundle, Rows: rows[start:end], First: start + 1, Last: end, MatchCount: len(rows), allRows: rows}
	if pageNumber > 1 {
		table.PreviousURL = f.FormatURL("page", strconv.Itoa(pageNumber-1))
	}
	if pageNumber < pageCount {
		table.NextURL = f.FormatURL("page", strconv.Itoa(pageNumber+1))
	}
	versionColumn := newColumn(f, "Agent", "agent")
	if hasBundle {
		versionColumn = newColumn(f, "Applied", "applied")
	}
	table.Columns = []column{newColumn(f, "Cluster", "name"), newColumn(f, "State", sortByState), newColumn(f, "Last contact", "contact"), versionColumn}
	return table
}

func newColumn(f *filter, title, sortKey string) column {
	switch {
	case f.sortKey != sortKey:
		return column{Title: title, URL: f.FormatURL("sort", sortKey)}
	case f.isDescending:
		return column{Title: title, URL: f.FormatURL("sort", sortKey), Direction: "descending"}
	}
	return column{Title: title, URL: f.FormatURL("sort", "-"+sortKey), Direction: "ascending"}
}

// writeCSV writes the rows of every page.
func (t *clusterTable) writeCSV(w io.Writer) error {
	records := [][]string{{"cluster", "state", "paused", "last_contact", "agent", "labels", "bundle", "desired", "applied", "reason", "message", "old_error"}}
	for _, row := range t.allRows {
		cluster := row.Cluster
		p := row.getPlacement()
		var lastContact, oldError string
		if !cluster.LastContact.IsZero() {
			lastContact = cluster.LastContact.UTC().Format(time.RFC3339)
		}
		if p.StaleError != nil {
			oldError = p.StaleError.Reason + ": " + p.StaleError.Message
		}
		record := []string{
			cluster.Name, string(row.State), strconv.FormatBool(cluster.Paused), lastContact, cluster.AgentVersion, labels.Set(cluster.Labels).String(),
			p.Bundle, formatCSVDigest(p.Desired), formatCSVDigest(p.Applied), cmp.Or(p.Reason, cluster.Reason), cmp.Or(p.Message, cluster.Message), oldError,
		}
		for i, cell := range record {
			record[i] = escapeFormula(cell)
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}

// formatCSVDigest adds the algorithm, since a spreadsheet would read 1234567890e1 as a number.
func formatCSVDigest(shortDigest string) string {
	if shortDigest == "" {
		return ""
	}
	return "sha256:" + shortDigest
}

// escapeFormula starts cell with an apostrophe if a spreadsheet would evaluate it.
func escapeFormula(cell string) string {
	if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}
