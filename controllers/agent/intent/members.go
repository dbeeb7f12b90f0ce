package intent

import (
	"context"
	"slices"

	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// Expansion is the change that the Release of an application makes to those of its members.
type Expansion struct {
	Application *v1alpha1.Release
	// Writes are the members and orphans to store.
	Writes []*v1alpha1.Release
	// Adopted names the members that have so far run as single bundles, or in another application.
	Adopted []string
}

// AcceptExpansion returns a *Refusal unless the application's intent may change every Release of expansion. It then gives
// the members that intent's sequence, so that their earlier intents are stale, also after the application has pruned them.
// It does nothing for an application that has no intent, or that neither a hub nor a channel manages.
func (g *Gate) AcceptExpansion(ctx context.Context, expansion Expansion) error {
	application := expansion.Application
	intentDigest := application.Annotations[v1alpha1.IntentAnnotation]
	if intentDigest == "" || application.Labels[v1alpha1.HubManagedLabel] != "true" || len(expansion.Writes) == 0 {
		return nil
	}
	var changed, listed []string
	for _, member := range expansion.Writes {
		changed = append(changed, member.Name)
		if member.IsListedMember() {
			listed = append(listed, member.Name)
		}
	}
	verified, err := g.pullIntent(ctx, application.Spec.Repository, intentDigest, changed...)
	if err != nil {
		return err
	}
	if err := g.checkAdoptions(ctx, verified, expansion.Adopted); err != nil {
		return err
	}
	return g.store.update(ctx, listed, func(stored watermarks) (watermarks, error) {
		return stored.withApplication(verified), nil
	})
}

// checkAdoptions returns a *Refusal if one of adopted runs under a newer intent than verified, its next application's.
// A hub could otherwise downgrade it with the fallback of an application, or with one that the cluster has never had.
func (g *Gate) checkAdoptions(ctx context.Context, verified *source.VerifiedIntent, adopted []string) error {
	stored, err := g.store.load(ctx, adopted...)
	if err != nil {
		return err
	}
	for _, name := range adopted {
		if highest := g.findHighest(stored[name], verified.Environment, name); highest.Sequence > verified.Sequence {
			return newRefusal(v1alpha1.ReasonStaleIntent, "member %s runs under an intent with sequence %d, and the application's has %d; sign a new intent for the application",
				name, highest.Sequence, verified.Sequence)
		}
	}
	return nil
}

// withApplication returns the watermarks of a member after the intent of its application, verified, has changed it.
func (w watermarks) withApplication(verified *source.VerifiedIntent) watermarks {
	var updated watermarks
	for _, signer := range verified.Grant.Credentials {
		mark := watermark{Environment: verified.Environment, Signer: signer, Sequence: verified.Sequence}
		if !slices.ContainsFunc(w, func(own watermark) bool { return own.hasSameScope(mark) && own.Sequence >= mark.Sequence }) {
			updated = append(updated, mark)
		}
	}
	return w.prepend(updated)
}
