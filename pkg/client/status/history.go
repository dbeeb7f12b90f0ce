package status

import (
	"maps"
	"slices"

	"lading.dev/lading/pkg/client/audit"
	"lading.dev/lading/pkg/text"
)

// ListEvents returns the history of b, newest first.
func (b *Bundle) ListEvents() []audit.Event {
	if b.source == nil {
		return nil
	}
	return audit.ListBundleEvents(b.source)
}

// FormatDiffCommand returns the command that compares the digest of event, in the bundle name, with the one before.
func (c Connection) FormatDiffCommand(name string, event audit.Event) string {
	return c.FormatCommand("diff", name+"@"+text.ShortDigest(event.PreviousDigest), name+"@"+text.ShortDigest(event.Digest))
}

// GetEnvironmentSnapshot returns the part of an Overview that v was built from.
func (v *View) GetEnvironmentSnapshot() EnvironmentSnapshot {
	snapshot := EnvironmentSnapshot{Namespace: v.Namespace, Controller: v.Controller}
	for _, bundle := range slices.AppendSeq(slices.Clone(v.Bundles), maps.Values(v.removed)) {
		if bundle.source != nil {
			snapshot.Bundles = append(snapshot.Bundles, *bundle.source)
		}
	}
	return snapshot
}
