package signature

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/parallel"
)

// batchSigner is the state of one SignBatch.
type batchSigner struct {
	signer *Signer
	batch  *registry.Batch
	// repo is a result of disableIndexUpdates.
	repo *remote.Repository
	// needsIndex reports whether the registry lacks the referrers API. Only its first call sends a request.
	needsIndex func() bool
}

// SignBatch is Sign for one or more subjects. batch must have listed all tags of repo.
//
// The tags of a subject show when s has finished it, and a later SignBatch sends no request for that subject.
func SignBatch(ctx context.Context, batch *registry.Batch, repo *remote.Repository, subjects []ocispec.Descriptor, s *Signer) error {
	b := &batchSigner{signer: s, batch: batch, repo: disableIndexUpdates(repo)}
	b.needsIndex = sync.OnceValue(func() bool {
		_, hasReferrersAPI, _ := listReferrers(ctx, repo, subjects[0].Digest) // After a failure, the index tag is written too.
		return !hasReferrersAPI
	})
	var unsigned, others []ocispec.Descriptor
	for _, subject := range subjects {
		switch {
		case len(listSubjectTags(batch, subject.Digest)) == 0:
			unsigned = append(unsigned, subject)
		case b.isSoleSigner(batch, subject.Digest):
		case !batch.HasTag(formatReceiptTag(subject.Digest, s)) || !batch.HasTag(formatSimpleTag(subject.Digest)):
			others = append(others, subject)
		}
	}
	if len(unsigned) < registry.MinBatchSize || s.bundleOnly {
		others = append(others, unsigned...)
	} else if err := b.signUnsigned(ctx, unsigned); err != nil {
		return fmt.Errorf("sign: %w", err)
	}
	return parallel.ForEach(ctx, maxConcurrentRequests, others, func(ctx context.Context, subject ocispec.Descriptor) error {
		if err := b.resumeUnsigned(ctx, subject.Digest); err != nil {
			return fmt.Errorf("sign: %w", err)
		}
		if err := Sign(ctx, repo, subject, s); err != nil {
			return err
		}
		return b.addReceipt(ctx, subject.Digest)
	})
}

func listSubjectTags(listed *registry.Batch, subject digest.Digest) []string {
	return listed.ListTagsWithPrefix(formatIndexTag(subject))
}

// isSoleSigner reports whether subject has exactly the tags that signUnsigned writes if it meets no other signer.
func (b *batchSigner) isSoleSigner(listed *registry.Batch, subject digest.Digest) bool {
	tags := listSubjectTags(listed, subject)
	expected := []string{formatIndexTag(subject), formatFirstSignerTag(subject, b.signer), formatSimpleTag(subject)}
	return slices.Equal(tags, expected) || (slices.Equal(tags, expected[1:]) && !b.needsIndex())
}

// resumeUnsigned merges all records into the shared tags, if a signUnsigned of subject may have been interrupted.
func (b *batchSigner) resumeUnsigned(ctx context.Context, subject digest.Digest) error {
	tag := formatFirstSignerTag(subject, b.signer)
	if !b.batch.HasTag(tag) {
		return nil
	}
	record, err := fetchTagged(ctx, b.repo, tag)
	if err != nil || record == nil {
		return err
	}
	p := &publication{repo: b.repo, subject: subject, needsIndex: b.needsIndex()}
	return p.mergeRecords(ctx, []*manifest{record}, 1)
}

// addReceipt points the receipt tag at the manifest under the .sig tag, if that has a signature by the signer.
func (b *batchSigner) addReceipt(ctx context.Context, subject digest.Digest) error {
	current, err := fetchTagged(ctx, b.repo, formatSimpleTag(subject))
	if err != nil {
		return err
	}
	signatures, err := fetchLayers(ctx, b.repo, current.simpleLayers())
	if err != nil || !b.signer.HasSigned(subject, signatures) {
		return err
	}
	return b.pushReceipt(ctx, subject, current)
}

func (b *batchSigner) pushReceipt(ctx context.Context, subject digest.Digest, signed *manifest) error {
	p := &publication{repo: b.repo, subject: subject}
	err := p.pushTagged(ctx, signed.blob, formatReceiptTag(subject, b.signer))
	if errors.Is(err, registry.ErrTagImmutable) {
		// Another process with the same signer has written it.
		return nil
	}
	return err
}
