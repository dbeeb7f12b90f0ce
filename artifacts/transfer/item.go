// Package transfer copies bundles, images and their signatures between registries and archives.
// It copies bytes unmodified, so digests do not change and signatures stay valid.
package transfer

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
)

// concurrency bounds the number of concurrent requests of one step.
const concurrency = 16

// Kind is the type of an Item.
type Kind string

// The kinds of Item. Archives store these values. KindBundle is an artifact of any format.Kind.
const (
	KindBundle Kind = "bundle"
	KindImage  Kind = "image"
)

// Item is one bundle or image. Its manifests are in memory, and its blobs are read from the source on demand.
type Item struct {
	Kind Kind
	// Repository is the source repository.
	Repository string
	// Tag is the tag that an image was selected by, or else a tag that is derived from the digest.
	Tag string
	// Name is a bundle's signed name.
	Name string
	// Root is the top-level manifest or index.
	Root ocispec.Descriptor
	// Artifact is the parsed Root. It is nil for an image.
	Artifact format.Root

	source       content.Fetcher
	contentGraph graph
	signatures   []storedSignature
	// signatureGraph holds the manifests and blobs of signatures.
	signatureGraph graph
	// omittedManifests holds the digests of the manifests of other platforms. contentGraph has them without their blobs.
	omittedManifests []string
	// entryErrors has an error for each entry that a channel has lost. policy, if set, has verified the remaining ones.
	entryErrors []error
	policy      *trust.Policy
}

// storedSignature is a manifest that contains or lists the signatures of subject, one of the item's manifests.
type storedSignature struct {
	manifest signature.Manifest
	subject  digest.Digest
}

// IsSigned reports whether the item has a signature. It verifies nothing.
func (i *Item) IsSigned() bool { return len(i.signatures) > 0 }

// String returns the item's reference at its source.
func (i *Item) String() string { return i.formatReference(i.Repository) }

func (i *Item) formatReference(repository string) string {
	if i.Kind != KindBundle && i.Tag != formatImageTag(i.Root.Digest) {
		return repository + ":" + i.Tag
	}
	return repository + "@" + i.Root.Digest.String()
}

// formatImageTag returns the tag of an image that is referenced by digest. Registries delete untagged manifests.
func formatImageTag(manifest digest.Digest) string { return "image-" + manifest.Encoded() }

// loadContent builds contentGraph from rootData, the content of i.Root.
func (i *Item) loadContent(ctx context.Context, rootData []byte) (err error) {
	if i.Kind == KindChannel {
		return i.loadChannel(rootData)
	}
	if i.Kind == KindBundle {
		i.Artifact, err = format.ParseRoot(rootData)
		if err != nil {
			return err
		}
	}
	if err := i.contentGraph.addManifest(ctx, i.source, node{descriptor: i.Root, data: rootData}); err != nil {
		return err
	}
	if i.Kind != KindBundle {
		return nil
	}
	i.Name = i.Artifact.Name()
	i.Tag = format.Tag(i.Root.Digest)
	i.Root.ArtifactType = format.DescribeRoot(rootData).ArtifactType
	return i.checkMembers()
}

// loadSignatures builds signatureGraph from i.signatures.
func (i *Item) loadSignatures(ctx context.Context) error {
	for _, stored := range i.signatures {
		manifest := node{descriptor: stored.manifest.Descriptor, data: stored.manifest.Bytes}
		if manifest.data == nil {
			data, err := fetchManifest(ctx, i.source, manifest.descriptor)
			if err != nil {
				return err
			}
			manifest.data = data
		}
		if manifest.isIndex() {
			// A referrers index may list other artifacts or deleted manifests, so its entries are not followed.
			// The destination gets its own index.
			i.signatureGraph.manifests = append(i.signatureGraph.manifests, manifest)
			continue
		}
		if err := i.signatureGraph.addManifest(ctx, i.source, manifest); err != nil {
			return err
		}
	}
	return nil
}

// Fetch returns manifests and embedded blobs from memory, and all other blobs from the source.
func (i *Item) Fetch(ctx context.Context, target ocispec.Descriptor) (io.ReadCloser, error) {
	if target.Data != nil && digest.FromBytes(target.Data) == target.Digest {
		return io.NopCloser(bytes.NewReader(target.Data)), nil
	}
	for _, g := range []*graph{&i.contentGraph, &i.signatureGraph} {
		if manifest, found := g.findManifest(target.Digest); found {
			return io.NopCloser(bytes.NewReader(manifest.data)), nil
		}
	}
	body, err := i.source.Fetch(ctx, target)
	if err != nil {
		return nil, fmt.Errorf("%s: blob %s: %w", i, target.Digest, err)
	}
	return body, nil
}

// listRequiredContent returns what even an incremental archive contains: all manifests, and the blobs of signatures.
func (i *Item) listRequiredContent() []ocispec.Descriptor {
	var descriptors []ocispec.Descriptor
	for _, g := range []graph{i.contentGraph, i.signatureGraph} {
		for _, manifest := range g.manifests {
			descriptors = append(descriptors, manifest.descriptor)
		}
	}
	return append(descriptors, i.signatureGraph.blobs...)
}

// blobKey identifies a blob in a destination repository. All bundles share one repository, and each image has its own.
type blobKey struct {
	imageRepository string
	digest          digest.Digest
}

func (i *Item) getBlobKey(blob ocispec.Descriptor) blobKey {
	if i.Kind == KindBundle {
		return blobKey{digest: blob.Digest}
	}
	return blobKey{imageRepository: i.Repository, digest: blob.Digest}
}
