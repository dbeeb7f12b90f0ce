package install

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"lading.dev/lading/test/testenv"
	"lading.dev/lading/test/testenv/git"
)

func TestCharts_UpgradeCRDsAndKeepThemOnUninstall(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, func(environment *envtest.Environment) { environment.CRDDirectoryPaths = nil })
	h := newHelm(t, cluster, "default")
	values := image + "agent: {enabled: true, trust: {publicKey: " + someKey + "}}"
	older := loadChart(t, "lading")
	for _, file := range append(older.Files, older.Dependencies()[0].Files...) {
		file.Data = bytes.ReplaceAll(file.Data, []byte("    shortNames:\n    - l"), []byte("    shortNames:\n    - old"))
	}
	expectShortNames := func(prefix string) {
		t.Helper()
		for _, kind := range []string{"bundle", "release"} {
			var crd apiextensionsv1.CustomResourceDefinition
			testenv.Must(t, cluster.Get(t.Context(), client.ObjectKey{Name: kind + "s.lading.dev"}, &crd))
			if actual := crd.Spec.Names.ShortNames[0]; actual != prefix+kind || crd.DeletionTimestamp != nil {
				t.Errorf("%s has the short name %s and is deleted at %v; expected %s", crd.Name, actual, crd.DeletionTimestamp, prefix+kind)
			}
		}
	}

	h.install(t, "lading", older, parseValues(t, values))
	expectShortNames("old")
	h.upgrade(t, "lading", loadChart(t, "lading"), parseValues(t, values))
	expectShortNames("l")
	t.Run("the audit policy", func(t *testing.T) { expectAuditPolicy(t, cluster) })
	t.Run("flow control", func(t *testing.T) { expectFlowControl(t, cluster) })
	h.uninstall(t, "lading")
	expectShortNames("l")
	if err := cluster.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "lading-agent"}, &corev1.ServiceAccount{}); !apierrors.IsNotFound(err) {
		t.Errorf("the agent's account outlives the uninstall: %v", err)
	}
}

const tenantAccount = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
 subjects: [{kind: ServiceAccount, name: team, namespace: %[1]s}]}`

// The agent has no rights of its own here, and reaches its bundle only through a private mirror.
func TestCharts_ValuesAndRBACAreSufficient(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	shop := s.NewNamespace(t, "shop")
	notified := make(chan string, 10)
	webhook := testenv.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notified <- string(body)
	}))
	mirror, ca := servePrivateTLS(t, s.registry)
	identity, err := age.GenerateX25519Identity() //nolint:staticcheck // Existing SOPS files use X25519 keys.
	testenv.Must(t, err)
	createObjects(t, s.Cluster, s.hub, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: chat}, stringData: {url: "http://%s"}}`, webhook.Host))
	createObjects(t, s.Cluster, s.edge, fmt.Sprintf(tenantAccount, s.edge)+"\n---\n"+pullSecret(mirror))
	controller, agent := s.start(t, "notifications: {existingSecret: chat, format: slack}", fmt.Sprintf(`
global: {caCertificates: %q}
rbac: {clusterAdmin: false}
sops: {ageKey: %q}
registry: {pullSecrets: [login]}
mirrors: {only: true, config: 'mirrors: {"*": {endpoint: ["https://%s"]}}'}`, ca, identity, mirror))

	ref := testenv.SharedKey().Push(t, testenv.WriteTree(t, map[string]string{
		"lading.yaml": "{name: shop, serviceAccount: team, defaultNamespace: " + shop + "}",
		"page.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}}",
	}), s.registry.Host+"/shop")
	s.lading(t, "deploy", ref, "--all-clusters", "--wait", "--timeout", testenv.Timeout.String())
	testenv.WaitUntil(t, "a notification", func() error {
		if len(notified) == 0 {
			return io.EOF
		}
		return nil
	})
	if message := <-notified; !strings.Contains(message, `"text"`) || !strings.Contains(message, "shop") {
		t.Errorf("the webhook received %s", message)
	}
	expectAlertsMetrics(t, "lading-agent", agent)

	s.lading(t, "remove", "shop", "--yes")
	testenv.WaitUntil(t, "the removal", func() error {
		if err := s.Get(t.Context(), client.ObjectKey{Namespace: shop, Name: "page"}, &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the ConfigMap is still there: %v", err) //nolint:errorlint // It is usually nil.
		}
		return nil
	})
	if log := controller.Log() + agent.Log(); strings.Contains(log, "forbidden") {
		t.Errorf("a chart's Role lacks a permission:\n%s", log)
	}
}

