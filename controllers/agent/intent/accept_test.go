package intent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/target"
)

var oldDigest, newDigest, pinnedDigest = digest.FromString("old"), digest.FromString("new"), digest.FromString("pinned")

func newLabelTargets(key, value string) json.RawMessage {
	return fmt.Appendf(nil, `[{"clusterSelector":{"matchLabels":{%q:%q}}}]`, key, value)
}

func newHubFacts(labels map[string]string) *v1alpha1.Facts {
	return &v1alpha1.Facts{Name: "edge", Namespace: "production", Labels: labels}
}

// newAcceptance returns an accepted upgrade of the cluster edge, whose agent has env=prod and whose hub gives it tier=store.
func newAcceptance() *acceptance {
	facts := newHubFacts(map[string]string{"tier": "store"})
	current := &v1alpha1.Release{Spec: v1alpha1.ReleaseSpec{Digest: oldDigest.String(), Redeploy: 7, Facts: facts}}
	return &acceptance{
		request: Request{Name: "web", Intent: "second", Entry: &v1alpha1.Entry{Digest: newDigest.String(), Sequence: 20}, Facts: facts, Current: current},
		intent: &format.Intent{
			Environment: "production", Name: "web", Sequence: 20, Digest: newDigest, Fallback: oldDigest, Targets: newLabelTargets("tier", "store"),
		},
		environment: "production",
		agentFacts:  &v1alpha1.AgentFacts{Name: "edge", Labels: map[string]string{"env": "prod"}},
		highest:     watermark{Sequence: 10, Intent: "first"},
	}
}

func TestAcceptance_DecideRevision(t *testing.T) {
	type change = func(*acceptance)
	removeEntry := func(a *acceptance) { a.request.Entry.Remove = true }
	noEntry := func(a *acceptance) { a.request.Entry = nil }
	signRemoval := func(a *acceptance) {
		a.intent = &format.Intent{Environment: "production", Name: "web", Sequence: 20, Remove: true}
	}
	removeUntargeted := func(a *acceptance) { a.intent.RemoveUntargeted = true }
	removeFrom := func(a *acceptance) { a.intent.RemoveFrom = []string{"edge"} }
	pin := func(a *acceptance) { a.intent.Pins = map[string]digest.Digest{"edge": pinnedDigest} }
	assign := func(d digest.Digest) change { return func(a *acceptance) { a.request.Entry.Digest = d.String() } }
	retarget := func(targets json.RawMessage) change { return func(a *acceptance) { a.intent.Targets = targets } }
	relabel := func(key, value string) change {
		return func(a *acceptance) { a.request.Facts = newHubFacts(map[string]string{key: value}) }
	}
	install := func(d digest.Digest, redeploy int64) string { return fmt.Sprint(d, " ", redeploy) }
	for name, c := range map[string]struct {
		changes  []change
		expected string
	}{
		"digest":                    {nil, install(newDigest, 7)},
		"digest with no entry":      {[]change{noEntry}, install(newDigest, 7)},
		"fallback":                  {[]change{assign(oldDigest)}, install(oldDigest, 7)},
		"other digest":              {[]change{assign(pinnedDigest)}, v1alpha1.ReasonDigestNotIntended},
		"empty digest":              {[]change{assign(""), func(a *acceptance) { a.intent.Fallback = "" }}, v1alpha1.ReasonDigestNotIntended},
		"pin":                       {[]change{pin, assign(pinnedDigest), func(a *acceptance) { a.intent.Redeploy = 9 }}, install(pinnedDigest, 7)},
		"pin with no entry":         {[]change{pin, noEntry}, install(pinnedDigest, 7)},
		"digest while pinned":       {[]change{pin}, v1alpha1.ReasonDigestNotIntended},
		"fallback while pinned":     {[]change{pin, assign(oldDigest)}, v1alpha1.ReasonDigestNotIntended},
		"another cluster's pin":     {[]change{pin, assign(pinnedDigest), func(a *acceptance) { a.agentFacts.Name = "other" }}, v1alpha1.ReasonDigestNotIntended},
		"hub's redeploy":            {[]change{func(a *acceptance) { a.request.Entry.Redeploy = 9 }}, install(newDigest, 7)},
		"signed redeploy":           {[]change{func(a *acceptance) { a.intent.Redeploy = 9 }}, install(newDigest, 9)},
		"other name":                {[]change{func(a *acceptance) { a.intent.Name = "db" }}, v1alpha1.ReasonIntentInvalid},
		"unknown criterion":         {[]change{retarget([]byte(`[{"clusterSelector":{},"region":"north"}]`))}, v1alpha1.ReasonIntentInvalid},
		"other environment":         {[]change{func(a *acceptance) { a.intent.Environment = "dev" }}, v1alpha1.ReasonWrongEnvironment},
		"other environment's facts": {[]change{func(a *acceptance) { a.request.Facts = &v1alpha1.Facts{Namespace: "dev"} }}, v1alpha1.ReasonWrongEnvironment},
		"equal sequence":            {[]change{func(a *acceptance) { a.highest.Sequence = 20 }}, v1alpha1.ReasonStaleIntent},
		"same intent":               {[]change{func(a *acceptance) { a.highest = watermark{Sequence: 20, Intent: "second"} }}, install(newDigest, 7)},
		"after a rollback":          {[]change{func(a *acceptance) { a.highest = watermark{Sequence: 20, Intent: "second", RolledBack: true} }}, v1alpha1.ReasonFallbackUsed},
		"new intent after rollback": {[]change{func(a *acceptance) { a.highest.RolledBack = true }}, install(newDigest, 7)},
		"huge sequence":             {[]change{func(a *acceptance) { a.request.Entry.Sequence = 1 << 50 }}, v1alpha1.ReasonSequenceNotIntended},
		"no targets":                {[]change{retarget(nil)}, v1alpha1.ReasonNotTargeted},
		"agent's label":             {[]change{retarget(newLabelTargets("env", "dev")), relabel("env", "dev")}, v1alpha1.ReasonNotTargeted},
		"display name":              {[]change{retarget([]byte(`[{"clusterName":"lab"}]`)), relabel(target.DisplayNameLabel, "lab")}, v1alpha1.ReasonNotTargeted},
		"removal":                   {[]change{signRemoval, removeEntry}, "remove"},
		"removal with no entry":     {[]change{signRemoval, noEntry}, "remove"},
		"removal for others":        {[]change{signRemoval, retarget(newLabelTargets("env", "dev")), removeEntry}, v1alpha1.ReasonRemovalNotIntended},
		"install under a removal":   {[]change{signRemoval}, v1alpha1.ReasonDigestNotIntended},
		"unsigned removal":          {[]change{removeEntry}, v1alpha1.ReasonRemovalNotIntended},
		"dropped target":            {[]change{retarget(newLabelTargets("tier", "lab")), removeEntry}, v1alpha1.ReasonRemovalNotIntended},
		"removeUntargeted":          {[]change{retarget(newLabelTargets("tier", "lab")), removeUntargeted, removeEntry}, "remove"},
		"removeUntargeted by label": {[]change{relabel("tier", "lab"), removeUntargeted, removeEntry}, v1alpha1.ReasonRemovalNotIntended},
		"removeUntargeted, deleted": {[]change{relabel("tier", "lab"), removeUntargeted, removeEntry, func(a *acceptance) { a.request.Current = nil }}, v1alpha1.ReasonRemovalNotIntended},
		"removeFrom":                {[]change{removeFrom, removeEntry}, "remove"},
		"install under removeFrom":  {[]change{removeFrom}, v1alpha1.ReasonNotTargeted},
	} {
		a := newAcceptance()
		for _, apply := range c.changes {
			apply(a)
		}
		var actual string
		switch revision, refusal := a.decideRevision(); {
		case refusal != nil:
			actual = refusal.Reason
		case revision.Remove:
			actual = "remove"
		default:
			actual = install(digest.Digest(revision.Digest), revision.Redeploy)
		}
		if actual != c.expected {
			t.Errorf("%s: expected %s, actual %s", name, c.expected, actual)
		}
	}
}

