package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/test/testenv"
)

const fluxSource = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: %[1]s, namespace: apps}
spec:
  interval: 1h
  insecure: true
  url: oci://%[2]s/flux
  ref: {digest: "%[3]s"}
  layerSelector: {operation: copy}
`

const fluxHelmRelease = `
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: apps}
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: %[1]s}
  install: {disableWait: true, disableOpenAPIValidation: true}
  upgrade: {disableWait: true, disableOpenAPIValidation: true}
  values: %[2]s
`

const fluxKustomization = `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: apps}
spec:
  interval: 1h
  prune: true
  targetNamespace: apps
  sourceRef: {kind: OCIRepository, name: %[1]s}
`

// startFlux runs Flux with no waiting, no schema download and no signature check.
func (s settings) startFlux(r *environment, w workload) prepareFunc {
	s.startFluxControllers(r, w.style)
	if w.style == styleChart {
		return r.prepareFluxCharts(w)
	}
	return r.prepareFluxManifests(w)
}

// startFluxControllers starts the two controllers that bundleStyle needs.
func (s settings) startFluxControllers(r *environment, bundleStyle style) {
	t := r.t
	start := func(program string, args ...string) {
		r.startMeasured(testenv.Command{
			Program: filepath.Join(s.peers, program),
			Args:    append(args, "--metrics-addr=0", "--health-addr=127.0.0.1:0", "--log-level=error", "--kube-api-qps=-1"),
			Env:     []string{"KUBECONFIG=" + r.slowKubeconfig(appNamespace), "RUNTIME_NAMESPACE=" + appNamespace},
		})
	}
	storage := testenv.FindFreeAddress(t)
	start("source-controller", "--concurrent=10", "--storage-addr="+storage, "--storage-adv-addr="+storage, "--storage-path="+t.TempDir())
	if bundleStyle == styleChart {
		start("helm-controller", "--concurrent=10")
	} else {
		start("kustomize-controller", "--concurrent=20")
	}
}

func (r *environment) prepareFluxCharts(w workload) prepareFunc {
	return func(revision int) func() {
		values := w.valuesJSON(r.t, revision)
		var documents []string
		if revision == 1 {
			dir := w.write(r.t, revision)
			for i := range w.count {
				testenv.Must(r.t, os.Remove(filepath.Join(dir, appName(i), "fleet.yaml")))
				documents = append(documents, fmt.Sprintf(fluxSource, appName(i), r.slowRegistry, r.pushDirectory(filepath.Join(dir, appName(i)))))
			}
		}
		for i := range w.count {
			documents = append(documents, fmt.Sprintf(fluxHelmRelease, appName(i), values))
		}
		if w.untilReady {
			return r.submit(documents, r.watchReady("helm.toolkit.fluxcd.io/v2", "HelmRelease", w.count, atGeneration(revision)))
		}
		return r.submit(documents, r.watchRecords(w.count, revision))
	}
}

func (r *environment) prepareFluxManifests(w workload) prepareFunc {
	return func(revision int) func() {
		dir := w.write(r.t, revision)
		digests := map[string]string{}
		var documents []string
		for i := range w.count {
			name := appName(i)
			testenv.Must(r.t, os.Remove(filepath.Join(dir, name, "fleet.yaml")))
			digests[name] = r.pushDirectory(filepath.Join(dir, name))
			documents = append(documents, fmt.Sprintf(fluxSource, name, r.slowRegistry, digests[name]))
			if revision == 1 {
				documents = append(documents, fmt.Sprintf(fluxKustomization, name))
			}
		}
		return r.submit(documents, r.watchReady("kustomize.toolkit.fluxcd.io/v1", "Kustomization", w.count, func(o *object) bool {
			return getString(o, "status", "lastAppliedRevision") == digests[o.GetName()]
		}))
	}
}

// submit returns work that applies the documents in parallel and then waits.
func (r *environment) submit(documents []string, wait func()) func() {
	objects := parseObjects(r.t, strings.Join(documents, "\n---\n"))
	return func() {
		r.applyAll(objects)
		wait()
	}
}

// pushDirectory pushes dir as one gzipped tar layer and returns the manifest's digest.
func (r *environment) pushDirectory(dir string) string {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressor)
	testenv.Must(r.t, errors.Join(files.AddFS(os.DirFS(dir)), files.Close(), compressor.Close()))

	repository, err := remote.NewRepository(r.registry.Host + "/flux")
	testenv.Must(r.t, err)
	repository.PlainHTTP = true
	layer, err := oras.PushBytes(r.t.Context(), repository, ocispec.MediaTypeImageLayerGzip, archive.Bytes())
	testenv.Must(r.t, err)
	manifest, err := oras.PackManifest(r.t.Context(), repository, oras.PackManifestVersion1_0, "application/vnd.cncf.flux.config.v1+json",
		oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer}})
	testenv.Must(r.t, err)
	return manifest.Digest.String()
}
