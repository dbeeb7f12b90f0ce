//go:build node

package node

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/packaging/image"
	"lading.dev/lading/test/testenv"
)

const (
	hubNamespace   = "lading-hub"
	agentNamespace = "lading-system"
	timeoutFlag    = "--timeout=3m"
)

// site is a node and a signing key.
type site struct {
	*node
	key testenv.Key
}

// TestNode_InstallsUpgradesAndUninstallsLading is one sequence, because each step depends on the previous one.
func TestNode_InstallsUpgradesAndUninstallsLading(t *testing.T) {
	s := site{node: startNode(t), key: testenv.NewKey(t)}
	lading := image.Program{File: os.Getenv("LADING_BINARY"), Name: "lading", Version: "1"}
	first := pushImage(t, "lading", lading)
	lading.Version = "2"
	second := pushImage(t, "lading", lading)
	broken := pushImage(t, "lading", image.Program{File: findProgram(t, "busybox"), Name: "lading", Version: "broken"})
	for _, name := range []string{hubNamespace, agentNamespace} {
		restricted := map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
		testenv.Must(t, s.Create(t.Context(), &corev1.Namespace{Name: name, Labels: restricted}))
	}
	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}

	step("both charts install", func(t *testing.T) { s.install(t, first) })
	step("a hook runs and a Deployment becomes ready", func(t *testing.T) { s.deliverShop(t, "one") })
	shop := s.listPods(t, "shop", "web")

	step("lading status explains each failure", s.explainFailures)
	step("a failed pre-pull leaves the old pod running", s.prePullImages)
	step("a member is diagnosed, and its failed pre-pull delays its dependency", s.prePullApplication)
	step("a bundle upgrades the agent", func(t *testing.T) {
		s.deploy(t, s.agentBundle(t, second), "--wait", timeoutFlag)
		s.waitForAgentPods(t, second)
	})
	step("a broken agent image leaves the old one working", func(t *testing.T) {
		s.deploy(t, s.agentBundle(t, broken))
		s.waitForAgentPods(t, second, broken+" crashed")
		s.deliverShop(t, "two")
		s.run(t, "", "rollback", "lading-agent", "-n", hubNamespace)
		s.waitForAgentPods(t, second)
	})
	step("uninstalling Lading leaves the workload running", func(t *testing.T) {
		s.run(t, "helm", "uninstall", "lading-agent", "-n", agentNamespace, "--wait", timeoutFlag)
		s.run(t, "helm", "uninstall", "lading", "-n", hubNamespace, "--wait", timeoutFlag)
		s.waitForAgentPods(t)
		s.run(t, "kubectl", "get", "bundles.lading.dev", "shop", "-n", hubNamespace)
		s.run(t, "helm", "history", "shop", "-n", "shop")
	})
	step("lading serve provides the agent and a locked image", s.runLockedImageFromArchive)
	step("the README of make dist reaches a deployed bundle", func(t *testing.T) {
		s.run(t, "kubectl", "delete", "releases.lading.dev", "--all", "-n", agentNamespace)
		s.runDistReadme(t)
		s.run(t, "kubectl", "get", "configmap", "hello", "-n", "default")
	})

	now := s.listPods(t, "shop", "web")
	if len(now) != 1 || now[0].UID != shop[0].UID || describePod(now[0]) != s.busybox {
		t.Errorf("the workload's pod was %s and is now %+v", shop[0].UID, now)
	}
}

// run runs a program, or lading for "", against the cluster, and shows what it printed.
func (s site) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out := testenv.Command{Program: program, Args: args, Env: []string{"KUBECONFIG=" + s.Kubeconfig}}.Run(t)
	t.Logf("%s %s\n%s", cmp.Or(program, "lading"), args[0], out)
	return out
}

