package channel

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// verifiedEntry is an entry with either its intent, verified for its name and this environment, or a refusal.
type verifiedEntry struct {
	listed  format.ChannelEntry
	intent  *format.Intent
	refusal *intent.Refusal
}

// selection is the intent to apply for one name, and the refusal to report. It can have either, both or neither.
type selection struct {
	intent       *format.Intent
	intentDigest string

	refusal       *intent.Refusal
	refusedIntent string
}

func (s *selection) refuse(intentDigest string, refusal *intent.Refusal) {
	s.refusal = refusal
	s.refusedIntent = intentDigest
}

func (s *selection) isWaiting() bool { return s.refusal != nil && s.refusal.IsWaiting }

// selectIntent selects the verified intent with the highest sequence, whatever the index claims, so that a forged entry
// blocks nothing. No earlier intent stands in if that one does not target the cluster. It reports the first entry that
// does not verify and claims to be newer.
func selectIntent(entries []verifiedEntry) selection {
	var s selection
	for _, entry := range entries {
		if entry.intent != nil && (s.intent == nil || entry.intent.Sequence > s.intent.Sequence) {
			s.intent = entry.intent
			s.intentDigest = entry.listed.Intent.String()
		}
	}
	for _, entry := range entries {
		if entry.refusal != nil && (s.intent == nil || entry.listed.Sequence >= s.intent.Sequence) {
			s.refuse(entry.listed.Intent.String(), entry.refusal)
			break
		}
	}
	return s
}

func isManaged(release *v1alpha1.Release) bool {
	return release.Labels[v1alpha1.HubManagedLabel] == "true"
}

// isSameRelease reports whether a and b, either of which may be nil, lead to the same decision.
func isSameRelease(a, b *v1alpha1.Release) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.UID == b.UID && a.Generation == b.Generation && isManaged(a) == isManaged(b)
}

// buildRelease returns the Release to store for revision, or nil if current, which may be nil, must stay as it is.
// The error is an *intent.Refusal.
func buildRelease(name, repository string, revision *intent.Revision, current *v1alpha1.Release) (*v1alpha1.Release, error) {
	desired := &v1alpha1.Release{Name: name}
	if current != nil {
		desired = current.DeepCopy()
	}
	membership := desired.Spec.Application
	switch {
	case revision.Remove && (current == nil || !isManaged(current) || current.IsListedMember()):
		return nil, nil
	case membership != nil && (revision.Sequence <= desired.Spec.Sequence || (revision.Remove && revision.Sequence <= membership.Sequence)):
		// The entry is from before the bundle moved into an application, or the removal from before it left.
		return nil, nil
	case desired.IsListedMember():
		return nil, &intent.Refusal{Reason: v1alpha1.ReasonApplicationMember, Message: v1alpha1.DescribeMembership(name, membership.Name)}
	case current != nil && !isManaged(current):
		return nil, &intent.Refusal{Reason: v1alpha1.ReasonLocalRelease, Message: fmt.Sprintf(
			"Release %s was created on the cluster, not by the channel; label it %s=true to let the channel manage it", name, v1alpha1.HubManagedLabel)}
	}
	revision.ApplyTo(desired)
	metav1.SetMetaDataLabel(&desired.ObjectMeta, v1alpha1.HubManagedLabel, "true")
	desired.Spec.Sequence = revision.Sequence
	desired.Spec.Application = nil
	if !revision.Remove {
		desired.Spec.Repository = repository
	}
	if equality.Semantic.DeepEqual(desired, current) {
		return nil, nil
	}
	return desired, nil
}