func TestWatermarks_DroppingAKeyKeepsTheOtherSigners(t *testing.T) {
	honest, stolen := trust.Credential{Key: "01"}, trust.Credential{Key: "02"}
	marks := watermarks{}.withRevision("production", []trust.Credential{honest}, &Revision{Intent: "honest", Sequence: 10})
	marks = marks.withRevision("production", []trust.Credential{stolen}, &Revision{Intent: "forged", Sequence: 1 << 50})
	marks = marks.withRevision("dev", []trust.Credential{honest}, &Revision{Intent: "moved", Sequence: 5})
	for expected, isTrusted := range map[string]func(trust.Credential) bool{
		"forged": func(trust.Credential) bool { return true },
		"honest": func(c trust.Credential) bool { return c == honest },
		"":       func(trust.Credential) bool { return false },
	} {
		if actual := marks.findHighest("production", isTrusted).Intent; actual != expected {
			t.Errorf("expected the highest intent %q, actual %q", expected, actual)
		}
	}
}

// signedIntent is a random intent, and what its signer means for the cluster edge.
type signedIntent struct {
	*format.Intent
	signer trust.Credential
	// allowed are the digests that the cluster may run.
	allowed     []digest.Digest
	isRemovable bool
}

func pickRandom[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func newRandomIntent(random *rand.Rand, sequence int64) signedIntent {
	digests := []digest.Digest{oldDigest, newDigest, pinnedDigest}
	random.Shuffle(len(digests), func(i, j int) { digests[i], digests[j] = digests[j], digests[i] })
	s := signedIntent{
		Intent: &format.Intent{Environment: pickRandom(random, "production", "production", "production", "dev"), Name: "web", Sequence: sequence},
		signer: trust.Credential{Key: pickRandom(random, "01", "02")},
	}
	if random.IntN(6) == 0 {
		s.Remove = true
		s.isRemovable = true
		return s
	}
	s.Digest = digests[0]
	s.Fallback = pickRandom(random, digests[1], "")
	s.RemoveUntargeted = random.IntN(2) == 0
	s.allowed = slices.DeleteFunc([]digest.Digest{s.Digest, s.Fallback}, func(d digest.Digest) bool { return d == "" })
	pinnedCluster := pickRandom(random, "edge", "other", "other")
	s.Pins = map[string]digest.Digest{pinnedCluster: digests[2]}
	if pinnedCluster == "edge" {
		s.allowed = digests[2:]
	}
	// The agent has env=prod. Only the hub says whether the cluster has tier=store.
	s.Targets = pickRandom(random, newLabelTargets("env", "prod"), newLabelTargets("tier", "store"), newLabelTargets("env", "dev"))
	if slices.Equal(s.Targets, newLabelTargets("env", "dev")) {
		s.allowed = nil
		s.isRemovable = s.RemoveUntargeted
	}
	return s
}

// A hub presents every signed intent in any order, with any entry and any facts.
func TestAcceptance_HoldsAgainstARandomHub(t *testing.T) {
	acceptedCount, removalCount, rollbackCount := 0, 0, 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var signed []signedIntent
		var marks watermarks
		var current *v1alpha1.Release
		var last signedIntent
		// failed is the intent from whose digest the cluster has rolled back.
		var failed *format.Intent
		present := func(s signedIntent, entry *v1alpha1.Entry, facts *v1alpha1.Facts) (*Revision, *Refusal) {
			a := newAcceptance()
			a.intent = s.Intent
			a.request = Request{Name: "web", Intent: fmt.Sprint(s.Sequence), Entry: entry, Facts: facts, Current: current}
			a.highest = marks.findHighest("production", func(trust.Credential) bool { return true })
			return a.decideRevision()
		}
		for step := range int64(60) {
			if step%5 == 0 {
				signed = append(signed, newRandomIntent(random, step+1))
			}
			s := pickRandom(random, signed[len(signed)-1], pickRandom(random, signed...))
			entry := &v1alpha1.Entry{
				Digest: pickRandom(random, oldDigest, newDigest, pinnedDigest).String(), Remove: random.IntN(4) == 0,
				Sequence: pickRandom(random, 0, step, 1<<39, 1<<52), Redeploy: step,
			}
			facts := newHubFacts(map[string]string{"env": pickRandom(random, "prod", "dev"), "tier": pickRandom(random, "store", "store", "lab")})
			facts.Name = pickRandom(random, "edge", "other")
			revision, refusal := present(s, entry, facts)
			if refusal != nil {
				continue
			}
			// A signer who narrows the targets to a label of the hub lets the hub say that the cluster lacks it.
			isNarrowed := s.RemoveUntargeted && slices.Equal(s.Targets, newLabelTargets("tier", "store")) && current != nil && current.Spec.Facts.Labels["tier"] != "store"
			switch {
			case s.Environment != "production" || (last.Intent != nil && s.Sequence < last.Sequence):
				t.Fatalf("seed %d: accepted %+v after %+v", seed, s.Intent, last.Intent)
			case revision.Remove != entry.Remove || (revision.Remove && !s.isRemovable && !isNarrowed):
				t.Fatalf("seed %d: removal is %t under %+v", seed, revision.Remove, s.Intent)
			case !revision.Remove && (!slices.Contains(s.allowed, digest.Digest(revision.Digest)) || revision.Redeploy != 0):
				t.Fatalf("seed %d: accepted %+v under %+v", seed, revision, s.Intent)
			case !revision.Remove && failed == s.Intent && revision.Digest == s.Digest.String():
				t.Fatalf("seed %d: accepted the failed digest of %+v again", seed, s.Intent)
			}
			if current != nil && current.Spec.Digest == s.Digest.String() && !revision.Remove && revision.Digest == s.Fallback.String() {
				failed = s.Intent
				rollbackCount++
			}
			current = cmp.Or(current, &v1alpha1.Release{Spec: v1alpha1.ReleaseSpec{Facts: facts}})
			revision.ApplyTo(current)
			if revision.Remove {
				removalCount++
			} else {
				current.Spec.Facts = facts
			}
			marks = marks.withRevision("production", []trust.Credential{s.signer}, revision)
			last = s
			acceptedCount++
			if _, refusal := present(s, entry, facts); refusal != nil {
				t.Fatalf("seed %d: expected a repeated request to be accepted, actual %v", seed, refusal)
			}
		}
		// Whatever the hub has done, the next intent is accepted.
		next := signedIntent{Intent: &format.Intent{Environment: "production", Name: "web", Sequence: 100, Digest: newDigest, Targets: newLabelTargets("env", "prod")}}
		if _, refusal := present(next, &v1alpha1.Entry{Digest: newDigest.String(), Sequence: 100}, newHubFacts(nil)); refusal != nil {
			t.Fatalf("seed %d: expected the next intent to be accepted, actual %v", seed, refusal)
		}
	}
	if acceptedCount < 1000 || removalCount < 50 || rollbackCount < 20 {
		t.Errorf("the scenarios had only %d accepted requests, %d removals and %d rollbacks", acceptedCount, removalCount, rollbackCount)
	}
}
