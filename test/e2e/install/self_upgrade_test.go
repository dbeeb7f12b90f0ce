package install

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

// siteValues takes a CA and an age key.
const siteValues = `
global:
  image: "registry.example.com/lading:v1"
  imagePrefix: harbor.site.example/mirror
  imagePullSecrets: [{name: harbor}]
  caCertificates: %q
  proxy: {url: "http://127.0.0.1:1", except: [.site]}
clusterLabels: {rack: "7"}
clusterValues: {store: {size: 3}}
sops: {files: {team.key: %q}}
registry: {plainHTTP: true}
cache: {size: 2Gi}
tolerations: [{key: edge, operator: Exists}]
podSecurityContext: {runAsGroup: null}
podLabels: {team: a}
resources: {limits: {memory: 2Gi}}
extraArgs: [--workers=8]
extraEnv: [{name: TZ, value: UTC}]
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
`

func TestChart_DefaultsAreCurrent(t *testing.T) {
	defaults := parseValues(t, readFile(t, testenv.Path(t, "charts", "lading-agent", "defaults.yaml")))
	if diff := cmp.Diff(parseValues(t, readFile(t, testenv.Path(t, "charts", "lading-agent", "values.yaml"))), defaults); diff != "" {
		t.Errorf("defaults.yaml is out of date; run make generate:\n%s", diff)
	}
}

func TestDocs_SelfUpgradeKeepsSiteValuesAndRollsBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.SimulateWorkloads(t, s.edge)
	_, ca := servePrivateTLS(t, http.NotFoundHandler())
	identity, err := age.GenerateX25519Identity() //nolint:staticcheck // Existing SOPS files use X25519 keys.
	testenv.Must(t, err)
	s.start(t, "", fmt.Sprintf(siteValues, ca, identity))
	getKey := func(name string) client.ObjectKey { return client.ObjectKey{Namespace: s.edge, Name: name} }
	getTemplate := func() corev1.PodTemplateSpec {
		var deployment appsv1.Deployment
		testenv.Must(t, s.Get(t.Context(), getKey("lading-agent"), &deployment))
		return deployment.Spec.Template
	}
	installed := getTemplate()
	expectTemplate := func(tag string) {
		t.Helper()
		expected := installed.DeepCopy()
		expected.Spec.Containers[0].Image = "harbor.site.example/mirror/registry.example.com/lading:" + tag
		if diff := cmp.Diff(*expected, getTemplate()); diff != "" {
			t.Fatalf("the pod template differs from the installed one with the tag %s:\n%s", tag, diff)
		}
	}
	options := regexp.MustCompile("(?m)^name: lading-agent\n[^`]*").FindString(readFile(t, testenv.Path(t, "docs", "install.md")))
	deploy := func(image string) {
		directory := t.TempDir()
		testenv.Must(t, os.CopyFS(directory, os.DirFS(testenv.Path(t, "charts", "lading-agent"))))
		text := strings.NewReplacer("lading-system", s.edge, "registry.example.com/lading:v2", image).Replace(options)
		testenv.Must(t, os.WriteFile(filepath.Join(directory, "lading.yaml"), []byte(text), 0o600))
		s.lading(t, "deploy", testenv.SharedKey().Push(t, directory, s.registry.Host+"/agent"), "--all-clusters", "--wait", "--timeout", testenv.Timeout.String())
	}

	deploy(`""`)
	expectTemplate("v1")
	deploy("registry.example.com/lading:v2")
	expectTemplate("v2")
	s.lading(t, "rollback", "lading-agent", "--wait", "--timeout", testenv.Timeout.String())
	expectTemplate("v1")

	// An agent that an earlier chart installed has no ConfigMap.
	configMap := &corev1.ConfigMap{Namespace: s.edge, Name: "lading-agent-site"}
	testenv.Must(t, s.Delete(t.Context(), configMap))
	deploy("registry.example.com/lading:v3")
	expectTemplate("v3")
	testenv.Must(t, s.Get(t.Context(), getKey(configMap.Name), configMap))
	if text := configMap.Data["values.yaml"]; strings.Contains(text, "AGE-SECRET") || !strings.Contains(text, "size: 3") {
		t.Errorf("the site's values have a key, or lack clusterValues:\n%s", text)
	}
	configMap.Data["values.yaml"] += "\npriorityClassName: edited"
	testenv.Must(t, s.Update(t.Context(), configMap))
	s.lading(t, "rollback", "lading-agent", "--wait", "--timeout", testenv.Timeout.String())
	installed.Spec.PriorityClassName = "edited"
	expectTemplate("v1")
}

func TestAgent_ReplacesAConnectedAgentOnlyIfItReachesTheHub(t *testing.T) {
	t.Parallel()
	cluster := testenv.SharedCluster("main")
	hub, site := hubenv.New(t, cluster).Start(), agentenv.New(t, cluster)
	link := testenv.StartProxy(t, hub.EnrollCluster("edge")[1])
	brokenLink := testenv.StartProxy(t, link.Kubeconfig)
	brokenLink.Stop()
	site.StartAgent("--hub-kubeconfig", link.Kubeconfig, "--cluster", "edge", "--heartbeat", "200ms")
	waitForOnline(t, cluster, hub.Key("edge"))
	startReplica := func(kubeconfig string) (readinessURL string) {
		address := testenv.FindFreeAddress(t)
		site.AgentCommand("--hub-kubeconfig", kubeconfig, "--cluster", "edge", "--health-addr", address, "--cache-dir", t.TempDir()).Start(t)
		return "http://" + address + "/readyz"
	}

	testenv.WaitForPage(t, startReplica(brokenLink.Kubeconfig), "does not replace the previous one")
	testenv.WaitForPage(t, startReplica(link.Kubeconfig), "ok\n")
	link.Stop()
	testenv.WaitUntil(t, "the running agent to notice the outage", func() error {
		var lease coordinationv1.Lease
		testenv.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: site.Namespace, Name: "lading-agent"}, &lease))
		return testenv.CheckContains(lease.Labels["lading.dev/hub-contact"], "failed")
	})
	testenv.WaitForPage(t, startReplica(link.Kubeconfig), "ok\n")
}
