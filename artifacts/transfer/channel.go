package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/channel"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/parallel"
)

// KindChannel is a channel's index. Its intents, and what they name, are items of KindBundle.
const KindChannel Kind = "channel"

// IsIntent reports whether the item is a deployment intent.
func (i *Item) IsIntent() bool { return i.Artifact != nil && i.Artifact.Kind() == format.KindIntent }

// getChannel returns the index of an item of KindChannel, and nil for any other item.
func (i *Item) getChannel() *format.Channel {
	if i.Kind != KindChannel {
		return nil
	}
	return i.Artifact.(*format.Channel)
}

func (i *Item) getChannelReference() channel.Reference {
	return channel.Reference{Repository: i.Repository, Name: i.Tag}
}

// loadChannel sets the content of an item of KindChannel to indexData, without the manifests that it lists.
func (i *Item) loadChannel(indexData []byte) error {
	index, err := format.ParseChannel(i.Tag, indexData)
	if err != nil {
		return err
	}
	i.Artifact = index
	i.Name = i.Tag
	i.Root = format.DescribeRoot(indexData)
	i.contentGraph = graph{manifests: []node{{descriptor: i.Root, data: indexData}}}
	return nil
}

// resolveChannels returns the items of s.Channels and of all that they name, except for those of s.Bundles.
func (s Selection) resolveChannels(ctx context.Context, client *registry.Client) ([]*Item, error) {
	var items []*Item
	for _, ref := range s.Channels {
		resolved, err := resolveChannel(ctx, client, ref)
		if err != nil {
			return nil, err
		}
		items = append(items, resolved...)
	}
	seen := map[string]bool{}
	for _, ref := range s.Bundles {
		seen[ref.String()] = true
	}
	return slices.DeleteFunc(items, func(item *Item) bool {
		isRepeated := seen[item.String()]
		seen[item.String()] = true
		return isRepeated
	}), nil
}

// resolveChannel returns the items that the entries of ref name, followed by the channel's own. That has only the
// entries that are complete, and the errors of the others.
func resolveChannel(ctx context.Context, client *registry.Client, ref channel.Reference) ([]*Item, error) {
	opened, err := channel.Open(client, ref)
	if err != nil {
		return nil, err
	}
	contents, err := opened.Read(ctx)
	if err != nil {
		return nil, err
	}
	itemsByEntry, err := parallel.Map(ctx, concurrency, contents.Entries, func(ctx context.Context, entry *channel.Entry) ([]*Item, error) {
		if entry.Err != nil {
			return nil, nil //nolint:nilerr // The error stays in the entry.
		}
		items, err := resolveEntry(ctx, client, entry.ListReferences(ref.Repository))
		if channel.IsEntryError(err) {
			entry.Err = err
			return nil, nil
		}
		return items, err
	})
	if err != nil {
		return nil, err
	}
	var complete []format.ChannelEntry
	for _, entry := range contents.Entries {
		if entry.Err == nil {
			complete = append(complete, entry.Listed)
		}
	}
	index, err := format.PackChannel(ref.Name, complete)
	if err != nil {
		return nil, err
	}
	item := &Item{Kind: KindChannel, Repository: ref.Repository, Tag: ref.Name, entryErrors: contents.ListErrors()}
	return append(slices.Concat(itemsByEntry...), item), item.loadChannel(index.Bytes(index.Manifest.Digest))
}