func TestCharts_GitSyncDeploysACommit(t *testing.T) {
	t.Parallel()
	s, repository := newSite(t), git.New(t)
	shop := s.NewNamespace(t, "shop")
	repository.Commit(map[string]string{"apps/web/page.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: page, namespace: " + shop + "}}"})
	gitHost, ca := servePrivateTLS(t, repository)
	registry, _ := servePrivateTLS(t, s.registry)
	createObjects(t, s.Cluster, s.hub, pullSecret(registry)+fmt.Sprintf(`
---
{apiVersion: v1, kind: Secret, metadata: {name: sync}, stringData: {cosign.key: %q, password: open, token: a-long-enough-shared-secret}}`,
		readFile(t, testenv.SharedKey().Private)))
	createObjects(t, s.Cluster, s.edge, pullSecret(registry))
	trustCA := fmt.Sprintf("global: {caCertificates: %q}\n", ca)
	controller, _ := s.start(t, trustCA+fmt.Sprintf(`gitSync:
  shop: {url: "https://%s/shop.git", repository: "%s/shop", branch: main, paths: [apps/*], interval: 1s, allClusters: true,
    keySecret: sync, pushSecret: login, username: ci, passwordSecret: sync, webhookSecret: sync}`, gitHost, registry),
		trustCA+"registry: {pullSecrets: [login]}")
	sync := runPod(t, s.Cluster, s.hub, "lading-git-sync-shop")

	testenv.WaitUntil(t, "the commit's ConfigMap", func() error {
		return s.Get(t.Context(), client.ObjectKey{Namespace: shop, Name: "page"}, &corev1.ConfigMap{})
	})
	expectAlertsMetrics(t, "lading", controller, sync)
	// git-sync has registered the hub, under an ID that gc finds with another kubeconfig.
	testenv.WaitForPage(t, "http://"+s.registry.Host+"/v2/shop/tags/list", "lading-deployer-")
	testenv.NewLadingCommand("gc", s.registry.Host+"/shop", "--apply", "--kubeconfig", s.Kubeconfig).Run(t)
	if strings.Contains(sync.Log(), "forbidden") {
		t.Errorf("the chart's Role lacks a permission:\n%s", sync.Log())
	}
}

// servePrivateTLS serves handler behind the password "open" and a private CA, and returns its host and that CA.
func servePrivateTLS(t *testing.T, handler http.Handler) (host, ca string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "open" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// pullSecret returns a pull Secret for a registry that servePrivateTLS serves.
func pullSecret(host string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: login},
		stringData: {.dockerconfigjson: '{"auths": {%q: {"username": "edge", "password": "open"}}}'}}`, host)
}

// expectAlertsMetrics checks that running programs have every metric that their chart's alerts read.
func expectAlertsMetrics(t *testing.T, chart string, pods ...pod) {
	t.Helper()
	var scraped string
	for _, p := range pods {
		scraped += p.get(t, "metrics", "/metrics")
	}
	for _, metric := range regexp.MustCompile(`lading_\w+`).FindAllString(readFile(t, testenv.Path(t, "charts", chart, "alerts.yaml")), -1) {
		if !strings.Contains(scraped, "\n"+metric) {
			t.Errorf("an alert of %s reads %s, which its programs do not export", chart, metric)
		}
	}
}
