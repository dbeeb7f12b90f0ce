package transfer

import (
	"context"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/channel"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/pkg/parallel"
)

// Selection names the bundles and images to transfer.
type Selection struct {
	Bundles []registry.Reference
	// Channels are transferred with their intents and all that those name.
	Channels []channel.Reference
	// ListImages, if set, returns the images that a bundle uses.
	ListImages func(context.Context, *format.Bundle) ([]string, error)
	// Images are transferred in addition to those of the bundles.
	Images []string
	// SkipImages are path.Match patterns for the images, or image repositories, to omit.
	SkipImages []string
	// Platforms, if any, are the only platforms of each image to transfer, as OS/ARCHITECTURE[/VARIANT].
	Platforms []string
}

// Resolve fetches the manifests of the selected bundles and images and of their signatures. It returns the bundles first.
func Resolve(ctx context.Context, client *registry.Client, selection Selection) ([]*Item, error) {
	platforms, err := parsePlatforms(selection.Platforms)
	if err != nil {
		return nil, err
	}
	bundles, err := selection.loadBundles(ctx, client)
	if err != nil {
		return nil, err
	}
	channelItems, err := selection.resolveChannels(ctx, client)
	if err != nil {
		return nil, err
	}
	bundles = append(bundles, channelItems...)
	selection.Bundles = listDeployable(bundles)
	imageRefs, err := selection.collectImages(ctx, client)
	if err != nil {
		return nil, err
	}
	images, err := parallel.Map(ctx, concurrency, imageRefs, func(ctx context.Context, image imageRef) (*Item, error) {
		item := &Item{Kind: KindImage, Repository: image.repository, Tag: image.tag}
		if err := item.loadFromRegistry(ctx, client, image.tagOrDigest); err != nil {
			return nil, image.wrapError(err)
		}
		if err := item.selectPlatforms(ctx, platforms); err != nil {
			return nil, image.wrapError(err)
		}
		if err := item.checkSignatureSubjects(ctx); err != nil {
			return nil, image.wrapError(err)
		}
		return item, nil
	})
	return append(bundles, images...), err
}

func (i *Item) loadFromRegistry(ctx context.Context, client *registry.Client, tagOrDigest string) error {
	repo, err := client.Repository(i.Repository)
	if err != nil {
		return err
	}
	root, rootData, err := registry.FetchManifest(ctx, repo, tagOrDigest)
	if err != nil {
		return err
	}
	i.Root = root
	i.source = registryFetcher{repo: repo}
	if i.Tag == "" {
		i.Tag = formatImageTag(root.Digest)
	}
	if err := i.loadContent(ctx, rootData); err != nil {
		return err
	}
	// Each platform's manifest can have signatures, in addition to the index.
	subjects := i.contentGraph.manifests
	if i.getApplication() != nil {
		subjects, err = i.selectSignedManifests(ctx, repo)
		if err != nil {
			return err
		}
	}
	signatures, err := parallel.Map(ctx, concurrency, subjects, func(ctx context.Context, subject node) ([]signature.Manifest, error) {
		return signature.ListManifests(ctx, repo, subject.descriptor.Digest)
	})
	if err != nil {
		return registry.ClassifyError(err)
	}
	for index, manifests := range signatures {
		for _, manifest := range manifests {
			i.signatures = append(i.signatures, storedSignature{manifest: manifest, subject: subjects[index].descriptor.Digest})
		}
	}
	return i.loadSignatures(ctx)
}

// registryFetcher is a content.Fetcher that resumes interrupted blob downloads.
type registryFetcher struct{ repo *remote.Repository }

func (f registryFetcher) Fetch(ctx context.Context, target ocispec.Descriptor) (io.ReadCloser, error) {
	switch target.MediaType {
	case ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex, registry.MediaTypeDockerManifest, registry.MediaTypeDockerList:
		return f.repo.Manifests().Fetch(ctx, target)
	}
	return registry.OpenBlob(ctx, f.repo, target, 0)
}
