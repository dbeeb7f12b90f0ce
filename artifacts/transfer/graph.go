package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/parallel"
)

// maxManifests bounds the total number of platform manifests, attestations and nested indexes of one image.
const maxManifests = 1000

// node is a manifest or an index with its content.
type node struct {
	descriptor ocispec.Descriptor
	data       []byte
}

func (n node) isIndex() bool {
	return n.descriptor.MediaType == ocispec.MediaTypeImageIndex || n.descriptor.MediaType == registry.MediaTypeDockerList
}

// parseSuccessors returns the manifests of an index, or the layers of a manifest followed by its config.
func (n node) parseSuccessors(ctx context.Context) (manifests, blobs []ocispec.Descriptor, err error) {
	fetcher := registry.NewBytesFetcher(n.data)
	// Docker's media types have the same schema as OCI's, but Successors then omits the subject, which is not copied.
	if n.isIndex() {
		manifests, err = content.Successors(ctx, fetcher, content.NewDescriptorFromBytes(registry.MediaTypeDockerList, n.data))
		return manifests, nil, err
	}
	successors, err := content.Successors(ctx, fetcher, content.NewDescriptorFromBytes(registry.MediaTypeDockerManifest, n.data))
	if err != nil {
		return nil, nil, err
	}
	config, layers := successors[0], successors[1:]
	if config.Digest == "" {
		return nil, nil, errors.New("manifest has no config")
	}
	return nil, append(layers, config), nil
}

// graph is a set of manifests and their blobs.
type graph struct {
	// manifests is in push order: each index comes after the manifests that it lists.
	manifests []node
	blobs     []ocispec.Descriptor
	// childCount is the total number of index entries, which maxManifests bounds.
	childCount int
}

func (g *graph) findManifest(manifest digest.Digest) (node, bool) {
	index := slices.IndexFunc(g.manifests, func(n node) bool { return n.descriptor.Digest == manifest })
	if index < 0 {
		return node{}, false
	}
	return g.manifests[index], true
}

// addManifest adds parent and its descendants, and fetches the descendant manifests from source.
func (g *graph) addManifest(ctx context.Context, source content.Fetcher, parent node) error {
	parentDigest := parent.descriptor.Digest
	if _, found := g.findManifest(parentDigest); found {
		return nil
	}
	manifests, blobs, err := parent.parseSuccessors(ctx)
	if err != nil {
		return fmt.Errorf("%s is not an OCI or Docker v2 manifest (its media type is %.80q); push it again with a current tool",
			parentDigest, parent.descriptor.MediaType)
	}
	for _, blob := range slices.DeleteFunc(blobs, isForeignLayer) {
		if blob.Digest.Validate() != nil || blob.Size < 0 {
			return fmt.Errorf("%s lists a blob with a malformed digest or size", parentDigest)
		}
		g.blobs = append(g.blobs, ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size, Data: blob.Data})
	}
	g.childCount += len(manifests)
	if g.childCount > maxManifests {
		return fmt.Errorf("%s lists more than %d manifests", parentDigest, maxManifests)
	}
	children, err := parallel.Map(ctx, concurrency, manifests, func(ctx context.Context, child ocispec.Descriptor) (node, error) {
		data, err := fetchManifest(ctx, source, child)
		if name := child.Annotations[format.AnnotationName]; name != "" {
			err = format.Member{Name: name}.WrapError(err)
		}
		return node{descriptor: registry.PlainDescriptor(child), data: data}, err
	})
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := g.addManifest(ctx, source, child); err != nil {
			return err
		}
	}
	g.manifests = append(g.manifests, parent)
	return nil
}

// isForeignLayer reports whether nodes download blob from its own URLs, as they do the base layers of old Windows images.
func isForeignLayer(blob ocispec.Descriptor) bool {
	return len(blob.URLs) > 0 && (strings.Contains(blob.MediaType, ".foreign.") || strings.Contains(blob.MediaType, ".nondistributable."))
}

func fetchManifest(ctx context.Context, source content.Fetcher, manifest ocispec.Descriptor) ([]byte, error) {
	if manifest.Digest.Validate() != nil || manifest.Size > format.MaxManifestBytes {
		return nil, fmt.Errorf("the manifest %.80q has a malformed digest, or is larger than %d MiB", manifest.Digest, format.MaxManifestBytes>>20)
	}
	data, err := content.FetchAll(ctx, source, manifest)
	if err != nil {
		return nil, fmt.Errorf("manifest %s: %w", manifest.Digest, registry.ClassifyError(err))
	}
	return data, nil
}
