package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

// States that only the dashboard has.
const (
	// stateNotReady selects every state but Ready, Pinned and Orphaned.
	stateNotReady rollout.State = "NotReady"
	// statePaused is shown in place of a healthy or waiting state.
	statePaused rollout.State = "Paused"
)

// maxSearchWords is the number of bits in a wordSet.
const maxSearchWords = 32

// filter is the query of a page's URL.
type filter struct {
	// Search has space-separated words, all of which must match.
	Search string
	// Selector is a Kubernetes label selector for clusters.
	Selector string
	// States are alternatives.
	States []rollout.State
	// Cause is the ID of a rollout.Problem.
	Cause string
	// Group is label:KEY, partition:BUNDLE or empty.
	Group string
	// Err is set if the query is invalid. The filter then matches nothing.
	Err error

	sortKey      string
	isDescending bool
	pageNumber   int
	words        []string
	selector     labels.Selector
	path         string
	query        url.Values
}

// listFilterStates returns the values of the state parameter.
func listFilterStates() []rollout.State {
	return slices.Concat([]rollout.State{stateNotReady}, rollout.ListStates(), []rollout.State{statePaused, status.Unknown})
}

func parseFilter(address *url.URL) *filter {
	query := address.Query()
	f := &filter{Search: query.Get("q"), Selector: query.Get("selector"), Cause: query.Get("cause"), Group: query.Get("group"), query: query}
	f.path = address.EscapedPath()
	f.words = strings.Fields(strings.ToLower(f.Search))
	f.sortKey, f.isDescending = strings.CutPrefix(cmp.Or(query.Get("sort"), sortByState), "-")
	f.Err = cmp.Or(f.parseStates(), f.parseSelector(), f.parsePage(), f.checkLimits())
	return f
}

func (f *filter) parseStates() error {
	known := listFilterStates()
	for name := range strings.FieldsFuncSeq(strings.Join(f.query["state"], ","), func(r rune) bool { return r == ',' }) {
		index := slices.IndexFunc(known, func(state rollout.State) bool { return strings.EqualFold(string(state), strings.TrimSpace(name)) })
		if index < 0 {
			return fmt.Errorf("%q is not a state; use %v", name, known)
		}
		f.States = append(f.States, known[index])
	}
	return nil
}

func (f *filter) parseSelector() (err error) {
	f.selector, err = labels.Parse(f.Selector)
	if err != nil {
		return fmt.Errorf("%q is not a label selector, such as region=eu or ring in (canary, early): %w", f.Selector, err)
	}
	return nil
}

func (f *filter) parsePage() (err error) {
	f.pageNumber, err = strconv.Atoi(cmp.Or(f.query.Get("page"), "1"))
	if err != nil || f.pageNumber < 1 {
		return fmt.Errorf("%q is not a page; use a number from 1", f.query.Get("page"))
	}
	return nil
}

func (f *filter) checkLimits() error {
	switch {
	case len(f.words) > maxSearchWords:
		return fmt.Errorf("the search has %d words, and the limit is %d", len(f.words), maxSearchWords)
	case rowComparators[f.sortKey] == nil:
		return fmt.Errorf("%q is not a column; use %v", f.sortKey, slices.Sorted(maps.Keys(rowComparators)))
	}
	return nil
}

// IsActive reports whether the filter hides anything.
func (f *filter) IsActive() bool {
	return len(f.words) > 0 || len(f.States) > 0 || f.Selector != "" || f.Cause != "" || f.Err != nil
}

// HasState reports whether the query names state.
func (f *filter) HasState(state rollout.State) bool { return slices.Contains(f.States, state) }

// Path returns the page's URL with no query.
func (f *filter) Path() string { return f.path }

// FormatURL returns the URL of the first page with the parameter key set to value, or without it if value is empty.
func (f *filter) FormatURL(key, value string) string {
	query := maps.Clone(f.query)
	query.Del("page")
	query.Del(key)
	if value != "" {
		query.Set(key, value)
	}
	return f.path + "?" + query.Encode()
}
