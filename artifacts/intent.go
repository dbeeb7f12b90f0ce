package artifacts

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/pkg/parallel"
)

// StoredIntent is a deployment intent in a registry. Its signatures have not been verified.
type StoredIntent struct {
	*format.Intent
	Reference registry.Reference
	// Manifest describes the intent's manifest.
	Manifest ocispec.Descriptor
}

// PublishIntents pushes intents to repository and signs them, and returns them in the same order.
// Each one that has an index then gets that format.ChainTag.
func PublishIntents(ctx context.Context, client *registry.Client, repository string, intents []*format.Intent, signer *signature.Signer) ([]*StoredIntent, error) {
	repo, err := client.Repository(repository)
	if err != nil {
		return nil, err
	}
	packed := make([]Packed, len(intents))
	stored := make([]*StoredIntent, len(intents))
	manifests := map[digest.Digest][]byte{}
	for i, intent := range intents {
		artifact, err := format.PackIntent(intent)
		if err != nil {
			return nil, err
		}
		packed[i] = Packed{Name: intent.Name, Artifact: artifact}
		manifests[artifact.Manifest.Digest] = artifact.Bytes(artifact.Manifest.Digest)
		ref := registry.Reference{Repository: repo.Reference.String(), Digest: artifact.Manifest.Digest}
		stored[i] = &StoredIntent{Intent: intent, Reference: ref, Manifest: artifact.Manifest}
	}
	ctx = registry.WithPushScope(ctx, repo)
	err = pushAndSign(ctx, client, repo, packed, signer)
	if err == nil {
		// These tags are last, so that an interrupted push leaves no unsigned intent at the end of a chain.
		err = parallel.ForEach(ctx, concurrency, stored, func(ctx context.Context, intent *StoredIntent) error {
			return pushChainTag(ctx, repo, intent, manifests[intent.Manifest.Digest])
		})
	}
	if err != nil {
		return nil, fmt.Errorf("publish the intent: %w", registry.ClassifyError(err))
	}
	return stored, nil
}

// pushChainTag does nothing for an intent with no index.
func pushChainTag(ctx context.Context, repo *remote.Repository, intent *StoredIntent, manifest []byte) error {
	if intent.Index == 0 {
		return nil
	}
	err := registry.PushManifest(ctx, repo, intent.Manifest, manifest, format.ChainTag(intent.Environment, intent.Name, intent.Index))
	if errors.Is(err, registry.ErrTagImmutable) {
		// A concurrent signer has the same index. The sequences order the two intents.
		return nil
	}
	return err
}

// PullIntent returns the intent in repository that reference, a digest or a tag, identifies.
func PullIntent(ctx context.Context, client *registry.Client, repository, reference string) (*StoredIntent, error) {
	repo, err := client.Repository(repository)
	if err != nil {
		return nil, err
	}
	descriptor, data, err := registry.FetchManifest(ctx, repo, reference)
	if err != nil {
		return nil, fmt.Errorf("read the intent %s in %s: %w", reference, repository, err)
	}
	ref := registry.Reference{Repository: repo.Reference.String(), Digest: descriptor.Digest}
	intent, err := format.ParseIntent(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return &StoredIntent{Intent: intent, Reference: ref, Manifest: descriptor}, nil
}

// FetchSignatures returns the signatures of the artifact at ref, unverified. isSufficient is as in signature.FetchSufficient.
func FetchSignatures(ctx context.Context, client *registry.Client, ref registry.Reference, isSufficient func(signature.Set) bool) (signature.Set, error) {
	repo, err := client.Repository(ref.Repository)
	if err != nil {
		return nil, err
	}
	set, err := signature.FetchSufficient(ctx, repo, ref.Digest, isSufficient)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, registry.ClassifyError(err))
	}
	return set, nil
}

// FindNewestIntent returns the last intent of environment and name in repository, or nil if there is none. hint is the
// digest of an intent at which the search starts. It may be empty, old or false: only the registry's tags end the search.
func FindNewestIntent(ctx context.Context, client *registry.Client, repository, environment, name string, hint digest.Digest) (*StoredIntent, error) {
	repo, err := client.Repository(repository)
	if err != nil {
		return nil, err
	}
	var hinted *StoredIntent
	if hint != "" {
		hinted, err = PullIntent(ctx, client, repository, hint.String())
		if err != nil && !errors.Is(err, registry.ErrNotFound) && !errors.Is(err, format.ErrInvalid) && !errors.Is(err, format.ErrUnsupported) {
			return nil, err
		}
	}
	var start int64
	if hinted != nil && (hinted.Environment != environment || hinted.Name != name) {
		hinted = nil
	}
	if hinted != nil && hinted.Repository == hinted.Reference.Repository {
		start = hinted.Index
	}
	last, err := findLastIndex(start, func(index int64) (bool, error) {
		return registry.TagExists(ctx, repo, format.ChainTag(environment, name, index))
	})
	if err != nil {
		return nil, fmt.Errorf("find the newest intent in %s: %w", repository, err)
	}
	if last == start {
		return hinted, nil
	}
	tag := format.ChainTag(environment, name, last)
	newest, err := PullIntent(ctx, client, repository, tag)
	if err == nil && (newest.Environment != environment || newest.Name != name || newest.Index != last) {
		return nil, fmt.Errorf("%w: the tag %s:%s points to another intent; delete the tag", registry.ErrTampered, repository, tag)
	}
	return newest, err
}

// findLastIndex returns the highest index that exists, or start if none above it does. The indexes have no gaps.
func findLastIndex(start int64, exists func(int64) (bool, error)) (int64, error) {
	last := start
	isGrowing := true
	for step := int64(1); step > 0; {
		found, err := exists(last + step)
		if err != nil {
			return 0, err
		}
		if found {
			last += step
		}
		isGrowing = isGrowing && found && step < format.MaxIntentSequence
		if isGrowing {
			step *= 2
		} else {
			step /= 2
		}
	}
	return last, nil
}
