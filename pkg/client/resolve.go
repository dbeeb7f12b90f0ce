package client

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/audit"
	"lading.dev/lading/pkg/kube"
)

var (
	// ErrUnknownRevision means that no deployed name or revision matches an abbreviated reference.
	ErrUnknownRevision = errors.New("matches no deployed name or revision")
	// ErrAmbiguousRevision means that a short digest matches several digests.
	ErrAmbiguousRevision = errors.New("matches several revisions")
)

var (
	digestPattern       = regexp.MustCompile(`^(sha256:)?[0-9a-f]{7,64}$`)
	namePattern         = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?$`)
	fullReferenceSuffix = regexp.MustCompile(`/.*@sha256:[0-9a-f]{64}$`)
)

// IsAbbreviated reports whether input is NAME, DIGEST, NAME@DIGEST or REPOSITORY@DIGEST, and not a full reference.
// DIGEST has at least 7 hexadecimal digits.
func IsAbbreviated(input string) bool {
	_, digest, hasDigest := strings.Cut(input, "@")
	if hasDigest {
		return digestPattern.MatchString(digest) && !fullReferenceSuffix.MatchString(input)
	}
	return digestPattern.MatchString(input) || namePattern.MatchString(input)
}

// FindRevision returns the artifact whose digest starts with digest, among all that bundle has a record of.
func FindRevision(bundle *v1alpha1.Bundle, digest string) (v1alpha1.Artifact, error) {
	return selectArtifact(ListArtifacts(bundle), digest)
}

// ResolveReference returns the artifact that input, which is NAME, DIGEST or NAME@DIGEST, identifies in namespace. A
// name alone is the current revision of the Bundle or, if there is none, of the Release.
//
// The result is what the API server says, so it must not be signed without verification.
func ResolveReference(ctx context.Context, c client.Reader, namespace, input string) (v1alpha1.Artifact, error) {
	scope, digest, hasDigest := strings.Cut(input, "@")
	var candidates []v1alpha1.Artifact
	var err error
	if namePattern.MatchString(scope) {
		candidates, err = listDeployedArtifacts(ctx, c, client.InNamespace(namespace), client.MatchingFields{"metadata.name": scope})
	}
	switch {
	case err != nil:
		return v1alpha1.Artifact{}, err
	case !hasDigest && len(candidates) > 0:
		return candidates[0], nil
	case !hasDigest && digestPattern.MatchString(input):
		digest = input
		candidates, err = listDeployedArtifacts(ctx, c, client.InNamespace(namespace))
	}
	if err != nil {
		return v1alpha1.Artifact{}, err
	}
	artifact, err := selectArtifact(candidates, digest)
	if err != nil {
		return artifact, fmt.Errorf("%s %w in namespace %s", input, errors.Unwrap(err), namespace)
	}
	return artifact, nil
}

// SearchRepositories returns the artifact whose digest starts with input, in a repository that namespace deploys from.
// It finds what no Bundle has a record of: a member of an application, or a revision that has left the history.
// If input is not a digest, or no repository has it, the result is the zero value.
func SearchRepositories(ctx context.Context, c client.Reader, registryClient *registry.Client, namespace, input string) (registry.Reference, error) {
	if !digestPattern.MatchString(input) {
		return registry.Reference{}, nil
	}
	artifacts, err := listDeployedArtifacts(ctx, c, client.InNamespace(namespace))
	errs := []error{err}
	searched := map[string]bool{}
	for _, artifact := range artifacts {
		if searched[artifact.Repository] {
			continue
		}
		searched[artifact.Repository] = true
		reference, err := registryClient.ExpandDigest(ctx, artifact.Repository, input)
		if err == nil {
			return reference, nil
		}
		if !errors.Is(err, registry.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	return registry.Reference{}, errors.Join(errs...)
}

// listDeployedArtifacts returns the artifacts of the selected Bundles, each one's current artifact first. If there are
// none, it returns those of the Releases.
func listDeployedArtifacts(ctx context.Context, c client.Reader, options ...client.ListOption) ([]v1alpha1.Artifact, error) {
	var artifacts []v1alpha1.Artifact
	var bundles v1alpha1.BundleList
	bundleErr := c.List(ctx, &bundles, options...)
	for i := range bundles.Items {
		artifacts = append(artifacts, ListArtifacts(&bundles.Items[i])...)
	}
	if len(artifacts) > 0 || !isNilOrUnavailable(bundleErr) {
		return artifacts, kube.ClassifyError(bundleErr)
	}
	var releases v1alpha1.ReleaseList
	releaseErr := c.List(ctx, &releases, options...)
	for _, release := range releases.Items {
		artifacts = append(artifacts, release.Spec.Artifact)
		if release.Status.AppliedDigest != "" {
			artifacts = append(artifacts, v1alpha1.Artifact{Repository: release.Spec.Repository, Digest: release.Status.AppliedDigest})
		}
	}
	switch {
	case !isNilOrUnavailable(releaseErr):
		return nil, releaseErr
	case releaseErr != nil:
		return nil, kube.ClassifyError(bundleErr)
	}
	return artifacts, nil
}

// isNilOrUnavailable reports whether err allows trying the other kind: a hub and an agent have different CRDs and Roles.
func isNilOrUnavailable(err error) bool {
	return err == nil || meta.IsNoMatchError(err) || apierrors.IsForbidden(err)
}

// ListArtifacts returns every artifact that bundle has a record of, the current one first.
func ListArtifacts(bundle *v1alpha1.Bundle) []v1alpha1.Artifact {
	artifacts := []v1alpha1.Artifact{bundle.Spec.Artifact}
	for _, revision := range bundle.Status.History {
		artifacts = append(artifacts, revision.Artifact)
	}
	if bundle.Status.Proven != nil {
		artifacts = append(artifacts, bundle.Status.Proven.Artifact)
	}
	for _, pin := range bundle.Spec.Pins {
		artifacts = append(artifacts, pin.Artifact)
	}
	for _, entry := range audit.ReadLog(bundle) {
		artifacts = append(artifacts, v1alpha1.Artifact{Repository: bundle.Spec.Repository, Digest: entry.Digest})
	}
	return artifacts
}

// selectArtifact returns the first of candidates that digest identifies.
func selectArtifact(candidates []v1alpha1.Artifact, digest string) (v1alpha1.Artifact, error) {
	matches := slices.DeleteFunc(slices.Clone(candidates), func(artifact v1alpha1.Artifact) bool { return !matchesDigest(digest, artifact.Digest) })
	if len(matches) == 0 {
		return v1alpha1.Artifact{}, fmt.Errorf("%s %w", digest, ErrUnknownRevision)
	}
	if slices.ContainsFunc(matches, func(artifact v1alpha1.Artifact) bool { return artifact.Digest != matches[0].Digest }) {
		return v1alpha1.Artifact{}, fmt.Errorf("%s %w", digest, ErrAmbiguousRevision)
	}
	return matches[0], nil
}
