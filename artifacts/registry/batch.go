package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/parallel"
)

// MinBatchSize is the number of artifacts from which a Batch saves more requests than its tag list costs.
const MinBatchSize = 16

const (
	// batchPageSize is the largest page of tags that all common registries accept.
	batchPageSize = 1000
	// maxUncheckedBlobBytes is the size of the largest blob that is uploaded without asking whether it exists.
	maxUncheckedBlobBytes = 32 << 10
)

// Batch pushes many artifacts to one repository. It replaces a request for each artifact with one list of the tags.
// It is safe for concurrent use.
type Batch struct {
	client *Client
	repo   *remote.Repository
	// tags is sorted. A tag that it lacks may exist nevertheless.
	tags []string
	// uploads maps a blob's digest to a func() error that uploads the blob once.
	uploads sync.Map

	uploadCount atomic.Int64
	// probeSinglePost guards supportsSinglePost.
	probeSinglePost    sync.Once
	supportsSinglePost bool
}

// NewBatch lists the tags of repo that start with prefix. It returns nil if the registry does not list them.
func (c *Client) NewBatch(ctx context.Context, repo *remote.Repository, prefix string) *Batch {
	batch, err := (&Batch{client: c, repo: repo}).Relist(ctx, prefix)
	if err != nil {
		slog.Debug("Failed to list the tags, so each artifact is looked up", "error", err)
	}
	return batch
}

// Relist returns a new Batch for the repository of b, with the current tags that start with prefix.
func (b *Batch) Relist(ctx context.Context, prefix string) (*Batch, error) {
	view := &remote.Repository{
		Client:           b.repo.Client,
		Reference:        b.repo.Reference,
		PlainHTTP:        b.repo.PlainHTTP,
		MaxMetadataBytes: b.repo.MaxMetadataBytes,
		TagListPageSize:  batchPageSize,
	}
	// A cached list could have a deleted tag, so it is used only if the registry lists nothing from a position.
	tags, err := listTagsAfter(ctx, view, newPositionBefore(prefix), prefix)
	if len(tags) == 0 {
		tags, err = listTagsAfter(ctx, view, "", prefix)
	}
	if err != nil && !HasStatus(err, http.StatusNotFound) {
		return nil, err
	}
	slices.Sort(tags)
	return &Batch{client: b.client, repo: b.repo, tags: slices.Compact(tags)}, nil
}

// HasTag reports whether tag was listed.
func (b *Batch) HasTag(tag string) bool {
	_, found := slices.BinarySearch(b.tags, tag)
	return found
}

// ListTagsWithPrefix returns the listed tags that start with prefix, sorted. The caller must not modify them.
func (b *Batch) ListTagsWithPrefix(prefix string) []string {
	start, _ := slices.BinarySearch(b.tags, prefix)
	end := start
	for end < len(b.tags) && strings.HasPrefix(b.tags[end], prefix) {
		end++
	}
	return b.tags[start:end]
}

// Push is like Client.Push, but does not ask whether the repository has a.
func (b *Batch) Push(ctx context.Context, a *format.Artifact) error {
	err := parallel.ForEach(ctx, maxConcurrentUploads, a.Blobs, func(ctx context.Context, blob ocispec.Descriptor) error {
		if blob.Size <= maxUncheckedBlobBytes {
			return b.PushSmallBlob(ctx, blob, a.Bytes(blob.Digest))
		}
		return b.uploadOnce(blob, func() error {
			b.client.Progress().Expect(blob.Size)
			return b.client.PushBlob(ctx, b.repo, blob, a)
		})
	})
	if err == nil {
		err = PushManifest(ctx, b.repo, a.Manifest, a.Bytes(a.Manifest.Digest), format.Tag(a.Manifest.Digest))
		err = ClassifyManifestError(err, a.Manifest)
	}
	if err != nil {
		return fmt.Errorf("push to %s: %w", b.repo.Reference, ClassifyError(err))
	}
	return nil
}

// PushSmallBlob uploads data, unless the Batch has uploaded it before.
func (b *Batch) PushSmallBlob(ctx context.Context, blob ocispec.Descriptor, data []byte) error {
	blob = PlainDescriptor(blob)
	return b.uploadOnce(blob, func() error {
		if b.trySinglePost(ctx, blob, data) || b.repo.Blobs().Push(ctx, blob, bytes.NewReader(data)) == nil {
			return nil
		}
		// PushBlob retries, and reports the cause.
		b.client.Progress().Expect(blob.Size)
		return b.client.PushBlob(ctx, b.repo, blob, NewBytesFetcher(data))
	})
}

func (b *Batch) uploadOnce(blob ocispec.Descriptor, upload func() error) error {
	once, _ := b.uploads.LoadOrStore(blob.Digest, sync.OnceValue(upload))
	return once.(func() error)()
}

// trySinglePost reports whether it stored blob with one request, which is optional in the distribution specification.
// A registry that lacks it opens an upload session instead, so it is tried once, and only in a push of many blobs.
func (b *Batch) trySinglePost(ctx context.Context, blob ocispec.Descriptor, data []byte) bool {
	if b.uploadCount.Add(1) <= MinBatchSize {
		return false
	}
	isProbe := false
	b.probeSinglePost.Do(func() {
		isProbe = true
		b.supportsSinglePost = b.postBlob(ctx, blob, data) == nil
	})
	return b.supportsSinglePost && (isProbe || b.postBlob(ctx, blob, data) == nil)
}

var errNotCreated = errors.New("the registry did not store the blob")

func (b *Batch) postBlob(ctx context.Context, blob ocispec.Descriptor, data []byte) error {
	target := buildURL(b.repo, "blobs/uploads/")
	target.RawQuery = url.Values{"digest": {blob.Digest.String()}}.Encode()
	req, err := http.NewRequestWithContext(WithPushScope(ctx, b.repo), http.MethodPost, target.String(), bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	resp, err := b.repo.Client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusCreated {
		return errNotCreated
	}
	return nil
}

// NewBytesFetcher returns a fetcher that has data for every descriptor.
func NewBytesFetcher(data []byte) content.Fetcher {
	return content.FetcherFunc(func(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	})
}
