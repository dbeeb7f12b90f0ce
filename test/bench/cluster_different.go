package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

// differentBundle is a lading.yaml. Its arguments are the chart's name and the values.
const differentBundle = `
name: %[1]s
defaultNamespace: %[1]s
allowPlainSecrets: true
helm: {chart: chart, releaseName: %[1]s, values: %[2]s}
`

// fluxDifferentRelease continues a fluxHelmRelease, and deploys it where differentBundle does.
const fluxDifferentRelease = `  releaseName: %[1]s
  targetNamespace: %[1]s
  storageNamespace: %[1]s
`

// chartSet is a number of different charts. The name of each one's directory is also that of its release and namespace.
type chartSet struct {
	directory string
	names     []string
}

// selectCharts returns count of the charts in directory, evenly spaced in the order of their names.
func selectCharts(t testenv.T, directory string, count int) chartSet {
	files, err := filepath.Glob(filepath.Join(directory, "*", "Chart.yaml"))
	testenv.Must(t, err)
	if len(files) < count {
		t.Fatalf("%s has %d directories with a Chart.yaml; the row needs %d", directory, len(files), count)
	}
	charts := chartSet{directory: directory}
	for i := range count {
		file := files[(2*i+1)*len(files)/(2*count)]
		charts.names = append(charts.names, filepath.Base(filepath.Dir(file)))
	}
	return charts
}

// write copies each chart to NAME/chart in a new directory, which it returns.
func (c chartSet) write(t testenv.T) string {
	root := t.TempDir()
	for _, name := range c.names {
		testenv.Must(t, os.CopyFS(filepath.Join(root, name, "chart"), os.DirFS(filepath.Join(c.directory, name))))
	}
	return root
}

func formatDifferentValues(revision int) string {
	return fmt.Sprintf(`{podAnnotations: {revision: "r%d"}}`, revision)
}

// newDifferentChartsRow installs and upgrades count different charts, each in a namespace that exists. The clock stops
// when the status of every custom resource reports the revision.
func (s settings) newDifferentChartsRow(id string, count int) row {
	entry := func(name string, start func(*environment, chartSet) prepareFunc, crdDirs ...string) system {
		return system{name, func(t testenv.T) []sample {
			charts := selectCharts(t, s.differentCharts, count)
			r := newEnvironment(t, linkShape{}, linkShape{}, crdDirs...)
			for _, name := range charts.names {
				r.createNamespace(name, nil)
			}
			prepare := start(r, charts)
			install := r.measure("install", prepare(1))
			return []sample{install, r.measure("upgrade", prepare(2))}
		}}
	}
	systems := []system{
		entry(nameLading, func(r *environment, charts chartSet) prepareFunc { return r.startLadingWithCharts(charts) }),
		entry(nameApplication, func(r *environment, charts chartSet) prepareFunc {
			return r.startLadingWithCharts(charts, "--application", applicationName)
		}),
	}
	if s.peers != "" {
		systems = append(systems, entry(nameFlux, s.startFluxWithCharts, filepath.Join(s.peers, "crds", "flux")))
	}
	return row{id: id, systems: systems}
}

// startLadingWithCharts pushes with pushFlags, which may make the bundles one application.
func (r *environment) startLadingWithCharts(charts chartSet, pushFlags ...string) prepareFunc {
	t := r.t
	key := r.startAgent()
	root := charts.write(t)
	return func(revision int) func() {
		for _, name := range charts.names {
			options := fmt.Appendf(nil, differentBundle, name, formatDifferentValues(revision))
			testenv.Must(t, os.WriteFile(filepath.Join(root, name, "lading.yaml"), options, 0o600))
		}
		pushed := key.Push(t, root, r.registry.Host+"/bundles", pushFlags...)
		references := strings.Fields(strings.ReplaceAll(pushed, r.registry.Host, r.slowRegistry))
		// An application has an appliedDigest once every member has deployed. No pod runs, so few Releases become Ready.
		wait := r.watchFor(&v1alpha1.ReleaseList{}, len(references), func(o client.Object) bool {
			status := o.(*v1alpha1.Release).Status
			if stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled); stalled != nil {
				t.Fatalf("the Release %s has failed: %s", o.GetName(), stalled.Message)
			}
			return status.AppliedDigest != "" && strings.Contains(pushed, status.AppliedDigest)
		})
		deploy := r.deployCommand(references)
		return func() {
			deploy.Run(t)
			wait()
		}
	}
}

func (s settings) startFluxWithCharts(r *environment, charts chartSet) prepareFunc {
	s.startFluxControllers(r, styleChart)
	root := charts.write(r.t)
	return func(revision int) func() {
		var documents []string
		if revision == 1 {
			for _, name := range charts.names {
				documents = append(documents, fmt.Sprintf(fluxSource, name, r.slowRegistry, r.pushDirectory(filepath.Join(root, name))))
			}
		}
		for _, name := range charts.names {
			documents = append(documents, fmt.Sprintf(fluxHelmRelease+fluxDifferentRelease, name, formatDifferentValues(revision)))
		}
		return r.submit(documents, r.watchReady("helm.toolkit.fluxcd.io/v2", "HelmRelease", len(charts.names), atGeneration(revision)))
	}
}
