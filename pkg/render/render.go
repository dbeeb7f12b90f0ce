package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"helm.sh/helm/v4/pkg/chart/common"
	chartvalues "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"lading.dev/lading/pkg/manifest"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/redact"
)

// notesFile is the template whose output is the release's notes.
const notesFile = "NOTES.txt"

// ErrChartSyntax means that a chart fails to load or parse, whatever its values are.
var ErrChartSyntax = redact.New("invalid chart")

// validHooksPattern matches a helm.sh/hook annotation that lists only events known to Helm.
var validHooksPattern = regexp.MustCompile(`(?i)^(\s*((pre|post)-(install|upgrade|rollback|delete)|test|test-success)\s*(,|$))+$`)

// RenderObjects calls Render and returns every object, including hooks and those in the crds directories.
func (p *Plan) RenderObjects(ctx context.Context) ([]*unstructured.Unstructured, error) {
	output, err := p.Render(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := output.ParseAllObjects()
	result := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		result[i] = &object.Unstructured
	}
	return result, err
}

// Render renders the plan as a first install without a cluster: lookup finds nothing, and valuesFrom is not read.
func (p *Plan) Render(ctx context.Context) (*Output, error) {
	return p.renderInWorker(ctx, Request{}, true)
}

// RenderRelease renders the plan for the cluster and the revision that request describes.
func (p *Plan) RenderRelease(ctx context.Context, request Request) (*Output, error) {
	return p.renderInWorker(ctx, request, false)
}

func (p *Plan) renderInWorker(ctx context.Context, request Request, includeObjects bool) (*Output, error) {
	if p.DoNotDeploy {
		return &Output{}, nil
	}
	result, err := p.runJob(ctx, &request, includeObjects)
	if err != nil {
		return nil, err
	}
	output, err := result.decodeOutput()
	if err != nil {
		return nil, wrapError(ErrRender, err)
	}
	cacheSummary(result.CRDs)
	output.Config = MergeValues(p.Values, request.Values)
	return output, nil
}

// evaluate renders the plan in this process, which must be a worker.
func (p *Plan) evaluate(ctx context.Context, request Request) (*Output, error) {
	output, err := p.renderUnsorted(ctx, request)
	if err != nil {
		return nil, wrapError(ErrRender, err)
	}
	output.Objects = slices.DeleteFunc(output.Objects, func(o *manifest.Object) bool {
		if o.Hook() == "" || validHooksPattern.MatchString(o.Hook()) {
			return false
		}
		output.Skipped = append(output.Skipped, o.Errorf("unknown Helm hook %q, so %s %s is not deployed", o.Hook(), o.GetKind(), o.GetName()))
		return true
	})
	slices.SortStableFunc(output.Objects, func(a, b *manifest.Object) int { return cmp.Compare(getSortKey(a), getSortKey(b)) })
	return output, nil
}

// getSortKey returns the rank of object's kind. Hooks follow all other objects, in the same order.
func getSortKey(object *manifest.Object) int {
	rank := GetInstallRank(object.GetKind())
	if object.Hook() != "" {
		rank += len(releaseutil.InstallOrder) + 1
	}
	return rank
}

// GetInstallRank returns the index of kind in Helm's install order, in which unknown kinds are last.
func GetInstallRank(kind string) int {
	if rank := slices.Index(releaseutil.InstallOrder, kind); rank >= 0 {
		return rank
	}
	return len(releaseutil.InstallOrder)
}

func (p *Plan) renderUnsorted(ctx context.Context, request Request) (*Output, error) {
	p.renderHelmChart = p.newHelmChartRenderer(ctx, request)
	c, err := p.BuildChart()
	if err != nil {
		return nil, err
	}
	output := &Output{Config: MergeValues(p.Values, request.Values), IsTemplated: p.isTemplated()}
	versions, err := enableSubcharts(c, output.Config)
	if err != nil {
		return nil, err
	}
	if p.chartDir != "" {
		p.renderedCharts = append(p.renderedCharts, versions...)
	}
	output.Chart = &chart.Chart{Metadata: c.Metadata, Values: c.Values}
	output.CRDFiles = c.CRDObjects()
	slices.SortFunc(output.CRDFiles, func(a, b chart.CRD) int { return cmp.Compare(a.Filename, b.Filename) })
	output.crds, err = p.summarizeCRDs(output.CRDFiles)
	if err != nil {
		return nil, err
	}
	capabilities, err := p.buildCapabilities(request, output.crds.ServedVersions)
	if err != nil {
		return nil, err
	}
	isVersionKnown := request.Capabilities != nil || p.renderOptions.KubeVersion != ""
	if required := c.Metadata.KubeVersion; required != "" && isVersionKnown && !chartutil.IsCompatibleRange(required, capabilities.KubeVersion.String()) {
		return nil, redact.Errorf("chart %q requires Kubernetes %s, not %s", c.Name(), required, capabilities.KubeVersion.Version)
	}
	files, err := p.executeTemplates(ctx, c, output.Config, request, capabilities, newLookupFuncs(ctx, request.Lookup))
	if err != nil {
		return nil, cmp.Or(p.checkTemplateSyntax(c), err)
	}
	output.Notes = files[path.Join(c.Name(), "templates", notesFile)]
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, notesFile) })
	err = p.setObjects(output, files)
	output.Charts = p.renderedCharts
	return output, err
}

