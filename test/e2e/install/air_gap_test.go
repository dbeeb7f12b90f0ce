package install

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmregistry "helm.sh/helm/v4/pkg/registry"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"oras.land/oras-go/v2/registry/remote"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

const shopDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers: [{name: web, image: "%[1]s/web:%[2]d"}, {name: cache, image: "%[1]s/cache:1"}]
`

// cacheLayerBytes is the layer size of the image that no update changes.
const cacheLayerBytes = 200_000

// airGapGuide runs the blocks of docs/air-gap.md. Its site.registry is the site's own.
type airGapGuide struct {
	site   site
	origin *testenv.Server
	dir    string
	// appNamespace has the workloads.
	appNamespace string
	// blocks are the page's code blocks by language, and nextStep is the index of the next sh block.
	blocks   map[string][]string
	nextStep int
}

func newAirGapGuide(t *testing.T) *airGapGuide {
	t.Helper()
	g := &airGapGuide{site: newSite(t), origin: testenv.StartRegistry(t), blocks: map[string][]string{}}
	g.appNamespace = g.site.NewNamespace(t, "apps")
	localize := strings.NewReplacer("registry.site.example:5000", g.site.registry.Host, "registry.example.com", g.origin.Host,
		"lading-system", g.site.edge, "-n production", "-n "+g.site.hub, "interval: 10s", "interval: 200ms")
	for _, language := range []string{"sh", "yaml"} {
		for _, block := range testenv.ReadCodeBlocks(t, testenv.Path(t, "docs", "air-gap.md"), language) {
			g.blocks[language] = append(g.blocks[language], localize.Replace(block))
		}
	}
	key, _ := agentenv.NewSigner(t)
	g.dir = testenv.WriteTree(t, map[string]string{
		"cosign.key": readFile(t, key.Private), "cosign.pub": readFile(t, key.Public),
		"apps/shop/lading.yaml":   "name: shop\ndefaultNamespace: " + g.appNamespace,
		"apps/banner/lading.yaml": "name: banner\ndefaultNamespace: " + g.appNamespace,
		"apps/banner/banner.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: banner}}",
	})
	packaged, err := chartutil.Save(loadChart(t, "lading-agent"), g.dir)
	testenv.Must(t, err)
	testenv.Must(t, os.Rename(packaged, filepath.Join(g.dir, "lading-agent.tgz")))
	testenv.PushImage(t, g.origin.Host+"/lading:v1", 100)
	testenv.PushImage(t, g.origin.Host+"/cache:1", cacheLayerBytes)
	return g
}

func (g *airGapGuide) newCommand(t *testing.T, script string) testenv.Command {
	t.Helper()
	return testenv.NewShellCommand(t, script, g.dir, "KUBECONFIG="+g.site.Kubeconfig)
}

func (g *airGapGuide) takeStep() string {
	g.nextStep++
	return g.blocks["sh"][g.nextStep-1]
}

func (g *airGapGuide) runStep(t *testing.T) string {
	t.Helper()
	return g.newCommand(t, g.takeStep()).Run(t)
}

// publishVersion changes the shop's image, and runs the page's first block.
func (g *airGapGuide) publishVersion(t *testing.T, version int) (imageDigest string) {
	t.Helper()
	image := testenv.PushImage(t, fmt.Sprint(g.origin.Host, "/web:", version), 1000)
	testenv.ReplaceFile(t, filepath.Join(g.dir, "apps", "shop", "shop.yaml"), fmt.Sprintf(shopDeployment, g.origin.Host, version))
	g.newCommand(t, g.blocks["sh"][0]).Run(t)
	g.nextStep = max(g.nextStep, 1)
	return image.Digest.String()
}

// installAgent does what the page's helm command does, and runs the agent under the chart's account.
func (g *airGapGuide) installAgent(t *testing.T) {
	t.Helper()
	charts, err := helmregistry.NewClient(helmregistry.ClientOptPlainHTTP(), helmregistry.ClientOptCredentialsFile(filepath.Join(t.TempDir(), "config.json")))
	testenv.Must(t, err)
	pulled, err := charts.Pull(g.site.registry.Host + "/charts/lading-agent:" + loadChart(t, "lading-agent").Metadata.Version)
	testenv.Must(t, err)
	chart, err := loader.LoadArchive(bytes.NewReader(pulled.Chart.Data))
	testenv.Must(t, err)
	// The shared cluster has the CRDs already.
	values := fmt.Sprintf("%scrds: {install: false}\ntrust: {publicKey: %q}\n", g.blocks["yaml"][0], readFile(t, filepath.Join(g.dir, "cosign.pub")))
	// A repository's path cannot have the colon of the origin's port.
	values = strings.Replace(values, "image: "+g.origin.Host, "image: "+strings.Replace(g.origin.Host, ":", "-", 1), 1)
	newHelm(t, g.site.Cluster, g.site.edge).install(t, "lading-agent", chart, parseValues(t, values))
	runPod(t, g.site.Cluster, g.site.edge, "lading-agent")
	g.waitForImage(t, g.site.edge, "lading-agent", "")
}

// waitForImage waits until the site's registry has the first image of a Deployment, with imageDigest unless that is empty.
func (g *airGapGuide) waitForImage(t *testing.T, namespace, name, imageDigest string) {
	t.Helper()
	testenv.WaitUntil(t, "the image of "+name, func() error {
		var deployment appsv1.Deployment
		if err := g.site.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &deployment); err != nil {
			return err
		}
		image := deployment.Spec.Template.Spec.Containers[0].Image
		if !strings.HasPrefix(image, g.site.registry.Host+"/") || !strings.HasSuffix(image, imageDigest) {
			return fmt.Errorf("it is %s, expected %s at the site", image, imageDigest)
		}
		repo, err := remote.NewRepository(image)
		if err != nil {
			return err
		}
		repo.PlainHTTP = true
		_, err = repo.Resolve(t.Context(), image)
		return err
	})
}

func (g *airGapGuide) waitForRelease(t *testing.T, name string, isRemoved bool) {
	t.Helper()
	testenv.WaitUntil(t, "Release "+name, func() error {
		var release v1alpha1.Release
		err := g.site.Get(t.Context(), client.ObjectKey{Namespace: g.site.edge, Name: name}, &release)
		if state := release.ReportState(); err == nil && (!state.IsHealthy() || state.Remove != isRemoved) {
			return fmt.Errorf("its state is %+v", state)
		}
		return err
	})
}

func TestDocs_AirGapGuideWorksFromAnEmptySite(t *testing.T) {
	t.Parallel()
	g := newAirGapGuide(t)
	g.site.SimulateWorkloads(t, g.appNamespace)
	hub := hubenv.New(t, g.site.Cluster)
	hub.Namespace = g.site.hub
	hub.Start()
	firstImage := g.publishVersion(t, 1)
	g.runStep(t)

	g.origin.Stop()
	g.site.registry.Stop()
	server := g.newCommand(t, "exec "+g.takeStep()).Start(t)
	testenv.WaitForPage(t, "http://"+g.site.registry.Host+"/v2/_catalog", "lading-agent")
	g.installAgent(t)
	g.waitForImage(t, g.appNamespace, "shop", firstImage)
	g.waitForRelease(t, "shop", false)
	g.waitForRelease(t, "banner", false)
	hubenv.ExpectContains(t, g.runStep(t), "shop", "banner", "Ready", "Channel "+g.origin.Host+"/shop:prod, last read")
	server.Stop()
	g.site.registry.Start(t)
	g.runStep(t)

	g.origin.Start(t)
	g.publishVersion(t, 2)
	g.runStep(t)
	thirdImage := g.publishVersion(t, 3)
	g.runStep(t)
	expectedEntries := testenv.NewLadingCommand("channel", "show", g.origin.Host+"/shop:prod").Run(t)
	g.origin.Stop()
	g.site.registry.ResetRequests()
	hubenv.ExpectContains(t, g.runStep(t), expectedEntries)
	g.waitForImage(t, g.appNamespace, "shop", thirdImage)
	channelWriteCount := 0
	for _, request := range g.site.registry.Writes() {
		if request.Method == http.MethodPut && strings.HasSuffix(request.Path, "/manifests/prod") {
			channelWriteCount++
		}
	}
	if channelWriteCount != 1 {
		t.Errorf("the two imports wrote the channel %d times, expected only the newer one to write it", channelWriteCount)
	}

	g.origin.Start(t)
	g.runStep(t)
	g.origin.Stop()
	g.runStep(t)
	g.waitForRelease(t, "banner", true)
	g.waitForRelease(t, "shop", false)
	if err := g.site.Get(t.Context(), client.ObjectKey{Namespace: g.appNamespace, Name: "banner"}, &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
		t.Errorf("reading the removed ConfigMap gives %v, expected NotFound", err)
	}

	g.runStep(t)
	hubenv.ExpectContains(t, g.runStep(t), "site-a: imported 2 releases", "Offline: Imported: as of", "was ready", "was removed")
	g.origin.Start(t)
	g.runStep(t)
	for _, name := range []string{"site-2.tar", "site-5.tar"} {
		info, err := os.Stat(filepath.Join(g.dir, name))
		if err != nil || info.Size() > cacheLayerBytes {
			t.Errorf("%s is %+v, expected it to omit the unchanged image; error %v", name, info, err)
		}
	}
	g.newCommand(t, fmt.Sprintf("lading import site-5.tar %[1]s/shop --images-to %[1]s", g.site.registry.Host)).Run(t)
	if remaining := g.blocks["sh"][g.nextStep:]; len(remaining) > 0 {
		t.Errorf("steps not run: %q", remaining)
	}
}
