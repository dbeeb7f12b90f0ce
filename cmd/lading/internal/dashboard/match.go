package dashboard

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

// wordSet has bit i set if the search's word i has been found.
type wordSet uint32

// matcher applies a filter to one view. A placement matches if each word is in it, in its cluster or in its bundle.
type matcher struct {
	filter   *filter
	view     *status.View
	allWords wordSet
	// clusters holds only the clusters that the selector matches.
	clusters    map[string]matchedCluster
	bundleWords map[string]wordSet
}

type matchedCluster struct {
	cluster *status.Cluster
	words   wordSet
}

func newMatcher(view *status.View, f *filter) *matcher {
	m := &matcher{
		filter: f, view: view, allWords: wordSet(uint64(1)<<len(f.words) - 1),
		clusters: make(map[string]matchedCluster, len(view.Clusters)), bundleWords: make(map[string]wordSet, len(view.Bundles)),
	}
	if f.Err != nil {
		return m
	}
	for _, c := range view.Clusters {
		if f.selector.Matches(labels.Set(c.Labels)) {
			m.clusters[c.Name] = matchedCluster{cluster: c, words: m.findInLabels(c.Labels) | m.findWords(c.Name, c.AgentVersion, c.Reason, c.Message)}
		}
	}
	for _, b := range view.Bundles {
		m.bundleWords[b.Name] = m.findWords(b.Name, b.Commit, b.Reference())
	}
	return m
}

// findWords returns the words that are in any of texts, ignoring case.
func (m *matcher) findWords(texts ...string) wordSet {
	var found wordSet
	for _, text := range texts {
		if text == "" || found == m.allWords {
			continue
		}
		text = strings.ToLower(text)
		for i, word := range m.filter.words {
			if strings.Contains(text, word) {
				found |= 1 << i
			}
		}
	}
	return found
}

// findInLabels matches a word of the form KEY=VALUE only with that whole label.
func (m *matcher) findInLabels(clusterLabels map[string]string) wordSet {
	var found wordSet
	for i, word := range m.filter.words {
		for key, value := range clusterLabels {
			label := strings.ToLower(key + "=" + value)
			if label == word || (!strings.Contains(word, "=") && strings.Contains(label, word)) {
				found |= 1 << i
			}
		}
	}
	return found
}

func (m *matcher) findInPlacement(p *status.Placement) wordSet {
	found := m.findWords(p.Partition, p.Reason, p.Message, p.Desired, p.Applied)
	if old := p.StaleError; old != nil {
		found |= m.findWords(old.Digest, old.Reason, old.Message)
	}
	for _, member := range p.Members {
		found |= m.findWords(member.Bundle) | m.findInPlacement(member)
	}
	return found
}

func (m *matcher) matchesState(state rollout.State, isPaused bool) bool {
	f := m.filter
	isReady := state == rollout.Ready || state == rollout.Pinned || state == rollout.Orphaned
	return len(f.States) == 0 || f.HasState(state) || (f.HasState(stateNotReady) && !isReady) || (f.HasState(statePaused) && isPaused)
}

// matchesPlacementState also matches Failed with a revision that has failed there and was then rolled back.
func (m *matcher) matchesPlacementState(p *status.Placement, isPaused bool) bool {
	return m.matchesState(p.State, isPaused) || (m.filter.HasState(rollout.Failed) && p.HasFailedRevision()) || (m.filter.HasState(rollout.Pinned) && p.Pinned)
}

func (m *matcher) matchesPlacement(p *status.Placement) bool {
	matched, isSelected := m.clusters[p.Cluster]
	if !isSelected || !m.matchesPlacementState(p, matched.cluster.Paused) {
		return false
	}
	found := matched.words | m.bundleWords[p.Bundle]
	return found == m.allWords || found|m.findInPlacement(p) == m.allWords
}

func (m *matcher) matchesRelease(p *status.Placement) bool {
	return m.filter.Err == nil && m.matchesPlacementState(p, false) && m.findWords(p.Bundle)|m.findInPlacement(p) == m.allWords
}

// matchesCluster matches c by its own state, or by one of its placements.
func (m *matcher) matchesCluster(c *status.Cluster) bool {
	matched, isSelected := m.clusters[c.Name]
	hasAllWords := matched.words == m.allWords
	if !isSelected || (hasAllWords && m.matchesState(c.State, c.Paused)) {
		return isSelected
	}
	return slices.ContainsFunc(c.Placements, func(p *status.Placement) bool {
		// One ready bundle does not make a cluster ready, unless the search names that bundle.
		return (p.State != rollout.Ready || !hasAllWords) && m.matchesPlacement(p)
	})
}

// matchesBundle matches b by its own state and history, or by one of its placements.
func (m *matcher) matchesBundle(b *status.Bundle) bool {
	if m.filter.Err != nil {
		return false
	}
	isSelected := m.filter.Selector == "" || slices.ContainsFunc(b.Placements, m.isOnSelectedCluster)
	if isSelected && m.matchesState(getBundleState(b), b.Paused) && m.findInBundle(b) == m.allWords {
		return true
	}
	return slices.ContainsFunc(b.Placements, m.matchesPlacement)
}

// matchesStoredBundle matches b, which has no placements and may be of another environment.
func (m *matcher) matchesStoredBundle(b *status.Bundle) bool {
	return m.filter.Err == nil && m.filter.Selector == "" && m.matchesState(getBundleState(b), b.Paused) &&
		m.findWords(b.Name, b.Commit, b.Reference(), b.Reason) == m.allWords
}

func (m *matcher) isOnSelectedCluster(p *status.Placement) bool {
	_, isSelected := m.clusters[p.Cluster]
	return isSelected
}

func (m *matcher) findInBundle(b *status.Bundle) wordSet {
	found := m.bundleWords[b.Name] | m.findWords(b.Reason, b.Message)
	if found == m.allWords {
		return found
	}
	for _, event := range b.ListEvents() {
		found |= m.findWords(event.Digest, event.Commit, event.User, event.Action, event.Outcome)
	}
	return found
}

// filterPlacements returns the placements for which matches is true, with the most severe state first.
func filterPlacements(placements []*status.Placement, matches func(*status.Placement) bool) []*status.Placement {
	selected := slices.DeleteFunc(slices.Clone(placements), func(p *status.Placement) bool { return !matches(p) })
	slices.SortStableFunc(selected, compareSeverity)
	return selected
}

// compareSeverity sorts a revision that has failed with the failures, and Offline before Ready.
func compareSeverity(a, b *status.Placement) int {
	getState := func(p *status.Placement) rollout.State {
		if p.HasFailedRevision() && p.State == rollout.Waiting {
			return rollout.Failed
		}
		return p.State
	}
	return compareStates(getState(a), getState(b))
}

// severityOrder lists the states from the one that most needs attention.
var severityOrder = []rollout.State{
	status.Unknown, rollout.Failed, rollout.Drifted, rollout.Progressing, rollout.Waiting, statePaused,
	rollout.Offline, rollout.Orphaned, rollout.Pinned, rollout.Ready,
}

func compareStates(a, b rollout.State) int {
	return slices.Index(severityOrder, a) - slices.Index(severityOrder, b)
}
