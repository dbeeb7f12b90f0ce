package gc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/pkg/parallel"
)

// concurrency bounds the number of tags that are read, or bundles that are removed, at the same time.
const concurrency = 8

// Repository is a snapshot of the tags of one OCI repository.
type Repository struct {
	client *registry.Client
	remote *remote.Repository

	// mutex guards the fields below while tags or names are read concurrently.
	mutex sync.Mutex
	grace graceState
	// bundles maps the digest of each artifact with a permanent tag to its name, or to "" if the name has not been read or cannot be.
	bundles map[digest.Digest]string
	// dependents maps each artifact that needs others, such as an application, to its parsed root. It includes those
	// without a permanent tag, which gc never removes.
	dependents map[digest.Digest]format.Root
	// probed holds the digests that readUntagged has requested.
	probed map[digest.Digest]bool
	// signatureTags maps a signed manifest to the tags of its signatures.
	signatureTags map[digest.Digest][]string
	// entryTags maps an intent to the tags that record it as a channel's entry.
	entryTags map[digest.Digest][]string
	// deployerTags maps a deployer's ID to the tags of its registration.
	deployerTags map[string][]string
	// userTags maps each manifest that a user's tag refers to, directly or through an index, to one such tag.
	userTags map[digest.Digest]string
	// blockedUserTag is a user's tag whose manifest the registry's policy blocks, or "".
	blockedUserTag string
}

// ReadRepository lists and resolves the tags of the repository name. It returns ErrIncomplete if any request fails.
func ReadRepository(ctx context.Context, client *registry.Client, name string) (*Repository, error) {
	repo, err := client.Repository(name)
	if err != nil {
		return nil, err
	}
	r := &Repository{
		client:        client,
		remote:        repo,
		grace:         graceState{renewals: map[digest.Digest]digest.Digest{}},
		bundles:       map[digest.Digest]string{},
		dependents:    map[digest.Digest]format.Root{},
		probed:        map[digest.Digest]bool{},
		signatureTags: map[digest.Digest][]string{},
		userTags:      map[digest.Digest]string{},
	}
	if err := r.readTags(ctx); err != nil {
		return nil, r.wrapReadError(err)
	}
	r.excludeTaggedIntents()
	return r, nil
}

// CheckDeleteSupport returns registry.ErrDeleteUnsupported if the registry cannot delete. It changes nothing.
func (r *Repository) CheckDeleteSupport(ctx context.Context) error {
	return registry.CheckDeleteSupport(ctx, r.remote)
}

func (r *Repository) wrapReadError(err error) error {
	if err == nil {
		return nil
	}
	return WrapIncomplete(fmt.Errorf("read %s: %w", r.remote.Reference, registry.ClassifyError(err)))
}

func (r *Repository) readTags(ctx context.Context) error {
	tags, err := orasregistry.Tags(ctx, r.remote)
	if err != nil {
		return err
	}
	r.deployerTags = groupDeployerTags(tags)
	var indexCopyTags, otherTags []string
	for _, tag := range r.addEntryTags(tags) {
		subject, isSignatureTag := signature.ParseSubjectTag(tag)
		prefix, _, isConfigTag := parseConfigTag(tag)
		switch {
		case isSignatureTag:
			r.signatureTags[subject] = append(r.signatureTags[subject], tag)
		case isConfigTag && prefix == UnusedIndexTag:
			indexCopyTags = append(indexCopyTags, tag)
		case tag != UnusedIndexTag && !deployerTagPattern.MatchString(tag):
			otherTags = append(otherTags, tag)
		}
	}
	if err := r.readUnusedIndex(ctx, indexCopyTags); err != nil {
		return err
	}
	return parallel.ForEach(ctx, concurrency, otherTags, func(ctx context.Context, tag string) error {
		// ErrNotFound means that the tag was deleted after it was listed.
		if err := r.readTag(ctx, tag); err != nil && !errors.Is(err, registry.ErrNotFound) {
			return fmt.Errorf("tag %.130q: %w", tag, registry.ClassifyError(err))
		}
		return nil
	})
}

