package signature

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"google.golang.org/protobuf/encoding/protojson"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/registry"
)

// Signer creates signatures with one key or identity. It is safe for concurrent use.
type Signer struct {
	name string
	sign func(context.Context, sign.Content) (*protobundle.Bundle, error)
	// verify returns nil if the statement has a valid signature by this signer.
	verify func(*Statement) error
	// bundleOnly is set if the signer's log entries cannot be stored in a simple signature.
	bundleOnly bool
	// publicKeyPKIX is nil for a keyless signer.
	publicKeyPKIX []byte
}

// String returns the key ID or identity, as it appears in verification errors.
func (s *Signer) String() string { return s.name }

// Sign signs the manifest subject in repo, in both formats. It skips a format in which s has already signed subject.
// Any number of processes can sign one subject concurrently.
func Sign(ctx context.Context, repo *remote.Repository, subject ocispec.Descriptor, s *Signer) error {
	if err := s.signMissingFormats(ctx, repo, subject); err != nil {
		return fmt.Errorf("sign: %w", err)
	}
	return nil
}

func (s *Signer) signMissingFormats(ctx context.Context, repo *remote.Repository, subject ocispec.Descriptor) error {
	found, err := findManifests(ctx, repo, subject.Digest)
	if err != nil {
		return err
	}
	existing, err := fetchLayers(ctx, repo, append(found.simpleLayers(), found.bundleLayers()...))
	if err != nil {
		return err
	}
	var hasSimple, hasBundle bool
	for _, signature := range existing {
		if s.verifySignature(signature, subject.Digest) == nil {
			hasSimple = hasSimple || signature.Bundle == nil
			hasBundle = hasBundle || signature.Bundle != nil
		}
	}
	// The other format may be in a blocked manifest, and each run would then add another signature.
	if found.hasBlocked.Load() && (hasSimple || hasBundle) {
		return nil
	}

	p := &publication{repo: disableIndexUpdates(repo), subject: subject.Digest, needsIndex: !found.hasReferrersAPI, hasSimple: hasSimple}
	// A subject without an artifact type targets a registry that rejects Sigstore bundles, so the bundle is attempted
	// only together with the first simple signature.
	needsBundle := !hasBundle && (!hasSimple || subject.ArtifactType != "")
	bundles, simple, err := s.createSignatures(ctx, p, subject, needsBundle, !hasSimple && !s.bundleOnly)
	if err != nil {
		return err
	}
	return p.publish(ctx, bundles, simple)
}

// createSignatures returns the requested formats of a signature of subject, and sets p.blobs to the Sigstore bundle.
func (s *Signer) createSignatures(ctx context.Context, p *publication, subject ocispec.Descriptor, needsBundle, needsSimple bool) (bundles []*manifest, simple []ocispec.Descriptor, err error) {
	if needsBundle {
		bundle, err := s.signBundle(ctx, subject.Digest)
		if err != nil {
			return nil, nil, err
		}
		p.blobs = registry.NewBytesFetcher(bundle.bytes)
		bundles = append(bundles, newBundleManifest(subject, bundle.Descriptor))
	}
	if needsSimple {
		layer, err := s.signSimple(ctx, p.repo, subject.Digest)
		if err != nil {
			return nil, nil, err
		}
		simple = append(simple, layer)
	}
	return bundles, simple, nil
}

// verifySignature verifies signature as a cluster that trusts s would. New signatures are verified too, so that a KMS
// key with an unsupported algorithm fails at signing time instead of on every cluster.
func (s *Signer) verifySignature(signature Signature, subject digest.Digest) error {
	statement, err := signature.ParseStatement(subject)
	if err == nil {
		err = s.verify(statement)
	}
	if err != nil {
		return fmt.Errorf("the signature by %s does not verify: %w", s, err)
	}
	return nil
}

// signBundle returns one Sigstore bundle whose statement names all subjects.
func (s *Signer) signBundle(ctx context.Context, subjects ...digest.Digest) (blob, error) {
	statement := inTotoStatement{Type: statementType, PredicateType: signPredicateType}
	for _, subject := range subjects {
		statement.Subject = append(statement.Subject, inTotoSubject{Digest: map[string]string{subject.Algorithm().String(): subject.Encoded()}})
	}
	payload := newJSONBlob("", statement)
	bundle, err := s.sign(ctx, &sign.DSSEData{Data: payload.bytes, PayloadType: statementMediaType})
	if err != nil {
		return blob{}, err
	}
	data, err := protojson.Marshal(bundle)
	if err != nil {
		return blob{}, err
	}
	return newBlob(bundleMediaType, data), s.verifySignature(Signature{Bundle: data}, subjects[0])
}

// signSimple returns the signature's layer. The payload is also embedded in the descriptor, which saves verifiers a request.
func (s *Signer) signSimple(ctx context.Context, repo *remote.Repository, subject digest.Digest) (ocispec.Descriptor, error) {
	payload := newSimplePayload(repo.Reference.Registry+"/"+repo.Reference.Repository, subject)
	bundle, err := s.sign(ctx, &sign.PlainData{Data: payload.bytes}) //nolint:staticcheck // DataReader needs a streaming Keypair.
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	layer := payload.Descriptor
	layer.Data = payload.bytes
	layer.Annotations, err = buildSimpleAnnotations(payload.bytes, bundle)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return layer, s.verifySignature(Signature{Payload: payload.bytes, Annotations: layer.Annotations}, subject)
}
