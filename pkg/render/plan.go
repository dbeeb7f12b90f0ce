// Package render turns a bundle and a cluster's facts into a Helm chart, its values and its objects.
// The agent and the CLI share it. It uses neither the disk nor the network.
//
// A Plan evaluates no template, kustomization or YAML file itself. It sends a job to a worker process (client.go), which
// builds the same Plan (serve.go), evaluates it under limits of time and memory, and returns a result of bounded size.
package render

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"sync"
	"sync/atomic"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/bundle/spec"
	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/render/kustomize"
	"lading.dev/lading/pkg/render/values"
	"lading.dev/lading/pkg/target"
)

// Options are the render settings that come from the cluster or the command, rather than from the bundle.
type Options struct {
	// Decrypt returns the plaintext of a SOPS file.
	Decrypt func(name string, data []byte) ([]byte, error) `json:"-"`
	// Mask, if Decrypt is nil, replaces each encrypted value with a placeholder. The output is for display only.
	Mask bool
	// RewriteImage, if set, returns the reference to use in place of a container image.
	RewriteImage func(string) string `json:"-"`
	// RewriteRules is any string that changes whenever the rules of RewriteImage do. It is part of the fingerprint.
	RewriteRules string
	// RequirePinnedImages makes a render fail with ErrUnpinnedImage if an image has no digest.
	RequirePinnedImages bool
	// KubeVersion is .Capabilities.KubeVersion for Plan.Render, such as v1.34.0. The default is client-go's version.
	KubeVersion string
	// APIVersions are added to the built-in .Capabilities.APIVersions for Plan.Render.
	APIVersions []string
}

// Plan is one bundle resolved for one cluster. It is safe for concurrent use.
type Plan struct {
	Name, ReleaseName, Namespace string
	// DoNotDeploy is set if the bundle must not run on this cluster. Such a plan has no values and no objects.
	DoNotDeploy bool
	// Customizations are the names of the customizations that matched, in order.
	Customizations []string
	Spec           *spec.Bundle
	// Options are the bundle's top-level options merged with those of Customizations, except for the Helm values.
	Options spec.Options
	// Values are the merged Helm values, before Options.Helm.ValuesFrom is applied.
	Values map[string]any

	bundle *format.Bundle
	input  planInput
	// levels are the top-level options, followed by those of each matched customization.
	levels        []spec.Options
	files         map[string][]byte
	lockedImages  []format.LockedImage
	renderOptions Options
	decryptor     *decryptor
	valuesInput   values.Input
	// parent is set only in a worker.
	parent parentClient
	// omitsObjects is set in a worker whose job does not return Output.Objects.
	omitsObjects bool
	// usesFacts is set if Values can differ between clusters.
	usesFacts bool
	// workerValues is the JSON of Values, if a worker resolved them. It differs from their encoding after a round trip
	// if a string is not valid UTF-8.
	workerValues json.RawMessage
	// hasReadEncryptedFile is set when a job has decrypted or masked a file. isConfidential is for IsConfidential.
	hasReadEncryptedFile, isConfidential atomic.Bool
	// chartDir and kustomizeDir are "" if the bundle has no chart or no kustomization.
	chartDir, kustomizeDir string
	// renderHelmChart renders the helmCharts of kustomizations for the current request.
	renderHelmChart kustomize.RenderChartFunc
	// renderedCharts is set only in a worker, and becomes Output.Charts.
	renderedCharts []ChartVersion
	// getStaticContent and getFingerprint cache buildStaticContent and computeFingerprint.
	getStaticContent func() (*staticContent, error)
	getFingerprint   func() string
}

// planInput is what a Plan knows of its cluster.
type planInput struct {
	Facts v1alpha1.Facts
	// Matched are indexes into TargetCustomizations.
	Matched []int
	// UsePlaceholders is values.Input.UsePlaceholders.
	UsePlaceholders bool
}

