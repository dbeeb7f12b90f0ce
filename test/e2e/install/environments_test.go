package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	"lading.dev/lading/test/testenv/simulator"
)

func readGuideBlocks(t *testing.T, language string) []string {
	return testenv.ReadCodeBlocks(t, testenv.Path(t, "docs", "environments.md"), language)
}

// bindAccount returns the kubeconfig of a new account that has role in namespace.
func bindAccount(t *testing.T, cluster *testenv.Cluster, namespace, role string) string {
	createObjects(t, cluster, namespace, fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s}]}`, role))
	return createAccountKubeconfig(t, cluster, namespace, role)
}

func TestDocs_EnvironmentsGuideWorksWithTheChartsRoles(t *testing.T) {
	t.Parallel()
	s, key := newSite(t), testenv.SharedKey()
	dev, production := testenv.UniqueName("dev"), s.NewNamespace(t, "production")
	localize := strings.NewReplacer("dev", dev, "production", production, "registry.example.com", s.registry.Host).Replace
	newHelm(t, s.Cluster, s.hub).install(t, "lading", loadChart(t, "lading"), parseValues(t, image+"crds: {install: false}\n"+localize(readGuideBlocks(t, "yaml")[0])))
	controller := runPod(t, s.Cluster, s.hub, "lading-controller")

	// Both clusters are one API server, so each has its own namespace for workloads.
	lab, store := agentenv.New(t, s.Cluster), agentenv.New(t, s.Cluster)
	options := fmt.Sprintf("{defaultNamespace: %s, targetCustomizations: [{name: lab, clusterName: lab, defaultNamespace: %s}]}", store.AppNamespace, lab.AppNamespace)
	const page = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {version: %s}}"
	dir := testenv.WriteTree(t, map[string]string{
		"cosign.key":            readFile(t, key.Private),
		"shop/web/lading.yaml":  options,
		"shop/web/page.yaml":    fmt.Sprintf(page, "web", "one"),
		"shop/data/lading.yaml": options,
		"shop/data/page.yaml":   fmt.Sprintf(page, "data", "one"),
	})
	steps := readGuideBlocks(t, "sh")
	runStep := func(expectedLab, expectedStore string, expectedOutput ...string) {
		t.Helper()
		output := testenv.NewShellCommand(t, localize(steps[0]), dir, "KUBECONFIG="+s.Kubeconfig).Run(t)
		testenv.Must(t, testenv.CheckContains(output, expectedOutput...))
		for site, expected := range map[*agentenv.Site]string{lab: expectedLab, store: expectedStore} {
			var actual corev1.ConfigMap
			testenv.Must(t, client.IgnoreNotFound(s.Get(t.Context(), client.ObjectKey{Namespace: site.AppNamespace, Name: "web"}, &actual)))
			if actual.Data["version"] != expected {
				t.Fatalf("after %s, %s has %v, expected version %q", steps[0], site.AppNamespace, actual.Data, expected)
			}
		}
		steps = steps[1:]
	}
	runStep("", "")
	for name, site := range map[string]*agentenv.Site{"lab": lab, "store-17": store} {
		site.Key = key
		site.StartAgent("--cluster", name, "--hub-kubeconfig", filepath.Join(dir, name+".kubeconfig"))
	}
	simulator.Enroll(t, s.Cluster, production, "store", 1, nil).Connect(t, s.Cluster)
	runStep("one", "one")
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "shop", "web", "page.yaml"), fmt.Appendf(nil, page, "web", "two"), 0o600))
	runStep("two", "one", "shop awaits promotion", "from "+dev+" to "+production, "+  version: two")
	runStep("two", "one", "store-17 at ", "1 pinned cluster")
	runStep("two", "two")
	runStep("two", "one")
	if len(steps) > 0 {
		t.Errorf("steps not run: %q", steps)
	}

	checkEnvironmentAccess(t, s.Cluster, dev, production)
	if strings.Contains(controller.Log(), "forbidden") {
		t.Errorf("the chart's Roles lack a permission:\n%s", controller.Log())
	}
}

// checkEnvironmentAccess checks the guide's Roles on the Bundle shop, which dev has proven.
func checkEnvironmentAccess(t *testing.T, cluster *testenv.Cluster, dev, production string) {
	runAs := func(kubeconfig string, args ...string) testenv.Command {
		return testenv.NewLadingCommand(append(args, "--kubeconfig", kubeconfig)...)
	}
	developer := bindAccount(t, cluster, dev, "lading-deployer")
	testenv.Must(t, testenv.CheckContains(runAs(developer, "status", "-A").Run(t), " Deployed 1/1", production+" is not shown"))
	for _, args := range [][]string{{"promote", "shop", "--from", dev}, {"pause", "shop"}, {"pin", "shop", "--cluster", "store-17", "--to", "shop"}} {
		runAs(developer, append(args, "-n", production)...).RunExpectingFailure(t, "forbidden")
	}

	createObjects(t, cluster, production, readGuideBlocks(t, "yaml")[1])
	owner := bindAccount(t, cluster, production, "shop-deployer")
	testenv.Must(t, testenv.CheckContains(runAs(owner, "status", "shop").Run(t), "Deployed", "2/2"))
	runAs(owner, "status", "other").RunExpectingFailure(t, "forbidden")

	// Only the second context can read dev, as if that were on another hub.
	config, err := clientcmd.LoadFromFile(owner)
	testenv.Must(t, err)
	source, err := clientcmd.LoadFromFile(bindAccount(t, cluster, dev, "lading-viewer"))
	testenv.Must(t, err)
	config.AuthInfos["source"] = source.AuthInfos[source.CurrentContext]
	config.Contexts["source"] = source.Contexts[source.CurrentContext]
	config.Contexts["source"].AuthInfo = "source"
	testenv.Must(t, clientcmd.WriteToFile(*config, owner))
	runAs(owner, "promote", "shop", "--from", dev).RunExpectingFailure(t, "forbidden")
	runAs(owner, "promote", "shop", "--from", dev, "--from-context", "source", "--wait").Run(t)
}
