package bundles_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

func pushJSON(t *testing.T, key testenv.Key, dir, repository string, args ...string) (published []artifacts.Published) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(key.Push(t, dir, repository, append(args, "-o", "json")...)), &published))
	return published
}

func TestPush_IsOrderedAndIdempotent(t *testing.T) {
	t.Parallel()
	const count = 40
	tree, server, key := files{}, testenv.StartReferrersRegistry(t), testenv.SharedKey()
	for i := range count {
		maps.Copy(tree, setFile(newChart(fmt.Sprintf("app%02d/", i), "1.0.0"), fmt.Sprintf("app%02d/fleet.yaml", i), fmt.Sprintf("helm: {values: {text: '%d'}}", i)))
	}
	// A push of many bundles uploads a small layer again, instead of asking whether it exists.
	incompressible := make([]byte, 64<<10)
	_, err := rand.NewChaCha8([32]byte{}).Read(incompressible)
	testenv.Must(t, err)
	tree["app07/data.bin"] = string(incompressible)
	published := pushJSON(t, key, testenv.WriteTree(t, tree), server.Host+"/team/shop")
	var lines []string
	for i, p := range published {
		lines = append(lines, p.Reference.String())
		if p.Name != fmt.Sprintf("shop-app%02d", i) {
			t.Errorf("bundle %d is %s", i, p.Name)
		}
	}
	testenv.NewLadingCommand("verify", lines[count-1], "--public-key", key.Public).Run(t)

	server.ResetRequests()
	if again := key.Push(t, testenv.WriteTree(t, tree), server.Host+"/team/shop"); again != strings.Join(lines, "\n") || len(server.Writes()) > 0 {
		t.Errorf("another checkout wrote to the registry, or printed\n%s", again)
	}

	server.ResetRequests()
	testenv.NewLadingCommand("push", testenv.WriteTree(t, setFile(tree, "app07/fleet.yaml", "helm: {values: {text: new}}")), server.Host+"/team/shop", "--no-sign").Run(t)
	uploads := slices.DeleteFunc(server.Requests(), func(r testenv.Request) bool { return r.Method != http.MethodPut })
	if len(uploads) != 2 {
		t.Errorf("a change of values should upload a config and a manifest, and uploaded %v", uploads)
	}
}

func TestPush_RequiresAKeyOrNoSign(t *testing.T) {
	t.Parallel()
	server := testenv.StartReferrersRegistry(t)
	testenv.NewLadingCommand("push", testenv.Path(t, "examples", "shop"), server.Host+"/shop").RunExpectingFailure(t, "--key", "--no-sign")
	testenv.NewLadingCommand("push", "missing", server.Host+"/shop", "--no-sign").RunExpectingFailure(t, "missing: no such file")
	if requests := server.Requests(); len(requests) > 0 {
		t.Errorf("the registry received %v", requests)
	}
}

func TestPush_PulledBundleKeepsItsDigest(t *testing.T) {
	t.Parallel()
	server, pulled := testenv.StartReferrersRegistry(t), filepath.Join(t.TempDir(), "pulled")
	reference := testenv.NewLadingCommand("push", testenv.Path(t, "examples", "shop"), server.Host+"/shop", "--no-sign").Run(t)
	testenv.NewLadingCommand("pull", reference, pulled).Run(t)
	if again := testenv.NewLadingCommand("push", pulled, server.Host+"/shop", "--no-sign").Run(t); again != reference {
		t.Errorf("%s became %s", reference, again)
	}
}

// pushSourceArtifact pushes an artifact as helm push or flux push artifact does, and returns its reference.
func pushSourceArtifact(t *testing.T, signer *signature.Signer, repository, tag, configType, layerType string, tree files) string {
	client, err := registry.NewClient(registry.Options{})
	testenv.Must(t, err)
	repo, err := client.Repository(repository)
	testenv.Must(t, err)
	config, err := oras.PushBytes(t.Context(), repo, configType, []byte("{}"))
	testenv.Must(t, err)
	layer, err := oras.PushBytes(t.Context(), repo, layerType, testenv.CreateTarball(t, tree))
	testenv.Must(t, err)
	manifest, err := oras.PackManifest(t.Context(), repo, oras.PackManifestVersion1_0, "", oras.PackManifestOptions{ConfigDescriptor: &config, Layers: []ocispec.Descriptor{layer}})
	testenv.Must(t, err)
	testenv.Must(t, repo.Tag(t.Context(), manifest, tag))
	if signer != nil {
		testenv.Must(t, signature.Sign(t.Context(), repo, manifest, signer))
	}
	return repository + "@" + manifest.Digest.String()
}

func TestPush_AcceptsHelmChartsAndFluxArtifacts(t *testing.T) {
	t.Parallel()
	host, vendor := testenv.StartReferrersRegistry(t).Host, testenv.SharedKey()
	signer := agentenv.LoadSigner(t, vendor)
	pushChart := func(version string, signer *signature.Signer) string {
		return pushSourceArtifact(t, signer, host+"/charts/web", strings.ReplaceAll(version, "+", "_"), "application/vnd.cncf.helm.config.v1+json",
			"application/vnd.cncf.helm.chart.content.v1.tar+gzip", newChart("web/", version))
	}
	signed, unsigned := pushChart("1.2.0+a", signer), pushChart("2.0.0", nil)
	flux := pushSourceArtifact(t, signer, host+"/flux/web", "latest", "application/vnd.cncf.flux.config.v1+json", "application/vnd.cncf.flux.content.v1.tar+gzip", files{
		"./kustomization.yaml": "resources: [a.yaml]", "./a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: from-flux}}",
	})
	newPushCommand := func(source string) testenv.Command {
		return testenv.NewLadingCommand("push", source, host+"/bundles", "--no-sign", "--source-key", vendor.Public)
	}
	for source, expected := range (files{
		"oci://" + signed: "version: 1.2.0+a",
		"oci://" + flux:   "name: from-flux",
		testenv.WriteTree(t, files{"lading.yaml": "helm: {chart: 'oci://" + signed + "'}"}):                     "version: 1.2.0+a",
		testenv.WriteTree(t, files{"fleet.yaml": "helm: {repo: 'oci://" + host + "/charts/web', version: ^1}"}): "version: 1.2.0+a",
		testenv.WriteTree(t, files{"kustomization.yaml": "namePrefix: my-\nresources: ['oci://" + flux + "']"}): "name: my-from-flux",
	}) {
		hubenv.ExpectContains(t, testenv.NewLadingCommand("render", newPushCommand(source).Run(t)).Run(t), expected)
	}
	newPushCommand("oci://"+unsigned).RunExpectingFailure(t, unsigned, "sign")
	newPushCommand("oci://"+host+"/charts/web:2.0.0").RunExpectingFailure(t, "has no digest")
}