// readTag classifies tag as a renewal, a bundle's permanent tag or a user's tag. It downloads only an index, because
// Docker Hub counts each download of a manifest as a pull.
func (r *Repository) readTag(ctx context.Context, tag string) error {
	descriptor, err := r.remote.Resolve(ctx, tag)
	if registry.IsBlockedByPolicy(err) {
		return r.addBlockedTag(tag)
	}
	if err != nil {
		return err
	}
	var index ocispec.Index
	var root format.Root
	isIndex := descriptor.MediaType == ocispec.MediaTypeImageIndex || descriptor.MediaType == registry.MediaTypeDockerList
	if isIndex {
		_, data, err := registry.FetchManifest(ctx, r.remote, descriptor.Digest.String())
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &index); err != nil {
			return fmt.Errorf("parse the index: %w", err)
		}
		root, _ = format.ParseRoot(data) // It is nil for any other index.
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.addDependentLocked(descriptor.Digest, root)
	renewedBundle, isRenewalTag := parseRenewalTag(tag)
	switch {
	case isRenewalTag && !isIndex:
		r.grace.renewals[renewedBundle] = descriptor.Digest
	case tag == format.Tag(descriptor.Digest) && !isIndex:
		r.bundles[descriptor.Digest] = r.grace.index.Names[descriptor.Digest]
	case tag == format.Tag(descriptor.Digest) && root != nil:
		r.bundles[descriptor.Digest] = root.Name()
	default:
		r.userTags[descriptor.Digest] = tag
		for _, child := range index.Manifests {
			r.userTags[child.Digest] = tag
		}
	}
	return nil
}

// addBlockedTag classifies tag by its name alone.
func (r *Repository) addBlockedTag(tag string) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if renewedBundle, isRenewalTag := parseRenewalTag(tag); isRenewalTag {
		renewal, err := packRenewal(renewedBundle)
		if err != nil {
			return err
		}
		r.grace.renewals[renewedBundle] = renewal.Manifest.Digest
		return nil
	}
	if bundle, isPermanentTag := parsePermanentTag(tag); isPermanentTag {
		r.bundles[bundle] = ""
	} else {
		r.blockedUserTag = max(r.blockedUserTag, tag)
	}
	return nil
}

// parsePermanentTag is the inverse of format.Tag.
func parsePermanentTag(tag string) (artifact digest.Digest, ok bool) {
	artifact = digest.NewDigestFromEncoded(digest.SHA256, tag[strings.LastIndex(tag, "-")+1:])
	return artifact, artifact.Validate() == nil && tag == format.Tag(artifact)
}

// ReadNames finds the name of each bundle, which Plan needs. It downloads only the manifests that neither referenced,
// an application nor the unused index names. It returns ErrIncomplete if any request fails.
func (r *Repository) ReadNames(ctx context.Context, referenced *ReferencedDigests) error {
	if err := r.readUntagged(ctx, referenced); err != nil {
		return r.wrapReadError(err)
	}
	if err := r.readChannelIntents(ctx); err != nil {
		return r.wrapReadError(err)
	}
	r.copyMemberNames()
	var unnamed []digest.Digest
	for _, bundle := range slices.Collect(maps.Keys(r.bundles)) {
		if r.bundles[bundle] == "" {
			r.bundles[bundle] = referenced.getReference(bundle).name
		}
		if r.bundles[bundle] == "" {
			unnamed = append(unnamed, bundle)
		}
	}
	return r.wrapReadError(parallel.ForEach(ctx, concurrency, unnamed, r.readName))
}

func (r *Repository) readName(ctx context.Context, bundle digest.Digest) error {
	_, data, err := registry.FetchManifest(ctx, r.remote, bundle.String())
	if registry.IsBlockedByPolicy(err) {
		return nil
	}
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		return fmt.Errorf("manifest %s: %w", bundle, err)
	}
	root, _ := format.ParseRoot(data) // It is nil for a deleted manifest, and for any other kind of artifact.
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.excludeIntentLocked(bundle, root) {
		return nil
	}
	r.addDependentLocked(bundle, root)
	if root == nil {
		delete(r.bundles, bundle)
		r.userTags[bundle] = format.Tag(bundle)
	} else {
		r.bundles[bundle] = root.Name()
	}
	return nil
}
