package channel

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/gc"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/parallel"
)

// Predecessors are the entries that a channel has for one name.
type Predecessors struct {
	// Verified is the entry with the highest sequence among those that the signer has signed or the policy accepts, or nil.
	Verified *Entry
	// LastInstall is the intent of Verified or, for a removal, the one before it. It is nil if there is none.
	LastInstall *format.Intent
	// Others are the remaining entries. Nothing in them is verified.
	Others []*Entry
}

// PublishOptions configure Publish.
type PublishOptions struct {
	Signer *signature.Signer
	// Policy, if set, verifies the entries of other signers.
	Policy *trust.Policy
	// PlanIntent returns the next intent of name, or nil to leave its entries as they are.
	// Publish sets its Environment, Name, Previous and Publisher.
	PlanIntent func(name string, predecessors Predecessors) (*format.Intent, error)
}

// Published is the result of Publish for one name.
type Published struct {
	Predecessors
	// Entry is the name's entry. It is Verified, which may be nil, if nothing changed.
	Entry *Entry
}

// Publish signs the next intent of each of names, and replaces the entries that it found for them. It plans every intent
// before it writes any. Any number of processes can publish to one channel concurrently.
func (c *Channel) Publish(ctx context.Context, names []string, options PublishOptions) ([]Published, error) {
	published, err := c.publish(registry.WithPushScope(ctx, c.repo), names, options)
	return published, c.wrapError(err)
}

func (c *Channel) publish(ctx context.Context, names []string, options PublishOptions) ([]Published, error) {
	s, err := c.readState(ctx)
	if err != nil {
		return nil, err
	}
	results, err := parallel.Map(ctx, concurrency, names, func(ctx context.Context, name string) (Published, error) {
		result, err := c.planEntry(ctx, s, name, options)
		if err != nil {
			return result, fmt.Errorf("%s: %w", name, err)
		}
		return result, nil
	})
	if err != nil {
		return nil, err
	}
	var added, replaced []*Entry
	var intents []*format.Intent
	var dependencies []digest.Digest
	for _, result := range results {
		if result.Entry == result.Verified {
			continue
		}
		added = append(added, result.Entry)
		intents = append(intents, result.Entry.Intent)
		dependencies = append(dependencies, result.Entry.Intent.ListDigests()...)
		replaced = append(replaced, result.Others...)
		if result.Verified != nil {
			replaced = append(replaced, result.Verified)
		}
	}
	if count := len(s.entries) + len(added) - len(replaced); count > format.MaxChannelEntries {
		return nil, fmt.Errorf("the channel would have %d entries, and the limit is %d; group bundles into applications", count, format.MaxChannelEntries)
	}
	if err := gc.Renew(ctx, c.client, c.repo, dependencies); err != nil {
		return nil, err
	}
	if _, err := artifacts.PublishIntents(ctx, c.client, c.Repository, intents, options.Signer); err != nil {
		return nil, err
	}
	return results, c.update(ctx, added, replaced)
}

// planEntry reads the entries of name, and builds its next one. It writes nothing.
func (c *Channel) planEntry(ctx context.Context, s *state, name string, options PublishOptions) (Published, error) {
	predecessors, err := c.readPredecessors(ctx, s.selectEntries(map[string]bool{name: true}), options)
	if err != nil {
		return Published{}, err
	}
	intent, err := options.PlanIntent(name, predecessors)
	if err != nil || intent == nil {
		return Published{Predecessors: predecessors, Entry: predecessors.Verified}, err
	}
	intent.Environment = c.Name
	intent.Name = name
	intent.Publisher = base64.StdEncoding.EncodeToString(options.Signer.PublicKeyPKIX())
	if predecessors.Verified != nil {
		intent.Previous = predecessors.Verified.Listed.Intent
	}
	packed, err := format.PackIntent(intent)
	if err != nil {
		return Published{}, err
	}
	entry := &Entry{manifest: packed.Bytes(packed.Manifest.Digest)}
	return Published{Predecessors: predecessors, Entry: entry}, entry.parseManifest(c.Name)
}

func (c *Channel) readPredecessors(ctx context.Context, listed []format.ChannelEntry, options PublishOptions) (Predecessors, error) {
	var p Predecessors
	entries, err := c.loadEntries(ctx, listed)
	if err != nil {
		return p, err
	}
	isVerified := func(entry *Entry) bool {
		return entry.Intent != nil && (options.Signer.HasSigned(entry.Listed.Intent, entry.signatures) || entry.isTrusted(options.Policy))
	}
	if err := c.loadSignatures(ctx, entries, isVerified); err != nil {
		return p, err
	}
	for _, entry := range entries {
		if isVerified(entry) && (p.Verified == nil || entry.Intent.Sequence > p.Verified.Intent.Sequence) {
			p.Verified = entry
			p.LastInstall = entry.Intent
		}
	}
	p.Others = slices.DeleteFunc(entries, func(entry *Entry) bool { return entry == p.Verified })
	// The signature of a removal covers the digest of the intent before it.
	for p.LastInstall != nil && p.LastInstall.Remove {
		previous := p.LastInstall.Previous
		p.LastInstall = nil
		if previous == "" {
			break
		}
		entry, err := c.loadEntry(ctx, previous)
		if err != nil {
			return p, err
		}
		p.LastInstall = entry.Intent
	}
	return p, nil
}
