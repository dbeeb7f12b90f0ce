package channel

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/parallel"
)

// Entry is an entry of a channel, with its intent.
type Entry struct {
	// Listed is what the index says of the intent.
	Listed format.ChannelEntry
	// Intent is not verified. It is nil if Err is set.
	Intent *format.Intent
	// Err is why no agent can use the entry, or nil.
	Err error

	// manifest is nil if the registry does not have it.
	manifest []byte
	// signatures is nil until loadSignatures has run.
	signatures signature.Set
}

// MarshalJSON encodes the entry's name, its intent's digest, and either the intent or the error.
func (e *Entry) MarshalJSON() ([]byte, error) {
	encoded := struct {
		Name   string         `json:"name"`
		Digest digest.Digest  `json:"digest"`
		Intent *format.Intent `json:"intent,omitempty"`
		Error  string         `json:"error,omitempty"`
	}{Name: e.Listed.Name, Digest: e.Listed.Intent, Intent: e.Intent}
	if e.Err != nil {
		encoded.Error = e.Err.Error()
	}
	return json.Marshal(encoded)
}

// WrapEntryError prefixes err with the channel, and with the name and the intent of its entry.
func WrapEntryError(ref Reference, entry format.ChannelEntry, err error) error {
	return fmt.Errorf("%s: entry %s (intent %.19s): %w", ref, entry.Name, entry.Intent, err)
}

// ListReferences returns the intent, followed by what it names, in repository. The entry must have no Err.
func (e *Entry) ListReferences(repository string) []registry.Reference {
	refs := []registry.Reference{{Repository: repository, Digest: e.Listed.Intent}}
	for _, named := range e.Intent.ListDigests() {
		refs = append(refs, registry.Reference{Repository: repository, Digest: named})
	}
	return refs
}

// IsEntryError reports whether err is caused by the content of one entry, as opposed to the registry or the credential.
func IsEntryError(err error) bool {
	return errors.Is(err, registry.ErrNotFound) || errors.Is(err, format.ErrInvalid) || errors.Is(err, format.ErrUnsupported) ||
		errors.Is(err, signature.ErrTooManySignatures)
}

func (c *Channel) loadEntries(ctx context.Context, listed []format.ChannelEntry) ([]*Entry, error) {
	return parallel.Map(ctx, concurrency, listed, func(ctx context.Context, listed format.ChannelEntry) (*Entry, error) {
		entry, err := c.loadEntry(ctx, listed.Intent)
		if err == nil && entry.Err == nil && entry.Listed != listed {
			entry.Err = fmt.Errorf("the index misstates the intent, which has the name %q and the sequence %d", entry.Intent.Name, entry.Intent.Sequence)
			entry.Intent = nil
		}
		entry.Listed = listed
		return entry, err
	})
}

// loadEntry returns the entry that describes intent correctly. Its error is that of the registry.
func (c *Channel) loadEntry(ctx context.Context, intent digest.Digest) (*Entry, error) {
	entry := &Entry{}
	_, entry.manifest, entry.Err = registry.FetchManifest(ctx, c.repo, intent.String())
	if entry.Err != nil && !IsEntryError(entry.Err) {
		return entry, entry.Err
	}
	if entry.Err == nil {
		entry.Err = entry.parseManifest(c.Name)
	}
	return entry, nil
}

func (e *Entry) parseManifest(environment string) error {
	intent, err := format.ParseIntent(e.manifest)
	if err != nil {
		return err
	}
	listed := format.ChannelEntry{Name: intent.Name, Sequence: intent.Sequence, Intent: digest.FromBytes(e.manifest), Size: int64(len(e.manifest))}
	if intent.Environment != environment || !listed.IsValid() {
		return fmt.Errorf("the intent is for %q in the environment %q", intent.Name, intent.Environment)
	}
	e.Listed = listed
	e.Intent = intent
	return nil
}

// loadSignatures fetches the signatures of those of entries that have an intent.
// It fetches no further signatures of an entry once isSufficient accepts it.
func (c *Channel) loadSignatures(ctx context.Context, entries []*Entry, isSufficient func(*Entry) bool) error {
	return parallel.ForEach(ctx, concurrency, entries, func(ctx context.Context, entry *Entry) (err error) {
		if entry.Intent != nil {
			entry.signatures, err = signature.FetchSufficient(ctx, c.repo, entry.Listed.Intent, func(set signature.Set) bool {
				entry.signatures = set
				return isSufficient(entry)
			})
		}
		if IsEntryError(err) {
			return nil
		}
		return err
	})
}

// isTrusted reports whether policy, which may be nil, accepts the intent.
func (e *Entry) isTrusted(policy *trust.Policy) bool {
	if policy == nil || e.Intent == nil {
		return false
	}
	_, err := policy.VerifyIntent(e.Listed.Intent, e.Intent.Name, e.signatures)
	return err == nil
}

// isSignedByPublisher reports whether the key that the intent names as its publisher has signed it.
func (e *Entry) isSignedByPublisher() bool {
	der, err := base64.StdEncoding.DecodeString(e.Intent.Publisher)
	if err != nil {
		return false
	}
	key, err := signature.ParsePKIXPublicKey(der)
	return err == nil && key.HasSigned(e.Listed.Intent, e.signatures)
}