func (s site) install(t *testing.T, image string) {
	s.run(t, "helm", "install", "lading", testenv.Path(t, "charts", "lading"), "-n", hubNamespace, "--set", "global.image="+image, "--wait", timeoutFlag)
	credential := filepath.Join(t.TempDir(), "edge.kubeconfig")
	s.run(t, "", "cluster", "add", "edge", "-n", hubNamespace, "--kubeconfig-out", credential)
	s.run(t, "helm", "install", "lading-agent", testenv.Path(t, "charts", "lading-agent"), "-n", agentNamespace,
		"--set", "global.image="+image, "--set", "cluster=edge", "--set", "registry.plainHTTP=true",
		"--set-file", "hub.kubeconfig="+credential, "--set-file", "trust.publicKey="+s.key.Public, "--wait", timeoutFlag)
}

func (s site) deploy(t *testing.T, dir string, args ...string) {
	t.Helper()
	ref := s.key.Push(t, dir, registry+"/bundles", "--plain-http")
	s.run(t, "", append([]string{"deploy", ref, "-n", hubNamespace, "--all-clusters", "--plain-http"}, args...)...)
}

// deliverShop deploys a revision whose hook prints word, and whose Deployment is always the same.
func (s site) deliverShop(t *testing.T, word string) {
	dir := copyDirectory(t, testenv.Path(t, "test", "e2e", "node", "testdata", "shop"))
	options := fmt.Sprintf("{name: shop, defaultNamespace: shop, helm: {values: {image: %q, word: %s}}}", s.busybox, word)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "lading.yaml"), []byte(options), 0o600))
	s.deploy(t, dir, "--wait", timeoutFlag)

	if web := s.listPods(t, "shop", "web"); len(web) != 1 || describePod(web[0]) != s.busybox {
		t.Fatalf("the bundle is ready, but its pods are %+v", web)
	}
	if !slices.ContainsFunc(s.listPods(t, "shop", "hook"), func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded && strings.TrimSpace(pod.Status.ContainerStatuses[0].State.Terminated.Message) == word
	}) {
		t.Fatalf("no hook has printed %q: %+v", word, s.listPods(t, "shop", "hook"))
	}
}

// agentBundle is the agent's chart with the options that docs/install.md gives.
func (s site) agentBundle(t *testing.T, image string) string {
	dir := copyDirectory(t, testenv.Path(t, "charts", "lading-agent"))
	guide, err := os.ReadFile(testenv.Path(t, "docs", "install.md"))
	testenv.Must(t, err)
	options := regexp.MustCompile("(?m)^name: lading-agent\n[^`]*").FindString(string(guide))
	options = strings.Replace(options, "registry.example.com/lading:v2", image, 1) + "    registry: {plainHTTP: true}\n"
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "lading.yaml"), []byte(options), 0o600))
	return dir
}

func copyDirectory(t *testing.T, dir string) string {
	target := t.TempDir()
	testenv.Must(t, os.CopyFS(target, os.DirFS(dir)))
	return target
}

func (s site) listPods(t *testing.T, namespace, name string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	testenv.Must(t, s.List(t.Context(), &list, client.InNamespace(namespace), client.MatchingLabels{"app.kubernetes.io/name": name}))
	return list.Items
}

// describePod returns a pod's image, and its state unless it is ready and has never restarted.
func describePod(pod corev1.Pod) string {
	image, statuses := pod.Spec.Containers[0].Image, pod.Status.ContainerStatuses
	switch {
	case len(statuses) > 0 && statuses[0].RestartCount > 0:
		return image + " crashed"
	case len(statuses) == 0 || !statuses[0].Ready || pod.DeletionTimestamp != nil:
		return image + " not ready"
	}
	return image
}

func (s site) waitForAgentPods(t *testing.T, expected ...string) {
	t.Helper()
	testenv.WaitUntil(t, fmt.Sprintf("the agent's pods to be %q", expected), func() error {
		var actual []string
		for _, pod := range s.listPods(t, agentNamespace, "lading-agent") {
			actual = append(actual, describePod(pod))
		}
		slices.Sort(actual)
		if !slices.Equal(actual, expected) {
			return fmt.Errorf("they are %q", actual)
		}
		return nil
	})
}
