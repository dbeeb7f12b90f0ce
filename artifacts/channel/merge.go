package channel

import (
	"context"
	"slices"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/trust"
)

// Merge adds incoming, whose intents and signatures are in the repository already, to the channel. The result does not
// depend on the order or the number of merges. policy may be nil.
func (c *Channel) Merge(ctx context.Context, incoming []format.ChannelEntry, policy *trust.Policy) error {
	return c.wrapError(c.merge(registry.WithPushScope(ctx, c.repo), incoming, policy))
}

func (c *Channel) merge(ctx context.Context, incoming []format.ChannelEntry, policy *trust.Policy) error {
	state, err := c.readState(ctx)
	if err != nil {
		return err
	}
	incoming = slices.DeleteFunc(slices.Clone(incoming), func(entry format.ChannelEntry) bool {
		return state.replaced[entry.Intent] || slices.Contains(state.entries, entry)
	})
	names := map[string]bool{}
	for _, entry := range incoming {
		names[entry.Name] = true
	}
	existing := state.selectEntries(names)
	entries, err := c.loadEntries(ctx, slices.Concat(existing, incoming))
	if err != nil {
		return err
	}
	isSufficient := func(entry *Entry) bool {
		return entry.isSignedByPublisher() && (policy == nil || entry.isTrusted(policy))
	}
	if err := c.loadSignatures(ctx, entries, isSufficient); err != nil {
		return err
	}
	candidates := make([]candidate, len(entries))
	for i, entry := range entries {
		if entry.Intent != nil {
			candidates[i] = candidate{intent: entry.Intent, isSignedByPublisher: entry.isSignedByPublisher(), isTrusted: entry.isTrusted(policy)}
		}
	}
	var added, replaced []*Entry
	for i, entry := range entries {
		isIncoming := i >= len(existing)
		isSuperseded := slices.ContainsFunc(candidates, func(other candidate) bool { return other.supersedes(candidates[i]) })
		switch {
		case isIncoming && !isSuperseded && entry.Intent != nil:
			added = append(added, entry)
		case !isIncoming && isSuperseded:
			replaced = append(replaced, entry)
		}
	}
	return c.update(ctx, added, replaced)
}

// candidate is what a merge has verified of an entry. intent is nil for an unusable entry.
type candidate struct {
	intent              *format.Intent
	isSignedByPublisher bool
	isTrusted           bool
}

// supersedes reports whether other may be dropped because of c. A higher sequence alone is not enough, since anyone can
// claim one: c must satisfy the trust policy, or be signed by the key that other names. Otherwise both stay, and each
// agent takes the highest that its own policy accepts.
func (c candidate) supersedes(other candidate) bool {
	if c.intent == nil || other.intent == nil || c.intent.Name != other.intent.Name || c.intent.Sequence <= other.intent.Sequence {
		return false
	}
	return c.isTrusted || (c.isSignedByPublisher && c.intent.Publisher == other.intent.Publisher)
}
