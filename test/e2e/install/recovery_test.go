package install

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/strvals"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/audit"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

// readCommands returns the lines of a page's shell blocks.
func readCommands(t *testing.T, page string) []string {
	var commands []string
	for _, block := range testenv.ReadCodeBlocks(t, testenv.Path(t, "docs", page), "sh") {
		for line := range strings.Lines(block) {
			commands = append(commands, strings.TrimSpace(line))
		}
	}
	return commands
}

// waitForOnline waits until the hub shows the Cluster at key as online.
func waitForOnline(t *testing.T, hub *testenv.Cluster, key client.ObjectKey) *v1alpha1.Cluster {
	t.Helper()
	var cluster v1alpha1.Cluster
	testenv.WaitUntil(t, key.Name+" to be online", func() error {
		if err := hub.Get(t.Context(), key, &cluster); err != nil || cluster.Status.Online {
			return err
		}
		return errors.New("the cluster is offline")
	})
	return &cluster
}

func expectIssuerIsConfined(t *testing.T, s site) {
	t.Helper()
	config, _, err := kube.ConfigOptions{Kubeconfig: createAccountKubeconfig(t, s.Cluster, s.hub, "lading-issuer")}.Load()
	testenv.Must(t, err)
	issuerClient, err := kube.NewClient(config)
	testenv.Must(t, err)
	testenv.WaitUntil(t, "the admission policy to take effect", func() error {
		account := &corev1.ServiceAccount{Namespace: s.hub, Name: "lading-controller"}
		err := issuerClient.SubResource("token").Create(t.Context(), account, &authenticationv1.TokenRequest{})
		return testenv.CheckContains(fmt.Sprint(err), "the issuer may write only")
	})
	err = issuerClient.List(t.Context(), &corev1.SecretList{}, client.InNamespace(s.hub))
	testenv.Must(t, testenv.CheckContains(fmt.Sprint(err), "forbidden"))
}

// readDurableState returns, by namespace, kind and name, the fields of hub's objects that a recovery must not change.
func readDurableState(t *testing.T, hub *testenv.Cluster, namespaces ...string) map[string][]any {
	t.Helper()
	state := map[string][]any{}
	for _, namespace := range namespaces {
		var bundles v1alpha1.BundleList
		var clusters v1alpha1.ClusterList
		var reports v1alpha1.ReportList
		for _, list := range []client.ObjectList{&bundles, &clusters, &reports} {
			testenv.Must(t, hub.List(t.Context(), list, client.InNamespace(namespace)))
		}
		for _, bundle := range bundles.Items {
			state[namespace+"/Bundle/"+bundle.Name] = []any{bundle.Spec, bundle.Status.History, bundle.Status.Proven, bundle.Annotations[audit.Annotation]}
		}
		for _, cluster := range clusters.Items {
			state[namespace+"/Cluster/"+cluster.Name] = []any{cluster.Spec, cluster.Labels, cluster.Annotations[audit.Annotation]}
		}
		for _, report := range reports.Items {
			state[namespace+"/Report/"+report.Name] = []any{report.Imported}
		}
	}
	return state
}

// runRecoveryRunbook runs the commands of recovery.md for environment. It calls replaceHub in place of helm install,
// with the value of that command's --set, and returns the new hub.
func runRecoveryRunbook(t *testing.T, hub *testenv.Cluster, environment string, replaceHub func(setting string) *testenv.Cluster) *testenv.Cluster {
	directory := t.TempDir()
	for _, command := range readCommands(t, "recovery.md") {
		if strings.HasPrefix(command, "helm install") {
			_, setting, _ := strings.Cut(command, "--set ")
			hub = replaceHub(setting)
			continue
		}
		testenv.NewShellCommand(t, strings.ReplaceAll(command, "lading-system", environment), directory, "KUBECONFIG="+hub.Kubeconfig).Run(t)
	}
	return hub
}

