package registry

import (
	"context"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/parallel"
)

// maxConcurrentMembers is the number of members of one application that are pulled concurrently.
const maxConcurrentMembers = 16

// Pull returns the bundle at ref. It verifies digests, but no signature.
func (c *Client) Pull(ctx context.Context, ref Reference) (*format.Bundle, error) {
	_, manifest, err := c.PullManifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	b, err := manifest.Unpack(ctx, c.NewBlobReader(ref.Repository))
	return b, wrapWithReference(ref, err)
}

// PullConfig returns only the config of the bundle at ref, which usually takes one request.
func (c *Client) PullConfig(ctx context.Context, ref Reference) (format.Config, error) {
	_, manifest, err := c.PullManifest(ctx, ref)
	if err != nil {
		return format.Config{}, err
	}
	config, err := manifest.ReadConfig(ctx, c.NewBlobReader(ref.Repository))
	return config, wrapWithReference(ref, err)
}

// PullManifest is PullRoot for a bundle.
func (c *Client) PullManifest(ctx context.Context, ref Reference) (ocispec.Descriptor, *format.Manifest, error) {
	descriptor, root, err := c.PullRoot(ctx, ref)
	if err != nil {
		return ocispec.Descriptor{}, nil, err
	}
	manifest, err := format.As[*format.Manifest](root)
	return descriptor, manifest, wrapWithReference(ref, err)
}

// PullRoot returns the manifest or index of the artifact at ref, and its descriptor, in one request.
func (c *Client) PullRoot(ctx context.Context, ref Reference) (ocispec.Descriptor, format.Root, error) {
	data, err := c.fetchManifestData(ctx, ref)
	if err != nil {
		return ocispec.Descriptor{}, nil, wrapWithReference(ref, err)
	}
	root, err := format.ParseRoot(data)
	if err != nil {
		return ocispec.Descriptor{}, nil, wrapWithReference(ref, err)
	}
	return format.DescribeRoot(data), root, nil
}

// PullIndex returns the artifact at ref if it is an index of one of Lading's kinds, and otherwise nil. It downloads no
// other manifest, because Docker Hub counts each download as a pull.
func (c *Client) PullIndex(ctx context.Context, ref Reference) (format.Root, error) {
	repo, err := c.Repository(ref.Repository)
	if err != nil {
		return nil, err
	}
	descriptor, err := repo.Resolve(ctx, ref.Digest.String())
	if err != nil || descriptor.MediaType != ocispec.MediaTypeImageIndex {
		return nil, ClassifyError(err)
	}
	data, err := c.fetchManifestData(ctx, ref)
	if err != nil {
		return nil, err
	}
	root, _ := format.ParseRoot(data) // It is nil for any other index.
	return root, nil
}

// PullMemberManifest returns the manifest of a member of an application in repository. An error names the member.
func (c *Client) PullMemberManifest(ctx context.Context, repository string, member format.Member) (*format.Manifest, error) {
	data, err := c.fetchManifestData(ctx, Reference{Repository: repository, Digest: member.Digest})
	if err != nil {
		return nil, member.WrapError(err)
	}
	manifest, err := member.ParseManifest(data)
	return manifest, member.WrapError(err)
}

// PullMember is like PullMemberManifest, and returns the member's content.
func (c *Client) PullMember(ctx context.Context, repository string, member format.Member) (*format.Bundle, error) {
	manifest, err := c.PullMemberManifest(ctx, repository, member)
	if err != nil {
		return nil, err
	}
	b, err := manifest.Unpack(ctx, c.NewBlobReader(repository))
	return b, member.WrapError(err)
}

// PullBundles returns the bundle at ref, or the members of the application at ref, sorted by name. The application is
// nil for a bundle.
func (c *Client) PullBundles(ctx context.Context, ref Reference) ([]*format.Bundle, *format.Application, error) {
	_, root, err := c.PullRoot(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	if application, ok := root.(*format.Application); ok {
		bundles, err := parallel.Map(ctx, maxConcurrentMembers, application.Members, func(ctx context.Context, member format.Member) (*format.Bundle, error) {
			return c.PullMember(ctx, ref.Repository, member)
		})
		return bundles, application, wrapWithReference(ref, err)
	}
	manifest, err := format.As[*format.Manifest](root)
	if err != nil {
		return nil, nil, wrapWithReference(ref, err)
	}
	b, err := manifest.Unpack(ctx, c.NewBlobReader(ref.Repository))
	return []*format.Bundle{b}, nil, wrapWithReference(ref, err)
}

func (c *Client) fetchManifestData(ctx context.Context, ref Reference) ([]byte, error) {
	repo, err := c.Repository(ref.Repository)
	if err != nil {
		return nil, err
	}
	_, data, err := FetchManifest(ctx, repo, ref.Digest.String())
	return data, err
}

// NewBlobReader returns a reader of the repository's blobs that verifies their digests and reports progress.
func (c *Client) NewBlobReader(repository string) format.ReadBlob {
	return func(ctx context.Context, blob ocispec.Descriptor) ([]byte, error) {
		repo, err := c.Repository(repository)
		if err != nil {
			return nil, err
		}
		c.Progress().Expect(blob.Size)
		meter := NewMeter(c.Progress(), blob.Size)
		defer meter.Finish()
		body, err := OpenBlob(ctx, repo, blob, 0)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		data, err := content.ReadAll(meter.Reader(body), blob)
		return data, ClassifyError(err)
	}
}

func wrapWithReference(ref Reference, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", ref, err)
}
