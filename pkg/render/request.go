package render

import (
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"

	"lading.dev/lading/pkg/manifest"
	"lading.dev/lading/pkg/parallel"
)

// Request is the input of a render that comes from the cluster. The zero value is a first install without a cluster.
// The release's name and namespace are those of the Plan.
type Request struct {
	// Revision is .Release.Revision. The default is 1.
	Revision int
	// IsUpgrade is .Release.IsUpgrade, and the negation of .Release.IsInstall.
	IsUpgrade bool
	// Capabilities are those of the cluster. The kinds that the chart's crds directories define are added to them.
	// If it is nil, Helm's defaults apply, with Options.KubeVersion and Options.APIVersions.
	Capabilities *common.Capabilities
	// Values override Plan.Values. They must have been decoded from JSON.
	Values map[string]any
	// Lookup implements the template function lookup. If it is nil, lookup finds nothing.
	Lookup LookupFunc `json:"-"`
}

// LookupFunc returns an object, a list if name is empty, or an empty map if there is no such object or kind.
type LookupFunc func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)

// Output is the result of rendering a Plan.
type Output struct {
	// Manifest, Hooks and Notes are what Helm would store in the release record.
	Manifest string
	Hooks    []*release.Hook
	Notes    string
	// Converted may have the documents of Manifest. Only Plan.RenderRelease sets it.
	Converted ConvertedDocuments
	// Chart has only Metadata and Values. Config has the values that override those.
	Chart  *chart.Chart
	Config map[string]any
	// CRDFiles are the files in the chart's crds directories, sorted by Filename. They are neither templated nor
	// post-rendered.
	CRDFiles []chart.CRD

	// Objects are those of Manifest and Hooks with their source files, in Helm's install order, with the hooks last.
	// Only Plan.Render sets them.
	Objects []*manifest.Object
	// Skipped has the reason for each document that looks like a manifest but is not deployed.
	Skipped []error
	// Charts are the bundle's chart, its enabled subcharts, and the helmCharts of its kustomizations.
	Charts []ChartVersion
	// IsTemplated is set if the bundle has Helm templates, so that its objects can depend on its values.
	IsTemplated bool

	// crds describes CRDFiles, and objectBytes is the estimated size of the objects of Manifest and Hooks.
	// Only the worker sets them.
	crds        crdSummary
	objectBytes int
}

// ParseAllObjects returns the objects in o.CRDFiles, followed by o.Objects.
func (o *Output) ParseAllObjects() ([]*manifest.Object, error) {
	parsed, err := parallel.MapCPU(o.CRDFiles, func(crd chart.CRD) ([]*manifest.Object, error) {
		return manifest.Parse(crd.Filename, crd.File.Data)
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRender, err)
	}
	return slices.Concat(append(parsed, o.Objects)...), nil
}