// The new hub has another address, CA and service account key, as on a managed service. Only the issuer's URL stays.
func TestDocs_RecoveryRunbookReconnectsAgentsToAFreshEtcd(t *testing.T) {
	t.Parallel()
	old, issuerAddress, directory := newSite(t), testenv.FindFreeAddress(t), t.TempDir()
	staging, environment := testenv.UniqueName("staging"), testenv.UniqueName("production")
	issuerPort := map[string]string{"issuer": issuerAddress}
	values := image + fmt.Sprintf("environments: [%s, %s]\nissuer: {enabled: true, url: 'https://%s', hubURL: %q}\n", staging, environment, issuerAddress, old.Config.Host)
	newHelm(t, old.Cluster, old.hub).install(t, "lading", loadChart(t, "lading"), parseValues(t, values+"crds: {install: false}"))
	controller, issuer := runPod(t, old.Cluster, old.hub, "lading-controller"), runPodOnPorts(t, old.Cluster, old.hub, "lading-issuer", issuerPort)
	expectIssuerIsConfined(t, old)
	getKey := func(name string) client.ObjectKey { return client.ObjectKey{Namespace: environment, Name: name} }
	testenv.WaitUntil(t, "the issuer's endpoint", func() error { return old.Get(t.Context(), getKey("lading-issuer"), &corev1.ConfigMap{}) })
	runIn := func(cluster *testenv.Cluster, namespace string, args ...string) string {
		return testenv.NewLadingCommand(append(args, "--kubeconfig", cluster.Kubeconfig, "-n", namespace)...).Run(t)
	}
	runOnHub := func(hub *testenv.Cluster, args ...string) string { return runIn(hub, environment, args...) }

	// One cluster enrolls with a token and stays online. The other is first switched on after the recovery.
	bootstrapFile, credentialFile := filepath.Join(directory, "bootstrap"), filepath.Join(directory, "credential")
	runOnHub(old.Cluster, "cluster", "token", "create", "--label", "env=prod", "--kubeconfig-out", bootstrapFile)
	runOnHub(old.Cluster, "cluster", "add", "offline", "--label", "env=prod", "--kubeconfig-out", credentialFile)
	late := agentenv.New(t, old.Cluster)
	newHelm(t, old.Cluster, old.edge).install(t, "lading-agent", loadChart(t, "lading-agent"), parseValues(t, image+fmt.Sprintf(
		"crds: {install: false}\ncluster: edge\nbootstrap: {kubeconfig: %q}\ntrust: {publicKey: %q}", readFile(t, bootstrapFile), readFile(t, late.Key.Public))))
	agent := runPod(t, old.Cluster, old.edge, "lading-agent")
	waitForOnline(t, old.Cluster, getKey("edge"))
	// Both agents share one API server, so each deploys to its own namespace.
	push := func(version string) v1alpha1.Artifact {
		return late.PushApplication("shop", true, agentenv.Members{"page": {
			"lading.yaml": "{defaultNamespace: APPS, targetCustomizations: [{name: edge, clusterName: edge, defaultNamespace: APPS-edge}]}",
			"page.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {version: v" + version + "}}",
		}})
	}
	signAndWait := []string{"--key", late.Key.Private, "--wait", "--timeout", testenv.Timeout.String()}
	deploy := func(hub *testenv.Cluster, artifact v1alpha1.Artifact) {
		runOnHub(hub, append([]string{"deploy", artifact.Reference(), "--cluster-selector", "env=prod"}, signAndWait...)...)
	}
	pinned, afterBackup := push("0"), push("3")
	deploy(old.Cluster, push("1"))
	deploy(old.Cluster, push("2"))
	runOnHub(old.Cluster, append([]string{"rollback", "shop"}, signAndWait...)...)
	runOnHub(old.Cluster, "pin", "shop", "--cluster", "offline", "--to", pinned.Reference(), "--key", late.Key.Private)
	runOnHub(old.Cluster, "cluster", "label", "edge", "region=north")

	// The other environment has only an air-gapped cluster, whose report key the hub has stored.
	reportFile := filepath.Join(directory, "report.yaml")
	fingerprint := runIn(old.Cluster, old.edge, "report", "export", "--cluster", "air-gapped", "--file", reportFile)
	runIn(old.Cluster, staging, "report", "import", reportFile, "--cluster", "air-gapped", "--fingerprint", strings.TrimSpace(fingerprint))
	saved := readDurableState(t, old.Cluster, staging, environment)

	hub := runRecoveryRunbook(t, old.Cluster, environment, func(setting string) *testenv.Cluster {
		deploy(old.Cluster, afterBackup)
		controller.Kill()
		issuer.Kill()
		runOnHub(old.Cluster, "cluster", "remove", "edge", "offline")
		hub := testenv.StartCluster(t, func(e *envtest.Environment) { e.CRDDirectoryPaths = nil })
		testenv.Must(t, hub.Create(t.Context(), &corev1.Namespace{Name: old.hub}))
		newValues := parseValues(t, values)
		testenv.Must(t, strvals.ParseInto(strings.ReplaceAll(setting, "$NEW_HUB_URL", hub.Config.Host), newValues))
		newHelm(t, hub, old.hub).install(t, "lading", loadChart(t, "lading"), newValues)
		runPod(t, hub, old.hub, "lading-controller")
		runPodOnPorts(t, hub, old.hub, "lading-issuer", issuerPort)
		// The restore writes other users' audit entries, so the chart's admission policy must be in effect first.
		expectAuditPolicy(t, hub)
		return hub
	})

	waitForOnline(t, hub, getKey("edge"))
	testenv.WaitUntil(t, "the cluster to reject the backup's revision", func() error {
		return testenv.CheckContains(runOnHub(hub, "status", "shop"), v1alpha1.ReasonStaleIntent)
	})
	hubenv.ExpectContains(t, runOnHub(hub, "status", "shop"), "this revision is from a backup")
	late.StartAgent("--hub-kubeconfig", credentialFile, "--cluster", "offline", "--require-intents")
	if actual := late.WaitForReason("shop", v1alpha1.ReasonDeployed).Spec.Digest; actual != pinned.Digest {
		t.Errorf("the cluster that was offline runs %s, expected its pin %s", actual, pinned.Digest)
	}
	var release v1alpha1.Release
	testenv.Must(t, old.Get(t.Context(), client.ObjectKey{Namespace: old.edge, Name: "shop"}, &release))
	if release.Spec.Digest != afterBackup.Digest {
		t.Errorf("the cluster that stayed online runs %s, expected %s", release.Spec.Digest, afterBackup.Digest)
	}
	if diff := cmp.Diff(saved, readDurableState(t, hub, staging, environment)); diff != "" {
		t.Errorf("the restored objects differ:\n%s", diff)
	}
	hubenv.ExpectContains(t, runIn(hub, staging, "report", "import", reportFile), "already has")
	deploy(hub, afterBackup)
	deploy(hub, push("4"))
	hubenv.ExpectContains(t, runOnHub(hub, "cluster", "token", "list"), "1/1")
	if log := issuer.Log(); strings.Contains(log, "forbidden") || strings.Contains(agent.Log(), "lading-agent-credential") {
		t.Errorf("a chart's Role lacks a permission:\n%s%s", log, agent.Log())
	}
}
