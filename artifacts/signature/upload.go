package signature

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/parallel"
)

// pushManifest uploads the blobs of m, and then m under tag.
func (p *publication) pushManifest(ctx context.Context, m *manifest, config blob, tag string) error {
	if err := p.uploadManifestBlobs(ctx, m, config); err != nil {
		return err
	}
	return p.pushTagged(ctx, m.blob, tag)
}

// uploadManifestBlobs reads all blobs of m except config from p.blobs, unless their descriptors embed them.
func (p *publication) uploadManifestBlobs(ctx context.Context, m *manifest, config blob) error {
	blobs := append([]ocispec.Descriptor{m.fields.Config}, m.fields.Layers...)
	return parallel.ForEach(ctx, maxConcurrentRequests, blobs, func(ctx context.Context, d ocispec.Descriptor) error {
		if d.Digest == config.Digest {
			return p.uploadBlob(ctx, d, config.bytes)
		}
		return p.uploadBlob(ctx, d, nil)
	})
}

// uploadBlob pushes the blob d at most once. If data is nil, the content is read from p.blobs.
func (p *publication) uploadBlob(ctx context.Context, d ocispec.Descriptor, data []byte) error {
	once, _ := p.uploads.LoadOrStore(d.Digest, sync.OnceValue(func() (err error) {
		// An existence check saves work only for the blob that all Sigstore bundles share.
		if d.Digest == emptyConfig.Digest && p.batch == nil {
			if exists, err := p.repo.Blobs().Exists(ctx, d); exists || err != nil {
				return err
			}
		}
		if data == nil && d.Size > MaxBytes {
			return p.streamBlob(ctx, d)
		}
		if data == nil {
			data, err = fetchBytes(ctx, p.blobs, d)
			if err != nil {
				return err
			}
		}
		if p.batch != nil {
			return p.batch.PushSmallBlob(ctx, d, data)
		}
		return p.repo.Blobs().Push(ctx, registry.PlainDescriptor(d), bytes.NewReader(data))
	}))
	if err := once.(func() error)(); err != nil && !errors.Is(err, errdef.ErrAlreadyExists) {
		return fmt.Errorf("upload the signature's blob %s: %w", d.Digest, err)
	}
	return nil
}

func (p *publication) streamBlob(ctx context.Context, d ocispec.Descriptor) error {
	reader, err := p.blobs.Fetch(ctx, registry.PlainDescriptor(d))
	if err != nil {
		return err
	}
	defer reader.Close()
	return p.repo.Blobs().Push(ctx, registry.PlainDescriptor(d), reader)
}

func (p *publication) pushTagged(ctx context.Context, m blob, tag string) error {
	if err := registry.PushManifest(ctx, p.repo, m.Descriptor, m.bytes, tag); err != nil {
		return fmt.Errorf("write the tag %s: %w", tag, err)
	}
	return nil
}