// Resolve selects the customizations of b that match facts, and computes the cluster's options and values.
func Resolve(ctx context.Context, b *format.Bundle, facts v1alpha1.Facts, options Options) (*Plan, error) {
	bundleSpec, err := decodeSpec(b)
	if err != nil {
		return nil, err
	}
	matched, err := matchCustomizations(bundleSpec, &facts)
	if err != nil {
		return nil, err
	}
	p, err := newPlan(b, bundleSpec, planInput{Facts: facts, Matched: matched}, options)
	if err != nil {
		return nil, err
	}
	if err := p.resolveValues(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func decodeSpec(b *format.Bundle) (*spec.Bundle, error) {
	if unknown := spec.FilterUnknownFeatures(b.Config.Requires); len(unknown) > 0 {
		return nil, fmt.Errorf("%w: %s needs %q; upgrade Lading", format.ErrUnsupported, b.Config.Name, unknown)
	}
	return spec.Decode(b.Config)
}

// matchCustomizations returns the index of the first customization that matches facts, or of each in AllMatches mode.
func matchCustomizations(bundleSpec *spec.Bundle, facts *v1alpha1.Facts) ([]int, error) {
	var matched []int
	for i, customization := range bundleSpec.TargetCustomizations {
		matcher, err := target.Compile(customization.Target)
		if err != nil {
			return nil, fmt.Errorf("%w: customization %s: %w", format.ErrInvalid, customization.Name, err)
		}
		if !matcher.Matches(facts) {
			continue
		}
		matched = append(matched, i)
		if bundleSpec.TargetCustomizationMode != spec.AllMatches {
			break
		}
	}
	return matched, nil
}

// newPlan returns the plan for input, without its values.
func newPlan(b *format.Bundle, bundleSpec *spec.Bundle, input planInput, options Options) (*Plan, error) {
	p := &Plan{
		Name: bundleSpec.Name, Spec: bundleSpec,
		bundle: b, input: input, files: b.Files, renderOptions: options, decryptor: newDecryptor(b.Files, options),
	}
	p.lockedImages = b.Config.Images
	p.getStaticContent = sync.OnceValues(p.buildStaticContent)
	p.getFingerprint = sync.OnceValue(p.computeFingerprint)
	p.levels = []spec.Options{bundleSpec.Options}
	for _, i := range input.Matched {
		customization := bundleSpec.TargetCustomizations[i]
		p.levels = append(p.levels, customization.Options)
		p.Customizations = append(p.Customizations, customization.Name)
		p.DoNotDeploy = p.DoNotDeploy || customization.DoNotDeploy
	}
	for _, level := range p.levels {
		p.Options = p.Options.Merge(level)
	}
	p.ReleaseName = p.Options.Helm.ReleaseName
	if p.ReleaseName == "" {
		p.ReleaseName = spec.DeriveName(p.Name)
	}
	p.Namespace = cmp.Or(p.Options.Namespace, p.Options.DefaultNamespace, "default")
	if p.DoNotDeploy {
		return p, nil
	}
	var err error
	p.chartDir, err = p.resolveDir("helm.chart", p.Options.Helm.Chart, spec.ChartFile)
	if err != nil {
		return nil, wrapError(ErrRender, err)
	}
	p.kustomizeDir, err = p.resolveDir("kustomize.dir", p.Options.Kustomize.Dir, spec.KustomizationFile)
	if err != nil {
		return nil, wrapError(ErrRender, err)
	}
	return p, nil
}

// resolveDir returns dir, the value of option, which must contain markerFile. If dir is empty, it returns "." if the
// bundle's root contains markerFile, and otherwise "".
func (p *Plan) resolveDir(option, dir, markerFile string) (string, error) {
	if _, found := p.files[path.Join(dir, markerFile)]; found {
		return path.Clean(dir), nil
	}
	if dir != "" {
		return "", redact.Errorf("%s is %q, which contains no %s", option, dir, markerFile)
	}
	return "", nil
}

// DependsOnFacts reports whether the bundle's plan can differ between clusters.
func (p *Plan) DependsOnFacts() bool { return p.usesFacts || len(p.Spec.TargetCustomizations) > 0 }

// MergeValues returns base merged with override: maps merge recursively, and any other value replaces.
// It modifies neither.
func MergeValues(base, override map[string]any) map[string]any { return values.Merge(base, override) }
