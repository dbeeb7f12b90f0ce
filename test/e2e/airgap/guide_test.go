package airgap

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/mirror"
	"lading.dev/lading/test/testenv"
)

func TestDocs_MirrorsExampleIsValid(t *testing.T) {
	config, err := mirror.Parse([]byte(testenv.ReadCodeBlocks(t, testenv.Path(t, "docs", "mirrors.md"), "yaml")[0]))
	if err != nil || config.Images.Rewrite("ghcr.io/acme/web:2") != "harbor.site.example/acme/web:2" {
		t.Errorf("the example gives %+v, %v", config, err)
	}
}

const shopTemplate = `apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      initContainers: [{name: migrate, image: {{ .Values.migrate | quote }} }]
      containers: [{name: web, image: {{ .Values.web | quote }} }]
`

// referenceSteps deploy two versions across an air gap with no channel.
var referenceSteps = []string{
	`lading push ./shop registry.example.com/shop --key cosign.key > refs.txt
	lading export $(cat refs.txt) --images --file shop-1.tar`,
	`lading import shop-1.tar registry.site.example/shop --public-key cosign.pub > site-refs.txt`,
	`lading deploy --local $(cat site-refs.txt) -n lading-system --wait`,
	`lading push ./shop registry.example.com/shop --key cosign.key > refs.txt
	lading export $(cat refs.txt) --images --since shop-1.tar --file shop-2.tar`,
	`lading deploy --local $(lading import shop-2.tar registry.site.example/shop) -n lading-system --wait`,
}

const siteMirrors = `{mirrors: {"registry.example.com": {endpoint: ["https://registry.site.example"]}}, images: {"*": "registry.site.example/shop"}}`

func TestImport_DeploysReferencesWithTheOriginStopped(t *testing.T) {
	t.Parallel()
	origin, destination, s, key := testenv.StartRegistry(t), testenv.StartRegistry(t), newSite(t), testenv.SharedKey()
	// Any request that would leave the machine arrives here instead.
	outside := testenv.Serve(t, http.NotFoundHandler())
	environment := []string{"HTTP_PROXY=http://" + outside.Host, "HTTPS_PROXY=http://" + outside.Host, "KUBECONFIG=" + s.Kubeconfig}
	localize := strings.NewReplacer("https://registry.site.example", "http://"+destination.Host, "registry.site.example", destination.Host,
		"registry.example.com", origin.Host, "lading-system", s.Namespace).Replace
	dir := testenv.WriteTree(t, map[string]string{
		"cosign.key": string(must(os.ReadFile(key.Private))), "cosign.pub": string(must(os.ReadFile(key.Public))),
		"shop/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n", "shop/templates/shop.yaml": shopTemplate,
	})
	migrate := testenv.PushImage(t, origin.Host+"/migrate:1", 200_000)
	steps := referenceSteps
	run := func() {
		t.Helper()
		testenv.NewShellCommand(t, localize(steps[0]), dir, environment...).Run(t)
		steps = steps[1:]
	}
	agent := s.AgentCommand("--mirrors-only", "--mirrors", writeFile(t, "mirrors.yaml", localize(siteMirrors)))
	agent.Env = environment
	agent.Start(t)
	s.SimulateWorkloads(t, s.Namespace)

	for version, siteSteps := range []int{2, 1} {
		tag := fmt.Sprint(version + 1)
		web := testenv.PushImage(t, origin.Host+"/web:"+tag, 1000)
		writeFile(t, filepath.Join(dir, "shop", "lading.yaml"), "defaultNamespace: %s\nhelm: {values: {web: %q, migrate: %q}}\n",
			s.Namespace, origin.Host+"/web:"+tag, origin.Host+"/migrate@"+migrate.Digest.String())
		run()
		origin.Stop()
		for range siteSteps {
			run()
		}
		var shop appsv1.Deployment
		testenv.Must(t, s.Get(t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: "shop"}, &shop))
		pod := shop.Spec.Template.Spec
		for image, expected := range map[string]string{pod.Containers[0].Image: web.Digest.String(), pod.InitContainers[0].Image: migrate.Digest.String()} {
			found, err := must(newClient().Repository(regexp.MustCompile(`(@.*|:\d)$`).ReplaceAllString(image, ""))).Resolve(t.Context(), image)
			if !strings.HasPrefix(image, destination.Host+"/") || found.Digest.String() != expected {
				t.Errorf("the workload uses %s, which is %s; expected %s at the site; error %v", image, found.Digest, expected, err)
			}
		}
		if version == 0 {
			pushed, imported := must(os.ReadFile(filepath.Join(dir, "refs.txt"))), must(os.ReadFile(filepath.Join(dir, "site-refs.txt")))
			if strings.Replace(string(pushed), origin.Host, destination.Host, 1) != string(imported) {
				t.Errorf("pushed %s, but imported %s", pushed, imported)
			}
		}
		origin.Start(t)
	}
	if size := must(os.Stat(filepath.Join(dir, "shop-2.tar"))).Size(); size > 100_000 {
		t.Errorf("the update has %d bytes", size)
	}
	if len(steps) > 0 || len(outside.Requests()) > 0 {
		t.Errorf("steps not run: %q; requests to the outside: %v", steps, outside.Requests())
	}
}
