package signature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/parallel"
)

const (
	// maxStatementSubjects is the number of subjects that share one Sigstore bundle. Each adds about 110 bytes to it.
	maxStatementSubjects = 100
	// maxConcurrentSubjects bounds the subjects in one step, each of which has at most two requests in flight.
	maxConcurrentSubjects = 24
)

// batchEntry is the signature of one subject, in both formats.
type batchEntry struct {
	subject ocispec.Descriptor
	// signBundle returns the Sigstore bundle that the subject shares with others.
	signBundle func() (blob, error)

	publication *publication
	bundle      *manifest
	simple      ocispec.Descriptor
	// mayHaveOverwritten is set before the shared tags are written without a read.
	mayHaveOverwritten bool
	// isWritten is set once those writes have succeeded.
	isWritten bool
}

// signUnsigned signs subjects that had no signature when the batch was listed. Two lists of the tags replace the
// requests with which a publication detects other signers, since every signer stores a record before it touches a
// shared tag:
//
//  1. Store each subject's Sigstore bundle under its first-signer tag, and list the tags.
//  2. If a subject has only that tag, write its shared tags without reading them. A list that lags lacks the tag.
//  3. List the tags again. A subject with any other tag, or that step 2 left out, follows the protocol of publication.
func (b *batchSigner) signUnsigned(ctx context.Context, subjects []ocispec.Descriptor) error {
	entries := b.newEntries(ctx, subjects)
	if err := parallel.ForEach(ctx, maxConcurrentSubjects, entries, b.storeFirstRecord); err != nil {
		return err
	}
	listed, err := b.relistTags(ctx)
	if err != nil {
		return err
	}
	writeErr := parallel.ForEach(ctx, maxConcurrentSubjects, entries, func(ctx context.Context, entry *batchEntry) error {
		subject := entry.subject.Digest
		if !slices.Equal(listSubjectTags(listed, subject), []string{formatFirstSignerTag(subject, b.signer)}) {
			return nil
		}
		return entry.overwriteSharedTags(ctx)
	})
	// Even after a failure, the signatures that were overwritten are restored.
	listed, err = b.relistTags(ctx)
	if err != nil {
		return cmp.Or(writeErr, err)
	}
	return cmp.Or(writeErr, parallel.ForEach(ctx, maxConcurrentSubjects, entries, func(ctx context.Context, entry *batchEntry) error {
		if (entry.isWritten && b.isSoleSigner(listed, entry.subject.Digest)) || (writeErr != nil && !entry.mayHaveOverwritten) {
			return nil
		}
		return b.publishEntry(ctx, entry)
	}))
}

func (b *batchSigner) relistTags(ctx context.Context) (*registry.Batch, error) {
	listed, err := b.batch.Relist(ctx, signatureTagPrefix)
	if err != nil {
		return nil, fmt.Errorf("list the signatures of concurrent signers: %w", err)
	}
	return listed, nil
}

func (b *batchSigner) newEntries(ctx context.Context, subjects []ocispec.Descriptor) []*batchEntry {
	var entries []*batchEntry
	for chunk := range slices.Chunk(subjects, maxStatementSubjects) {
		digests := make([]digest.Digest, len(chunk))
		signBundle := sync.OnceValues(func() (blob, error) { return b.signer.signBundle(ctx, digests...) })
		for i, subject := range chunk {
			digests[i] = subject.Digest
			entries = append(entries, &batchEntry{subject: subject, signBundle: signBundle})
		}
	}
	return entries
}

// storeFirstRecord signs the subject of entry, uploads all blobs, and writes the first-signer tag if the registry allows that.
func (b *batchSigner) storeFirstRecord(ctx context.Context, entry *batchEntry) error {
	p := &publication{repo: b.repo, subject: entry.subject.Digest, needsIndex: b.needsIndex(), batch: b.batch}
	entry.publication = p
	bundle, err := entry.signBundle()
	if err != nil {
		return err
	}
	p.blobs = registry.NewBytesFetcher(bundle.bytes)
	entry.bundle = newBundleManifest(entry.subject, bundle.Descriptor)
	entry.simple, err = b.signer.signSimple(ctx, b.repo, p.subject)
	if err != nil {
		return err
	}
	// These uploads precede the list, which keeps the time between that and the writes of the shared tags short.
	simple, config := newSimpleManifest(entry.simple)
	if err := p.uploadManifestBlobs(ctx, simple, config); err != nil {
		return err
	}
	err = p.pushManifest(ctx, entry.bundle, emptyConfig, formatFirstSignerTag(p.subject, b.signer))
	if registry.IsManifestTypeRejected(err) || errors.Is(err, registry.ErrTagImmutable) {
		return nil
	}
	return err
}

func (e *batchEntry) overwriteSharedTags(ctx context.Context) error {
	p := e.publication
	e.mayHaveOverwritten = true
	simple, _ := newSimpleManifest(e.simple)
	err := p.pushTagged(ctx, simple.blob, formatSimpleTag(p.subject))
	if err == nil && p.needsIndex {
		err = p.pushTagged(ctx, newIndexManifest([]ocispec.Descriptor{e.bundle.toReferrerDescriptor()}), formatIndexTag(p.subject))
	}
	e.isWritten = err == nil
	if errors.Is(err, registry.ErrTagImmutable) {
		return nil
	}
	return err
}

// publishEntry stores the records of entry, merges them into the shared tags, and writes the receipt.
func (b *batchSigner) publishEntry(ctx context.Context, entry *batchEntry) error {
	p := entry.publication
	records, err := p.pushRecords(ctx, []*manifest{entry.bundle}, []ocispec.Descriptor{entry.simple})
	if err != nil {
		return err
	}
	firstAttempt := 0
	if entry.mayHaveOverwritten {
		firstAttempt = 1
	}
	if err := p.mergeRecords(ctx, records, firstAttempt); err != nil {
		return err
	}
	return b.pushReceipt(ctx, p.subject, records[len(records)-1])
}
