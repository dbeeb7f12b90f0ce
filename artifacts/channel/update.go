package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/parallel"
)

// A registry has no compare-and-swap, so one writer of the channel's tag can overwrite another's change. Each change is
// therefore first recorded in tags that are written once: format.EntryTag for an added intent, and that tag with
// format.ReplacedTagSuffix for a replaced one. A writer then rebuilds the index from those tags, until it reads an index
// that needs no change. The last writer of the index reads the tags after its write, and a change that is recorded later
// than that is followed by a read of its own. So no change is lost, and the next writer completes an interrupted one.

const maxUpdateAttempts = 30

// updateBackoff has jitter, so that concurrent writers do not collide again.
var updateBackoff = parallel.Backoff{Initial: 5 * time.Millisecond, Max: 300 * time.Millisecond, Jitter: 1}

// state is a channel with every recorded change applied.
type state struct {
	// indexDigest is that of the stored index, or empty.
	indexDigest digest.Digest
	entries     []format.ChannelEntry
	replaced    map[digest.Digest]bool
}

// selectEntries returns the entries of names.
func (s *state) selectEntries(names map[string]bool) []format.ChannelEntry {
	return slices.DeleteFunc(slices.Clone(s.entries), func(entry format.ChannelEntry) bool { return !names[entry.Name] })
}

func (c *Channel) readState(ctx context.Context) (*state, error) {
	indexDigest, index, err := c.fetchIndex(ctx)
	if err != nil {
		return nil, err
	}
	tags, err := registry.ListTags(ctx, c.repo, format.EntryTagPrefix(c.Name))
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		return nil, fmt.Errorf("list the tags: %w", err)
	}
	s := &state{indexDigest: indexDigest, replaced: map[digest.Digest]bool{}}
	var unlisted []digest.Digest
	for _, tag := range tags {
		if intent, isReplaced, ok := format.ParseEntryTag(tag); ok && isReplaced {
			s.replaced[intent] = true
		} else if ok {
			unlisted = append(unlisted, intent)
		}
	}
	s.entries = slices.DeleteFunc(index.Entries, func(entry format.ChannelEntry) bool { return s.replaced[entry.Intent] })
	isListed := map[digest.Digest]bool{}
	for _, entry := range s.entries {
		isListed[entry.Intent] = true
	}
	unlisted = slices.DeleteFunc(unlisted, func(intent digest.Digest) bool { return isListed[intent] || s.replaced[intent] })
	recorded, err := parallel.Map(ctx, concurrency, unlisted, c.loadEntry)
	for _, entry := range recorded {
		if err == nil && entry.Err == nil {
			s.entries = append(s.entries, entry.Listed)
		}
	}
	return s, err
}

// update records that added are in the channel and that replaced are not, and writes the index.
func (c *Channel) update(ctx context.Context, added, replaced []*Entry) error {
	// An interruption between these steps leaves both entries of a name, and never neither.
	if err := c.pushEntryTags(ctx, added, ""); err != nil {
		return err
	}
	if err := c.pushEntryTags(ctx, replaced, format.ReplacedTagSuffix); err != nil {
		return err
	}
	dropped := map[format.ChannelEntry]bool{}
	for _, entry := range replaced {
		dropped[entry.Listed] = true
	}
	for attempt := range maxUpdateAttempts {
		isCurrent, err := c.writeIndex(ctx, added, dropped)
		if err != nil || isCurrent {
			return err
		}
		if !parallel.Sleep(ctx, updateBackoff.Delay(attempt)) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("other writers keep changing the channel (%d attempts); try again", maxUpdateAttempts)
}

// pushEntryTags skips an unusable entry, because its digest may be that of another entry's intent.
func (c *Channel) pushEntryTags(ctx context.Context, entries []*Entry, suffix string) error {
	return parallel.ForEach(ctx, concurrency, entries, func(ctx context.Context, entry *Entry) error {
		if entry.Err != nil {
			return nil //nolint:nilerr // The error is the entry's, not this call's.
		}
		return registry.PushManifest(ctx, c.repo, format.DescribeRoot(entry.manifest), entry.manifest, format.EntryTag(c.Name, entry.Listed.Intent)+suffix)
	})
}

// writeIndex writes the index unless it is current. It applies added and dropped itself, because a registry's list of
// tags can lag. It extends dropped with the entries for which the registry refuses the index.
func (c *Channel) writeIndex(ctx context.Context, added []*Entry, dropped map[format.ChannelEntry]bool) (isCurrent bool, err error) {
	s, err := c.readState(ctx)
	if err != nil {
		return false, err
	}
	for _, entry := range added {
		if !s.replaced[entry.Listed.Intent] {
			s.entries = append(s.entries, entry.Listed)
		}
	}
	entries := slices.DeleteFunc(s.entries, func(entry format.ChannelEntry) bool { return dropped[entry] })
	index, err := format.PackChannel(c.Name, entries)
	if err != nil {
		return false, err
	}
	if index.Manifest.Digest == s.indexDigest {
		return true, nil
	}
	err = registry.PushManifest(ctx, c.repo, index.Manifest, index.Bytes(index.Manifest.Digest), c.Name)
	if err == nil || c.dropMissingIntents(ctx, entries, dropped) {
		return false, nil
	}
	if errors.Is(err, registry.ErrTagImmutable) {
		return false, fmt.Errorf("%w; exempt the one tag %q from the registry's immutability rule, and repeat the command", err, c.Name)
	}
	return false, err
}

// dropMissingIntents adds to dropped the entries whose manifests were deleted, and reports whether it found any.
func (c *Channel) dropMissingIntents(ctx context.Context, entries []format.ChannelEntry, dropped map[format.ChannelEntry]bool) bool {
	errs := parallel.ForAll(concurrency, entries, func(entry format.ChannelEntry) error {
		_, err := c.repo.Resolve(ctx, entry.Intent.String())
		return err
	})
	previousCount := len(dropped)
	for i, err := range errs {
		if errors.Is(err, registry.ErrNotFound) {
			dropped[entries[i]] = true
		}
	}
	return len(dropped) > previousCount
}
