package artifacts

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/gc"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/pkg/parallel"
)

// concurrency is the number of artifacts processed at once. It hides a registry's latency.
const concurrency = 16

// Packed is an artifact of any kind that is ready to be pushed.
type Packed struct {
	Name     string
	Artifact *format.Artifact
	// Members are an application's bundles. They are pushed before it, and its signature covers them.
	Members []Packed
}

// Published is an artifact in a registry.
type Published struct {
	Name      string             `json:"name"`
	Reference registry.Reference `json:"reference"`
}

// Pack packs bundles, and returns them in the same order.
func Pack(bundles []*format.Bundle, options ...format.Option) ([]Packed, error) {
	return parallel.MapCPU(bundles, func(bundle *format.Bundle) (Packed, error) {
		artifact, err := format.Pack(bundle, options...)
		if err != nil {
			return Packed{}, fmt.Errorf("%s: %w", bundle.Config.Name, err)
		}
		return Packed{Name: bundle.Config.Name, Artifact: artifact}, nil
	})
}

// PackApplication packs the application name, whose members are results of Pack with the same options.
func PackApplication(name string, prune bool, members []Packed, options ...format.Option) (Packed, error) {
	artifacts := make([]*format.Artifact, len(members))
	for i, member := range members {
		artifacts[i] = member.Artifact
	}
	index, err := format.PackApplication(name, prune, artifacts, options...)
	return Packed{Name: name, Artifact: index, Members: members}, err
}

// Publish pushes artifacts to repository and signs them, and returns them in the same order.
// A nil signer leaves them unsigned. Content and signatures that the repository already has are not pushed again.
func Publish(ctx context.Context, client *registry.Client, repository string, artifacts []Packed, signer *signature.Signer) ([]Published, error) {
	repo, err := client.Repository(repository)
	if err != nil {
		return nil, err
	}
	ctx = registry.WithPushScope(ctx, repo)
	// gc may delete an artifact until its grace period is renewed, so the renewal precedes the push.
	if err := gc.Renew(ctx, client, repo, listDigests(artifacts)); err != nil {
		return nil, err
	}
	if err := pushAndSign(ctx, client, repo, artifacts, signer); err != nil {
		return nil, err
	}
	published := make([]Published, len(artifacts))
	for i, packed := range artifacts {
		published[i] = Published{Name: packed.Name, Reference: registry.Reference{Repository: repo.Reference.String(), Digest: packed.Artifact.Manifest.Digest}}
	}
	return published, nil
}

func pushAndSign(ctx context.Context, client *registry.Client, repo *remote.Repository, artifacts []Packed, signer *signature.Signer) error {
	p := &publisher{client: client, repo: repo, signer: signer}
	manifestCount := len(listDigests(artifacts))
	if len(artifacts) >= registry.MinBatchSize && len(artifacts) == manifestCount {
		p.batch = client.NewBatch(ctx, repo, "")
		p.signsBatch = p.batch != nil && signer != nil
	} else if manifestCount >= registry.MinBatchSize {
		p.batch = client.NewBatch(ctx, repo, format.TagPrefix)
	}
	err := parallel.ForEach(ctx, concurrency, artifacts, func(ctx context.Context, packed Packed) error {
		if err := p.publish(ctx, packed); err != nil {
			return fmt.Errorf("%s: %w", packed.Name, err)
		}
		return nil
	})
	if err != nil || !p.signsBatch {
		return err
	}
	return registry.ClassifyError(signature.SignBatch(ctx, p.batch, repo, listManifests(artifacts), signer))
}

// listDigests returns the digests of artifacts and of their members.
func listDigests(artifacts []Packed) []digest.Digest {
	var digests []digest.Digest
	for _, packed := range artifacts {
		digests = append(digests, packed.Artifact.Manifest.Digest)
		digests = append(digests, listDigests(packed.Members)...)
	}
	return digests
}

// publisher is the state of one pushAndSign.
type publisher struct {
	client *registry.Client
	repo   *remote.Repository
	signer *signature.Signer
	// batch is nil if there are few artifacts.
	batch *registry.Batch
	// signsBatch is whether all artifacts are signed together, after they are pushed.
	signsBatch bool
}

func (p *publisher) publish(ctx context.Context, packed Packed) error {
	err := p.pushWithMembers(ctx, packed)
	if registry.IsBlobUnknown(err) && p.batch != nil {
		// The tag list had a member that was deleted since.
		unbatched := &publisher{client: p.client, repo: p.repo}
		err = unbatched.pushWithMembers(ctx, packed)
	}
	if err != nil || p.signer == nil || p.signsBatch {
		return err
	}
	if err := signature.Sign(ctx, p.repo, packed.Artifact.Manifest, p.signer); err != nil {
		return registry.ClassifyError(err)
	}
	return p.signBlockedMembers(ctx, packed.Members)
}

func (p *publisher) pushWithMembers(ctx context.Context, packed Packed) error {
	err := parallel.ForEach(ctx, concurrency, packed.Members, func(ctx context.Context, member Packed) error {
		return format.Member{Name: member.Name}.WrapError(p.push(ctx, member.Artifact))
	})
	if err != nil {
		return err
	}
	return p.push(ctx, packed.Artifact)
}

func (p *publisher) push(ctx context.Context, artifact *format.Artifact) error {
	switch {
	case p.batch == nil || gc.IsRenewed(p.batch, artifact.Manifest.Digest):
		_, err := p.client.Push(ctx, p.repo.Reference.String(), artifact)
		return err
	case p.batch.HasTag(format.Tag(artifact.Manifest.Digest)):
		return nil
	}
	return p.batch.Push(ctx, artifact)
}

// signBlockedMembers signs each of members if the registry serves only manifests that have a signature of their own.
func (p *publisher) signBlockedMembers(ctx context.Context, members []Packed) error {
	// A member that an earlier push has signed does not show the policy, so a batch checks a new one.
	candidates := members
	if p.batch != nil {
		index := slices.IndexFunc(members, func(member Packed) bool { return !p.batch.HasTag(format.Tag(member.Artifact.Manifest.Digest)) })
		if index < 0 {
			// The last member is signed last, so it shows whether an earlier push was unsigned or interrupted.
			index = len(members) - 1
		}
		candidates = members[max(0, index) : index+1]
	}
	errs := parallel.ForAll(concurrency, candidates, func(member Packed) error {
		_, err := p.repo.Resolve(ctx, member.Artifact.Manifest.Digest.String())
		return err
	})
	if !slices.ContainsFunc(errs, registry.IsBlockedByPolicy) {
		return nil
	}
	return parallel.ForEach(ctx, concurrency, members, func(ctx context.Context, member Packed) error {
		return format.Member{Name: member.Name}.WrapError(registry.ClassifyError(signature.Sign(ctx, p.repo, member.Artifact.Manifest, p.signer)))
	})
}

func listManifests(artifacts []Packed) []ocispec.Descriptor {
	manifests := make([]ocispec.Descriptor, len(artifacts))
	for i, packed := range artifacts {
		manifests[i] = packed.Artifact.Manifest
	}
	return manifests
}
