package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/parallel"
)

const (
	maxIndexBytes = 64 << 20
	maxEntries    = 1_000_000
)

var (
	// ErrTruncated means that the file ends before the tar trailer.
	ErrTruncated = errors.New("the archive is truncated")
	// ErrCorrupt means that the file is not a tar of an OCI layout, or that its content does not match its digests.
	ErrCorrupt = errors.New("invalid archive")
)

// Reader reads an archive. It is safe for concurrent use.
type Reader struct {
	// Index is the content of index.json.
	Index ocispec.Index

	file    *tarFile
	entries map[string]span
}

// span is the position of an entry's content in the file.
type span struct{ offset, size int64 }

// Open reads the tar headers and the index of the archive name. It does not read the blobs.
// For a split archive, name is the name without the suffix, or that of any part.
func Open(name string) (*Reader, error) {
	file, err := openTarFile(name)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, entries: map[string]span{}}
	err = r.scanEntries()
	if err == nil {
		err = r.readIndex()
	}
	if err != nil {
		_ = file.close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return r, nil
}

// Close closes the files.
func (r *Reader) Close() error { return r.file.close() }

func (r *Reader) scanEntries() error {
	truncatedErr := fmt.Errorf("%w: the file ends after %d bytes; copy it again", ErrTruncated, r.file.size)
	stream := io.NewSectionReader(r.file, 0, r.file.size)
	tarReader := tar.NewReader(stream)
	var end int64
	for range maxEntries {
		header, err := tarReader.Next()
		switch {
		case errors.Is(err, io.EOF) && end+tarTrailerSize <= r.file.size:
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF) && end == 0:
			return fmt.Errorf("%w, or check that it is from lading export", truncatedErr)
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return truncatedErr
		case err != nil && end == 0:
			return fmt.Errorf("%w: not a tar file; if it was compressed, decompress it first", ErrCorrupt)
		case err != nil:
			return fmt.Errorf("%w: %w at byte %d; copy the file again", ErrCorrupt, err, end)
		}
		offset, _ := stream.Seek(0, io.SeekCurrent)
		if header.Typeflag == tar.TypeReg {
			r.entries[path.Clean(header.Name)] = span{offset: offset, size: header.Size}
			end = offset + padToBlock(header.Size)
		}
	}
	return fmt.Errorf("the archive has more than %d entries; export fewer bundles at once", maxEntries)
}

func (r *Reader) readIndex() error {
	entry, found := r.entries[ocispec.ImageIndexFile]
	if !found || entry.size > maxIndexBytes {
		return fmt.Errorf("%w: %s is missing or larger than %d MiB; use a file that lading export wrote", ErrCorrupt, ocispec.ImageIndexFile, maxIndexBytes>>20)
	}
	if err := json.NewDecoder(io.NewSectionReader(r.file, entry.offset, entry.size)).Decode(&r.Index); err != nil {
		return fmt.Errorf("%w: %s: %w; copy the file again", ErrCorrupt, ocispec.ImageIndexFile, err)
	}
	return nil
}

// Has reports whether the archive contains target.
func (r *Reader) Has(target ocispec.Descriptor) bool {
	_, found := r.findEntry(target.Digest)
	return found
}

func (r *Reader) findEntry(blob digest.Digest) (span, bool) {
	if blob.Validate() != nil {
		return span{}, false
	}
	entry, found := r.entries[blobPath(blob)]
	return entry, found
}

// OpenBlob returns the content of blob, or false if the archive lacks it. It does not verify the digest.
func (r *Reader) OpenBlob(blob digest.Digest) (*io.SectionReader, bool) {
	entry, found := r.findEntry(blob)
	return io.NewSectionReader(r.file, entry.offset, entry.size), found
}

// Fetch returns the content of target. It does not verify the digest; see Verify.
func (r *Reader) Fetch(_ context.Context, target ocispec.Descriptor) (io.ReadCloser, error) {
	content, found := r.OpenBlob(target.Digest)
	if !found {
		return nil, fmt.Errorf("%.80q is not in the archive: %w", target.Digest, errdef.ErrNotFound)
	}
	return io.NopCloser(content), nil
}

// Verify checks the size and digest of each of blobs.
func (r *Reader) Verify(ctx context.Context, blobs []ocispec.Descriptor, progress registry.Progress) error {
	for _, blob := range blobs {
		progress.Expect(blob.Size)
	}
	err := parallel.ForEach(ctx, concurrency, blobs, func(ctx context.Context, blob ocispec.Descriptor) error {
		if err := copyBlob(ctx, io.Discard, Blob{Descriptor: blob, Source: r}, progress); err != nil {
			entry, _ := r.findEntry(blob.Digest)
			return fmt.Errorf("%s: %w: %w; copy the file again", strings.Join(r.file.listFileNames(entry), " or "), ErrCorrupt, err)
		}
		return nil
	})
	return cmp.Or(ctx.Err(), err)
}