// newLookupFuncs returns the template function lookup, or nothing if lookup is nil.
func newLookupFuncs(ctx context.Context, lookup LookupFunc) template.FuncMap {
	if lookup == nil {
		return nil
	}
	return template.FuncMap{"lookup": func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		return lookup(ctx, apiVersion, kind, namespace, name)
	}}
}

// setObjects post-renders files, which maps template names to their output, and stores the result in output.
func (p *Plan) setObjects(output *Output, files map[string]string) error {
	// After an error, the code below parses the files again to report it with its path in the bundle.
	if p.omitsObjects && p.chartDir != "" && !p.needsPostRender() && setManifest(output, files) == nil {
		return nil
	}
	if p.chartDir == "" {
		content, err := p.getStaticContent()
		if err != nil {
			return err
		}
		output.Objects = slices.Clone(content.objects)
		output.Skipped = content.skipped
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		return p.chartDir == "" && strings.HasPrefix(p.getTemplatePath(name), staticTemplatesDir+"/")
	})
	parsed, err := parallel.MapCPU(names, func(name string) ([]*manifest.Object, error) { return p.parseTemplateOutput(name, files[name]) })
	if err != nil {
		return err
	}
	output.Objects = append(output.Objects, slices.Concat(parsed...)...)
	switch {
	case !p.needsPostRender():
	case p.kustomizeDir != "":
		files, output.Objects, err = p.postRenderFiles(files)
	default:
		// These objects keep their source file and formatting, which postRenderFiles loses.
		if err := p.applyObjectOptions(output.Objects); err != nil {
			return err
		}
		files, _, err = p.postRenderFiles(files)
	}
	if err != nil {
		return err
	}
	return setManifest(output, files)
}

// parseTemplateOutput parses the output of the template templateName. Its line numbers do not match the template's, so
// the objects have none.
func (p *Plan) parseTemplateOutput(templateName, output string) ([]*manifest.Object, error) {
	objects, err := manifest.ParseTemplateOutput(p.getTemplatePath(templateName), []byte(output))
	if fileErr, ok := errors.AsType[*manifest.Error](err); ok {
		return nil, newFileError(fileErr.File, redact.Errorf("line %d of the rendered output: %w", fileErr.Line, fileErr.Err))
	}
	for _, object := range objects {
		object.Line = 0
	}
	return objects, err
}

// getTemplatePath converts Helm's name for a template, which starts with the chart's name, into a path in the bundle.
func (p *Plan) getTemplatePath(templateName string) string {
	_, relative, _ := strings.Cut(templateName, "/")
	return path.Join(p.chartDir, relative)
}

// executeTemplates validates values, executes the templates of c, and returns their output by template name.
// functions are added to Helm's template functions.
func (p *Plan) executeTemplates(
	ctx context.Context, c *chart.Chart, values map[string]any,
	request Request, capabilities *common.Capabilities, functions template.FuncMap,
) (map[string]string, error) {
	release := common.ReleaseOptions{
		Name: p.ReleaseName, Namespace: p.Namespace,
		Revision: max(request.Revision, 1), IsInstall: !request.IsUpgrade, IsUpgrade: request.IsUpgrade,
	}
	renderValues, err := chartvalues.ToRenderValuesWithSchemaValidation(c, values, release, capabilities, false)
	if err != nil {
		return nil, withSchemaPaths(err)
	}
	files, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, c, renderValues)
	if err != nil {
		return nil, p.withTemplatePosition(c, err)
	}
	return files, nil
}

// checkTemplateSyntax returns an ErrChartSyntax for each template of c and its subcharts that does not parse. This
// distinguishes a syntax error from a failure that depends on the values.
func (p *Plan) checkTemplateSyntax(c *chart.Chart) error {
	var errs []error
	for _, file := range c.Templates {
		name := p.getTemplatePath(path.Join(c.ChartFullPath(), file.Name))
		tree := parse.New(name)
		tree.Mode = parse.SkipFuncCheck
		if _, err := tree.Parse(string(file.Data), "", "", map[string]*parse.Tree{}); err != nil {
			// The parser reports the line number only in its message.
			line, message, _ := strings.Cut(strings.TrimPrefix(err.Error(), "template: "+name+":"), ": ")
			fileErr := &manifest.Error{File: name, Err: fmt.Errorf("%w: %s", ErrChartSyntax, message)}
			_, _ = fmt.Sscan(line, &fileErr.Line)
			errs = append(errs, fileErr)
		}
	}
	for _, dependency := range c.Dependencies() {
		errs = append(errs, p.checkTemplateSyntax(dependency))
	}
	return errors.Join(errs...)
}