// resolveEntry returns the items of refs, which are an intent and the bundles or applications that it names.
func resolveEntry(ctx context.Context, client *registry.Client, refs []registry.Reference) ([]*Item, error) {
	items := make([]*Item, len(refs))
	for index, ref := range refs {
		item := &Item{Kind: KindBundle, Repository: ref.Repository}
		err := item.loadFromRegistry(ctx, client, ref.Digest.String())
		if err == nil && index > 0 && !item.isDeployable() {
			err = &format.KindError{Name: item.Name, Expected: format.KindBundle, Actual: item.Artifact.Kind()}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		items[index] = item
	}
	return items, nil
}

// isDeployable reports whether the item is a bundle or an application.
func (i *Item) isDeployable() bool {
	return i.Artifact != nil && (i.Artifact.Kind() == format.KindBundle || i.Artifact.Kind() == format.KindApplication)
}

// listDeployable returns the references of the bundles and applications among items.
func listDeployable(items []*Item) []registry.Reference {
	var refs []registry.Reference
	for _, item := range items {
		if item.isDeployable() {
			refs = append(refs, registry.Reference{Repository: item.Repository, Digest: item.Root.Digest})
		}
	}
	return refs
}

// ListSkippedEntries returns an error for each entry that a channel among items has lost to a fault of its own.
func ListSkippedEntries(items []*Item) []error {
	var errs []error
	for _, item := range items {
		errs = append(errs, item.entryErrors...)
	}
	return errs
}

// SelectEntries drops each entry of a channel that the archive does not have completely or, unless policy is nil, that
// policy does not accept. The items that only such entries name are dropped too, so one bad entry affects no other.
func (a *Archive) SelectEntries(ctx context.Context, policy *trust.Policy) {
	byReference := map[registry.Reference]*Item{}
	for _, item := range a.Items {
		if item.Kind == KindBundle {
			byReference[registry.Reference{Repository: item.Repository, Digest: item.Root.Digest}] = item
		}
	}
	// isNeeded has the items that any entry names.
	isNeeded := map[*Item]bool{}
	for _, item := range a.Items {
		index := item.getChannel()
		if index == nil {
			continue
		}
		findItem := func(d digest.Digest) *Item {
			return byReference[registry.Reference{Repository: item.Repository, Digest: d}]
		}
		named, errs := parallel.MapAll(concurrency, index.Entries, func(entry format.ChannelEntry) ([]*Item, error) {
			return checkEntry(ctx, entry, findItem, policy)
		})
		var selected []format.ChannelEntry
		for i, entry := range index.Entries {
			for _, namedItem := range named[i] {
				isNeeded[namedItem] = isNeeded[namedItem] || errs[i] == nil
			}
			if errs[i] == nil {
				selected = append(selected, entry)
			} else {
				item.entryErrors = append(item.entryErrors, channel.WrapEntryError(item.getChannelReference(), entry, errs[i]))
			}
		}
		index.Entries = selected
		item.policy = policy
	}
	a.Items = slices.DeleteFunc(a.Items, func(item *Item) bool {
		needed, isNamed := isNeeded[item]
		return isNamed && !needed
	})
}

// checkEntry returns the items that entry names, even with an error. policy may be nil.
func checkEntry(ctx context.Context, entry format.ChannelEntry, findItem func(digest.Digest) *Item, policy *trust.Policy) ([]*Item, error) {
	intent := findItem(entry.Intent)
	if intent == nil || !intent.IsIntent() {
		return nil, errors.New("the archive does not have its intent")
	}
	items := []*Item{intent}
	for _, dependency := range intent.Artifact.Dependencies() {
		item := findItem(dependency)
		if item == nil {
			return items, fmt.Errorf("the archive does not have %s", dependency)
		}
		items = append(items, item)
	}
	if policy == nil {
		return items, nil
	}
	return items, Verify(ctx, items, policy)
}

// mergeChannels merges each channel among items into the one of its name at the destination.
func (d Destination) mergeChannels(ctx context.Context, client *registry.Client, items []*Item) error {
	for _, item := range items {
		index := item.getChannel()
		if index == nil {
			continue
		}
		opened, err := channel.Open(client, channel.Reference{Repository: d.Repository, Name: item.Tag})
		if err != nil {
			return err
		}
		if err := opened.Merge(ctx, index.Entries, item.policy); err != nil {
			return err
		}
	}
	return nil
}
