package transfer

import (
	"context"
	"fmt"
	"slices"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/parallel"
)

// loadBundles returns the items of s.Bundles, followed by the digest, fallback and pins of each intent among them.
// It then sets s.Bundles to those that can have images, which excludes the intents.
func (s *Selection) loadBundles(ctx context.Context, client *registry.Client) ([]*Item, error) {
	loadItem := func(ctx context.Context, ref registry.Reference) (*Item, error) {
		item := &Item{Kind: KindBundle, Repository: ref.Repository}
		if err := item.loadFromRegistry(ctx, client, ref.Digest.String()); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		return item, nil
	}
	selected, err := parallel.Map(ctx, concurrency, s.Bundles, loadItem)
	if err != nil {
		return nil, err
	}
	intended, err := parallel.Map(ctx, concurrency, listIntendedBundles(selected), loadItem)
	if err != nil {
		return nil, fmt.Errorf("named by an intent: %w", err)
	}
	items := slices.Concat(selected, intended)
	s.Bundles = nil
	for _, item := range items {
		if item.Artifact.Kind() != format.KindIntent {
			s.Bundles = append(s.Bundles, registry.Reference{Repository: item.Repository, Digest: item.Root.Digest})
		}
	}
	return items, nil
}

// listIntendedBundles returns the digest, fallback and pins of each intent among items, except those that items have.
func listIntendedBundles(items []*Item) []registry.Reference {
	var refs []registry.Reference
	for _, item := range items {
		if item.Artifact.Kind() != format.KindIntent {
			continue
		}
		for _, dependency := range item.Artifact.Dependencies() {
			ref := registry.Reference{Repository: item.Repository, Digest: dependency}
			isSelected := slices.ContainsFunc(items, func(other *Item) bool { return other.Root.Digest == dependency })
			if !isSelected && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}
