package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
)

// minTagDigestLength is the smallest number of a digest's hexadecimal digits with which Lading ends a tag.
const minTagDigestLength = 16

// HasTag reports whether tag is known to point to manifest. Registries with immutable tags refuse to set it again.
// It returns false if the registry denies the lookup, because the write that follows may still be allowed.
func HasTag(ctx context.Context, repo *remote.Repository, tag string, manifest ocispec.Descriptor) (bool, error) {
	current, err := repo.Resolve(ctx, tag)
	switch {
	case IsBlockedByPolicy(err):
		// The tag exists, and only its name can tell what it points to.
		encoded := manifest.Digest.Encoded()
		return strings.HasSuffix(tag, encoded) || strings.HasSuffix(tag, encoded[:minTagDigestLength]), nil
	case errors.Is(err, ErrNotFound), HasStatus(err, http.StatusForbidden):
		return false, nil
	}
	return current.Digest == manifest.Digest, ClassifyError(err)
}

// TagExists reports whether tag points to any manifest, even one that the registry's policy blocks.
func TagExists(ctx context.Context, repo *remote.Repository, tag string) (bool, error) {
	_, err := repo.Resolve(ctx, tag)
	switch {
	case err == nil, IsBlockedByPolicy(err):
		return true, nil
	case errors.Is(err, ErrNotFound):
		return false, nil
	}
	return false, ClassifyError(err)
}

// ListTags returns the sorted tags that start with prefix, including those that were just written.
//
// Quay caches each page of the tag list by its query, so the list is also read from a unique position just before
// prefix. That alone is not enough, because other registries list nothing after a tag that does not exist.
func ListTags(ctx context.Context, repo *remote.Repository, prefix string) ([]string, error) {
	tags, err := orasregistry.Tags(ctx, repo)
	if err != nil {
		return nil, ClassifyError(err)
	}
	// An error means that the registry does not support the position, and the first list is all that it has.
	uncached, _ := listTagsAfter(ctx, repo, newPositionBefore(prefix), prefix)
	tags = slices.DeleteFunc(append(tags, uncached...), func(tag string) bool { return !strings.HasPrefix(tag, prefix) })
	slices.Sort(tags)
	return slices.Compact(tags), nil
}

// listTagsAfter reads the pages of tags that follow position, up to the page that ends after the tags with prefix.
//
// The Link header is optional, so a last page of exactly repo.TagListPageSize tags is followed by another request.
func listTagsAfter(ctx context.Context, repo *remote.Repository, position, prefix string) ([]string, error) {
	var tags []string
	for {
		var lastPage []string
		previousCount := len(tags)
		err := repo.Tags(ctx, position, func(page []string) error {
			lastPage = page
			tags = append(tags, page...)
			if len(page) > 0 && page[len(page)-1] > prefix && !strings.HasPrefix(page[len(page)-1], prefix) {
				return errEndOfPrefix
			}
			return nil
		})
		if errors.Is(err, errEndOfPrefix) {
			return tags, nil
		}
		if err != nil || len(lastPage) == 0 || len(lastPage) != repo.TagListPageSize {
			return tags, err
		}
		position = lastPage[len(lastPage)-1]
		// Some registries restart at the first tag if none follows position.
		if slices.Contains(tags[:previousCount], position) {
			return tags, nil
		}
	}
}

var errEndOfPrefix = errors.New("the page ends after the tags with the prefix")

// newPositionBefore returns a random tag that sorts just before prefix, even in a collation that ignores punctuation.
func newPositionBefore(prefix string) string {
	trimmed := strings.TrimRight(prefix, "0.-_")
	return trimmed[:max(0, len(trimmed)-1)] + "0" + strings.ToLower(rand.Text())
}

// missingTagClient changes a 403 for a tag to a 404 if the tag list does not have that tag. An Artifactory virtual
// repository responds with 403 to a missing tag. Treating every 403 that way would let a signer overwrite signatures.
type missingTagClient struct {
	next remote.Client
	repo *remote.Repository
}

func (c *missingTagClient) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.next.Do(req)
	if err != nil || resp.StatusCode != http.StatusForbidden || req.Method != http.MethodGet && req.Method != http.MethodHead {
		return resp, err
	}
	tag, isManifest := strings.CutPrefix(req.URL.Path, "/v2/"+c.repo.Reference.Repository+"/manifests/")
	if !isManifest || strings.Contains(tag, ":") {
		return resp, nil
	}
	tags, listErr := orasregistry.Tags(req.Context(), c.repo)
	if listErr == nil && !slices.Contains(tags, tag) || HasStatus(listErr, http.StatusNotFound) {
		resp.StatusCode = http.StatusNotFound
	}
	return resp, nil
}
