package artifacts

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/pkg/parallel"
)

// Description describes one artifact in a registry. None of it has been verified against a signature.
type Description struct {
	Name      string             `json:"name"`
	Kind      format.Kind        `json:"kind"`
	Reference registry.Reference `json:"reference"`
	// Form is artifact, or image for one that was packed with format.AsImage.
	Form string `json:"form"`
	// Size is the number of bytes that a first pull downloads.
	Size int64 `json:"size"`
	// Signatures has the format and the claimed signer of each signature.
	Signatures []string             `json:"signatures"`
	Layers     []Part               `json:"layers,omitempty"`
	Requires   []string             `json:"requires,omitempty"`
	Sources    []format.Source      `json:"sources,omitempty"`
	Images     []format.LockedImage `json:"images,omitempty"`
	Options    json.RawMessage      `json:"options,omitempty"`
	Files      []Part               `json:"files,omitempty"`
	// Prune and Members describe an application.
	Prune   bool                `json:"prune,omitempty"`
	Members []MemberDescription `json:"members,omitempty"`
	// Intent is the content of a deployment intent.
	Intent *format.Intent `json:"intent,omitempty"`
	// Dependencies are the artifacts that one of any other kind refers to.
	Dependencies []digest.Digest `json:"dependencies,omitempty"`
}

// Part is a layer or a file.
type Part struct {
	Path   string        `json:"path"`
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest"`
}

// MemberDescription describes one bundle of an application.
type MemberDescription struct {
	Name      string             `json:"name"`
	Reference registry.Reference `json:"reference"`
	Size      int64              `json:"size"`
	// Error is the reason why the member cannot be read.
	Error string `json:"error,omitempty"`
}

// Inspect describes the artifact at ref. It fetches layers only if withFiles is set.
func Inspect(ctx context.Context, client *registry.Client, ref registry.Reference, withFiles bool) (*Description, error) {
	descriptor, root, err := client.PullRoot(ctx, ref)
	if err != nil {
		return nil, err
	}
	d := &Description{Name: root.Name(), Kind: root.Kind(), Reference: ref, Form: "artifact", Size: descriptor.Size}
	if descriptor.ArtifactType == "" {
		d.Form = "image"
	}
	switch root := root.(type) {
	case *format.Manifest:
		err = d.addBundle(ctx, client, root, withFiles)
	case *format.Application:
		d.addMembers(ctx, client, root, withFiles)
	case *format.IntentManifest:
		d.Intent = root.Intent
	default:
		d.Dependencies = root.Dependencies()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	d.Signatures, err = describeSignatures(ctx, client, ref)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, registry.ClassifyError(err))
	}
	return d, nil
}

// addMembers describes each member, or why it cannot be read. Each file's path starts with its member's name.
func (d *Description) addMembers(ctx context.Context, client *registry.Client, application *format.Application, withFiles bool) {
	d.Prune = application.Prune
	repository := d.Reference.Repository
	bundles, errs := parallel.MapAll(concurrency, application.Members, func(member format.Member) (*Description, error) {
		bundle := &Description{Reference: registry.Reference{Repository: repository, Digest: member.Digest}, Size: member.ManifestSize}
		manifest, err := client.PullMemberManifest(ctx, repository, member)
		if err != nil {
			return bundle, err
		}
		return bundle, member.WrapError(bundle.addBundle(ctx, client, manifest, withFiles))
	})
	for i, bundle := range bundles {
		member := MemberDescription{Name: application.Members[i].Name, Reference: bundle.Reference, Size: bundle.Size}
		if errs[i] != nil {
			member.Error = errs[i].Error()
		}
		d.Members = append(d.Members, member)
		d.Size += bundle.Size
		for _, file := range bundle.Files {
			file.Path = member.Name + "/" + file.Path
			d.Files = append(d.Files, file)
		}
	}
}

func (d *Description) addBundle(ctx context.Context, client *registry.Client, manifest *format.Manifest, withFiles bool) (err error) {
	b := &format.Bundle{}
	if withFiles {
		b, err = manifest.Unpack(ctx, client.NewBlobReader(d.Reference.Repository))
	} else {
		b.Config, err = manifest.ReadConfig(ctx, client.NewBlobReader(d.Reference.Repository))
	}
	if err != nil {
		return err
	}
	d.Requires = b.Config.Requires
	d.Sources = b.Config.Sources
	d.Images = b.Config.Images
	d.Options = b.Config.Spec
	if manifest.Config.Data == nil {
		d.Size += manifest.Config.Size
	}
	for _, layer := range manifest.Layers {
		d.Size += layer.Size
		d.Layers = append(d.Layers, Part{Path: layer.Annotations[format.AnnotationPath], Size: layer.Size, Digest: layer.Digest})
	}
	for _, path := range slices.Sorted(maps.Keys(b.Files)) {
		d.Files = append(d.Files, Part{Path: path, Size: int64(len(b.Files[path])), Digest: digest.FromBytes(b.Files[path])})
	}
	return nil
}

func describeSignatures(ctx context.Context, client *registry.Client, ref registry.Reference) ([]string, error) {
	repo, err := client.Repository(ref.Repository)
	if err != nil {
		return nil, err
	}
	set, err := signature.Fetch(ctx, repo, ref.Digest)
	if err != nil {
		return nil, err
	}
	descriptions := []string{}
	for _, s := range set {
		// Attestations and unreadable entries are not signatures.
		claim, err := s.ParseStatement(ref.Digest)
		if err != nil {
			continue
		}
		description := ".sig tag"
		if len(s.Bundle) > 0 {
			description = "Sigstore bundle"
		}
		if key, named := claim.KeyHint(); named {
			description += " by " + key.String()
		} else if claim.IsKeyless() {
			description += " by a keyless identity"
		}
		descriptions = append(descriptions, description)
	}
	return descriptions, nil
}
