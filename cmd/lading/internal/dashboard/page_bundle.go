package dashboard

import (
	"cmp"
	"slices"
	"strings"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/cmd/lading/internal/diff"
	"lading.dev/lading/pkg/client/audit"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

// maxDiffLines bounds the lines of a diff that one page shows.
const maxDiffLines = 5000

type bundleDetail struct {
	Bundle *status.Bundle
	// Members has the most severe first. Without the registry, it has only those that clusters report.
	Members []*memberRow
	// RegistryErr is the reason why the members of an application are unknown.
	RegistryErr error
	History     []historyRow
}

type memberRow struct {
	Name, Digest string
	// Worst is the member's most severe placement, and nil if no cluster reports a problem with it.
	Worst    *status.Placement
	Clusters []string
}

type historyRow struct {
	Event audit.Event
	// DiffCommand is set if the event changed the digest.
	DiffCommand string
}

type diffDetail struct {
	Event       audit.Event
	Command     string
	Result      result[[]diff.Group]
	Groups      []diffGroup
	IsTruncated bool
}

type diffGroup struct {
	Group diff.Group
	Lines []diffLine
}

type diffLine struct {
	Text string
	// Kind is the line's CSS class.
	Kind string
}

func (d *Dashboard) fillBundleDetail(p *page) bool {
	bundle := p.View.Bundle(p.Name)
	if bundle == nil {
		return false
	}
	p.Bundle = &bundleDetail{Bundle: bundle}
	var members result[[]format.Member]
	if bundle.Digest != "" {
		members = d.artifacts.getMembers(bundle.Reference())
	}
	p.Bundle.Members = listMemberRows(bundle, members.Value)
	p.Bundle.RegistryErr = members.Err
	for _, event := range bundle.ListEvents() {
		row := historyRow{Event: event}
		if event.PreviousDigest != "" {
			row.DiffCommand = p.Connection.FormatDiffCommand(bundle.Name, event)
		}
		p.Bundle.History = append(p.Bundle.History, row)
	}
	p.Clusters = buildClusterSection(p, bundle)
	return true
}

func listMemberRows(bundle *status.Bundle, members []format.Member) []*memberRow {
	var rows []*memberRow
	rowsByName := map[string]*memberRow{}
	getRow := func(name string) *memberRow {
		if rowsByName[name] == nil {
			rowsByName[name] = &memberRow{Name: name}
			rows = append(rows, rowsByName[name])
		}
		return rowsByName[name]
	}
	for _, member := range members {
		getRow(member.Name).Digest = member.Digest.String()
	}
	for _, placement := range bundle.Placements {
		for _, member := range placement.Members {
			row := getRow(member.Bundle)
			row.Clusters = append(row.Clusters, placement.Cluster)
			if row.Worst == nil || compareSeverity(member, row.Worst) < 0 {
				row.Worst = member
			}
		}
	}
	for _, name := range bundle.OrphanedMembers {
		getRow(name).Worst = &status.Placement{State: rollout.Orphaned, Message: "is no longer listed, and still runs"}
	}
	slices.SortStableFunc(rows, func(a, b *memberRow) int {
		return compareSeverity(cmp.Or(a.Worst, readyPlacement), cmp.Or(b.Worst, readyPlacement))
	})
	return rows
}

// fillDiff compares the two digests of one event in the history, so a URL cannot make the server pull anything else.
func (d *Dashboard) fillDiff(p *page) bool {
	bundle := p.View.Bundle(p.Name)
	if bundle == nil {
		return false
	}
	events := bundle.ListEvents()
	query := p.Filter.query
	index := slices.IndexFunc(events, func(event audit.Event) bool {
		return event.PreviousDigest != "" && text.ShortDigest(event.PreviousDigest) == query.Get("from") && text.ShortDigest(event.Digest) == query.Get("to")
	})
	if index < 0 {
		return false
	}
	event := events[index]
	previousRepository := event.Repository
	for _, earlier := range events[index+1:] {
		if earlier.IsRevision {
			previousRepository = earlier.Repository
			break
		}
	}
	p.Diff = &diffDetail{Event: event, Command: p.Connection.FormatDiffCommand(bundle.Name, event)}
	p.Diff.Result = d.artifacts.getDiff(previousRepository+"@"+event.PreviousDigest, event.Repository+"@"+event.Digest)
	p.Diff.addGroups(p.Diff.Result.Value)
	return true
}

func (d *diffDetail) addGroups(groups []diff.Group) {
	lineKinds := map[byte]string{'+': "added", '-': "removed", '@': "range"}
	lineCount := 0
	for _, group := range groups {
		shown := diffGroup{Group: group}
		for line := range strings.Lines(group.Diff) {
			if lineCount == maxDiffLines {
				d.IsTruncated = true
				break
			}
			lineCount++
			shown.Lines = append(shown.Lines, diffLine{Text: line, Kind: lineKinds[line[0]]})
		}
		d.Groups = append(d.Groups, shown)
	}
}
