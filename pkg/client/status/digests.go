package status

import (
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

// digestIndex finds the full digest for a short one, which is all that a Report has.
type digestIndex struct {
	byShortDigest map[string]string
	assignments   map[string]*v1alpha1.Assignment
}

func newDigestIndex(snapshot *Snapshot) *digestIndex {
	index := &digestIndex{byShortDigest: map[string]string{}, assignments: snapshot.Assignments}
	for _, bundle := range snapshot.Bundles {
		index.add(bundle.Spec.Digest)
		for _, revision := range bundle.Status.History {
			index.add(revision.Digest)
		}
		for _, pin := range bundle.Spec.Pins {
			index.add(pin.Digest)
		}
	}
	for _, release := range snapshot.Releases {
		index.add(release.Spec.Digest)
		index.add(release.Status.AppliedDigest)
	}
	return index
}

func (i *digestIndex) add(digest string) { i.byShortDigest[text.ShortDigest(digest)] = digest }

// find returns the digest that starts with shortDigest, or "". The Assignment of cluster has it if that cluster is on a
// revision that has left the history.
func (i *digestIndex) find(shortDigest, cluster string) string {
	assignment := i.assignments[cluster]
	if digest := i.byShortDigest[shortDigest]; digest != "" || shortDigest == "" || assignment == nil {
		return digest
	}
	for _, entry := range assignment.Spec.Entries {
		i.add(assignment.Spec.ResolveArtifact(&entry).Digest)
	}
	return i.byShortDigest[shortDigest]
}

// expandDigests sets DesiredDigest and AppliedDigest of placements.
func (i *digestIndex) expandDigests(placements []*Placement) {
	for _, placement := range placements {
		placement.DesiredDigest = i.find(placement.Desired, placement.Cluster)
		placement.AppliedDigest = i.find(placement.Applied, placement.Cluster)
	}
}
