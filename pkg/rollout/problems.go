package rollout

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"lading.dev/lading/pkg/api/v1alpha1"
)

// Problem is a group of online clusters that fail, drift or have a diagnosis with the same cause on the desired revision.
type Problem struct {
	// ID identifies the cause, whichever clusters have it.
	ID     string `json:"-"`
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Message is the first cluster's message.
	Message  string   `json:"message,omitempty"`
	Clusters []string `json:"clusters"`
	// OmittedClusters is the number of clusters in the group that Clusters does not list.
	OmittedClusters int `json:"omittedClusters,omitempty"`
}

// groupPrefixLength is how many bytes of two normalized messages must be equal for them to have the same cause.
const groupPrefixLength = 160

// GroupProblems groups the failed, drifted and diagnosed placements by cause. Failures come first, and then larger groups.
func GroupProblems(placements []*Placement) []Problem {
	type cause struct {
		state           State
		reason, message string
	}
	var problems []Problem
	indexByCause := map[cause]int{}
	for _, placement := range placements {
		if placement.State != Failed && placement.State != Drifted && !placement.isDiagnosed() {
			continue
		}
		key := cause{placement.State, placement.Reason, normalizeMessage(placement.Message, placement.Cluster.Name)}
		index, found := indexByCause[key]
		if !found {
			index = len(problems)
			indexByCause[key] = index
			id := fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, key)))
			problems = append(problems, Problem{ID: id, State: placement.State, Reason: placement.Reason, Message: placement.Message})
		}
		problems[index].Clusters = append(problems[index].Clusters, placement.Cluster.Name)
	}
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(CompareStates(a.State, b.State), len(b.Clusters)-len(a.Clusters))
	})
	return problems
}

// isDiagnosed reports whether the cluster has not failed yet, and has found a cause for not being healthy.
func (p *Placement) isDiagnosed() bool {
	return p.State == Progressing && v1alpha1.HasDiagnosis(p.Message)
}

var (
	// generatedSuffixPattern matches the name of a hook that ends in five random characters, which may all be letters.
	generatedSuffixPattern = regexp.MustCompile(`\b((?:Pod|Job) \S+)-[a-z0-9]{5}\b`)
	exitCodePattern        = regexp.MustCompile(`exit code \d+`)
)

// normalizeMessage drops what usually differs between clusters: the details of a diagnosis, a generated suffix,
// clusterName, and any word with a digit except an exit code.
func normalizeMessage(message, clusterName string) string {
	message, _ = v1alpha1.SplitMessage(message)
	message = generatedSuffixPattern.ReplaceAllString(message, "$1")
	isSeparator := func(r rune) bool { return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	var normalized strings.Builder
	for word := range strings.FieldsFuncSeq(message, isSeparator) {
		if word != clusterName && !strings.ContainsFunc(word, unicode.IsDigit) {
			normalized.WriteString(word)
		}
		if normalized.Len() >= groupPrefixLength {
			break
		}
	}
	return normalized.String() + exitCodePattern.FindString(message)
}
