// Package channel reads and changes channels in a registry. A channel is an index of one environment's current
// deployment intents, under a tag. The index is not signed, so nothing here acts on an entry's claims unverified.
package channel

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
)

// concurrency bounds the number of entries that are read or written at the same time.
const concurrency = 16

// Reference identifies a channel.
type Reference struct {
	// Repository is the registry's host and the path in it.
	Repository string
	// Name is the channel's tag, and the environment of its intents.
	Name string
}

// String returns REPOSITORY:CHANNEL.
func (r Reference) String() string { return r.Repository + ":" + r.Name }

// MarshalText encodes r as REPOSITORY:CHANNEL.
func (r Reference) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// IsReference reports whether s has a path, a tag and no digest, as a channel's reference has.
func IsReference(s string) bool {
	slash := strings.LastIndex(s, "/")
	return slash > 0 && strings.LastIndex(s, ":") > slash && !strings.Contains(s, "@")
}

// ParseReference parses REPOSITORY:CHANNEL.
func ParseReference(s string) (Reference, error) {
	if !IsReference(s) {
		return Reference{}, fmt.Errorf("%w: %q is not a channel; write REPOSITORY:CHANNEL, such as registry.example.com/shop:prod", registry.ErrBadReference, s)
	}
	repository, name, _ := strings.CutLast(strings.TrimSpace(s), ":")
	repository, err := registry.ParseRepository(repository)
	if err != nil {
		return Reference{}, err
	}
	return Reference{Repository: repository, Name: name}, format.CheckChannelName(name)
}

// Channel is a channel in a registry. It need not exist yet.
type Channel struct {
	Reference

	client *registry.Client
	repo   *remote.Repository
}

// Open returns the channel at ref. It sends no request.
func Open(client *registry.Client, ref Reference) (*Channel, error) {
	repo, err := client.Repository(ref.Repository)
	return &Channel{Reference: ref, client: client, repo: repo}, err
}

// Contents is a channel as agents see it.
type Contents struct {
	Reference Reference `json:"reference"`
	// Digest is that of the index.
	Digest digest.Digest `json:"digest"`
	// Entries are in the order of the index.
	Entries []*Entry `json:"entries"`
	// MalformedCount is the number of the index's entries that Entries omits.
	MalformedCount int `json:"malformedCount,omitempty"`
}

// ListErrors returns an error for each entry that no agent can use.
func (c *Contents) ListErrors() []error {
	var errs []error
	for _, entry := range c.Entries {
		if entry.Err != nil {
			errs = append(errs, WrapEntryError(c.Reference, entry.Listed, entry.Err))
		}
	}
	if c.MalformedCount > 0 {
		errs = append(errs, fmt.Errorf("%s: the index has malformed entries (%d); the next publish drops them", c.Reference, c.MalformedCount))
	}
	return errs
}

// Read returns the index and its intents. An entry that cannot be used has its Err set, and affects no other.
func (c *Channel) Read(ctx context.Context) (*Contents, error) {
	indexDigest, index, err := c.fetchIndex(ctx)
	if err == nil && indexDigest == "" {
		err = fmt.Errorf("%w: the repository has no channel of this name; nothing else is accepted by tag, because a tag is mutable", registry.ErrNotFound)
	}
	if err != nil {
		return nil, c.wrapError(err)
	}
	entries, err := c.loadEntries(ctx, index.Entries)
	if err != nil {
		return nil, c.wrapError(err)
	}
	return &Contents{Reference: c.Reference, Digest: indexDigest, Entries: entries, MalformedCount: index.MalformedCount}, nil
}

// fetchIndex returns no digest and an empty index if the tag does not exist.
func (c *Channel) fetchIndex(ctx context.Context) (digest.Digest, *format.Channel, error) {
	descriptor, data, err := registry.FetchManifest(ctx, c.repo, c.Name)
	if errors.Is(err, registry.ErrNotFound) {
		return "", &format.Channel{}, nil
	}
	if err != nil {
		return "", nil, err
	}
	index, err := format.ParseChannel(c.Name, data)
	return descriptor.Digest, index, err
}

func (c *Channel) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", c.Reference, registry.ClassifyError(err))
}
