package channel

import (
	"errors"
	"testing"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/pkg/api/v1alpha1"
)

func TestSelectIntent_TakesTheHighestVerifiedSequence(t *testing.T) {
	newVerified := func(name string, claimed, actual int64) verifiedEntry {
		return verifiedEntry{listed: format.ChannelEntry{Intent: digest.Digest(name), Sequence: claimed}, intent: &format.Intent{Sequence: actual}}
	}
	newRefused := func(name string, claimed int64) verifiedEntry {
		return verifiedEntry{listed: format.ChannelEntry{Intent: digest.Digest(name), Sequence: claimed}, refusal: &intent.Refusal{}}
	}
	for name, test := range map[string]struct {
		entries                           []verifiedEntry
		expectedSelected, expectedRefused string
	}{
		"a forged entry alone":          {[]verifiedEntry{newRefused("forged", 1)}, "", "forged"},
		"a forged entry above":          {[]verifiedEntry{newRefused("forged", 1<<52), newVerified("real", 5, 5)}, "real", "forged"},
		"an old entry of a retired key": {[]verifiedEntry{newVerified("real", 5, 5), newRefused("retired", 4)}, "real", ""},
		"an old intent listed as newer": {[]verifiedEntry{newVerified("old", 9, 4), newVerified("new", 5, 5)}, "new", ""},
	} {
		if actual := selectIntent(test.entries); actual.intentDigest != test.expectedSelected || actual.refusedIntent != test.expectedRefused {
			t.Errorf("%s: actual %+v, expected to select %q and refuse %q", name, actual, test.expectedSelected, test.expectedRefused)
		}
	}
}

func TestBuildRelease_ChangesOnlyWhatTheChannelManages(t *testing.T) {
	newRelease := func(isManaged bool, membership *v1alpha1.Membership) *v1alpha1.Release {
		release := &v1alpha1.Release{Name: "web", Spec: v1alpha1.ReleaseSpec{Digest: "old", Sequence: 5, Application: membership}}
		if isManaged {
			release.Labels = map[string]string{v1alpha1.HubManagedLabel: "true"}
		}
		return release
	}
	listed, orphan := &v1alpha1.Membership{Sequence: 5}, &v1alpha1.Membership{Sequence: 8, Orphan: true}
	const written, unchanged = "written", "unchanged"
	for name, test := range map[string]struct {
		current  *v1alpha1.Release
		sequence int64
		remove   bool
		expected string
	}{
		"install":                        {nil, 6, false, written},
		"removal of nothing":             {nil, 6, true, unchanged},
		"removal":                        {newRelease(true, nil), 6, true, written},
		"local":                          {newRelease(false, nil), 6, false, v1alpha1.ReasonLocalRelease},
		"removal of a local one":         {newRelease(false, nil), 6, true, unchanged},
		"member, older entry":            {newRelease(true, listed), 4, false, unchanged},
		"member, newer entry":            {newRelease(true, listed), 6, false, v1alpha1.ReasonApplicationMember},
		"removal of a member":            {newRelease(true, listed), 6, true, unchanged},
		"orphan, older entry":            {newRelease(true, orphan), 4, false, unchanged},
		"orphan, entry before its drop":  {newRelease(true, orphan), 6, false, written},
		"orphan, removal before a drop":  {newRelease(true, orphan), 6, true, unchanged},
		"orphan, removal after its drop": {newRelease(true, orphan), 9, true, written},
	} {
		revision := &intent.Revision{Intent: "intent", Sequence: test.sequence, Digest: "new", Remove: test.remove}
		desired, err := buildRelease("web", "registry.example.com/shop", revision, test.current)
		actual := unchanged
		if refusal, isRefusal := errors.AsType[*intent.Refusal](err); isRefusal {
			actual = refusal.Reason
		} else if desired != nil {
			actual = written
		}
		if actual != test.expected {
			t.Errorf("%s: actual %s, expected %s", name, actual, test.expected)
		}
		if desired == nil {
			continue
		}
		if again, err := buildRelease("web", "registry.example.com/shop", revision, desired); again != nil || err != nil || desired.Spec.Application != nil {
			t.Errorf("%s: %+v is written again as %+v; error %v", name, desired, again, err)
		}
	}
}

func TestDelayRemovals_WaitsABoundedNumberOfRetries(t *testing.T) {
	for retryCount, expectedCount := range map[int]int{0: 0, maxRemovalDelayRetries - 1: 0, maxRemovalDelayRetries: 1} {
		removal := &result{release: &v1alpha1.Release{}, retryCount: retryCount}
		if actual := delayRemovals([]*result{removal}); len(actual) != expectedCount || removal.isWaiting() != (expectedCount == 0) {
			t.Errorf("after %d retries: %d removals proceed, expected %d", retryCount, len(actual), expectedCount)
		}
	}
}
