package hub_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
)

func TestInventory_IncludesAnImportedSiteAndItsOrphanedMembers(t *testing.T) {
	hub := startHub(t)
	site := agentenv.New(t, getSharedCluster())
	repository := site.Registry.Host + "/shop"
	files := map[string]string{}
	for _, name := range []string{"kept", "dropped"} {
		files[name+"/lading.yaml"] = fmt.Sprintf("{name: %[1]s, defaultNamespace: %[2]s}", name, site.Namespace)
		files[name+"/job.yaml"] = fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: %[1]s}, spec: {schedule: "@daily",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "%[1]s:1"}]}}}}}}`, name)
	}
	dir := testenv.WriteTree(t, files)
	publish := func() {
		reference := strings.TrimSpace(site.Key.Push(t, dir, repository, "--application", "shop"))
		testenv.NewLadingCommand("channel", "publish", repository+":prod", reference, "--key", site.Key.Private).Run(t)
		testenv.WaitUntil(t, "the application to be applied", func() error {
			if applied := site.WaitForReason("shop", v1alpha1.ReasonDeployed).Status.AppliedDigest; !strings.HasSuffix(reference, "@"+applied) {
				return fmt.Errorf("the applied digest is %s", applied)
			}
			return nil
		})
	}
	site.StartAgent("--cluster", "site-1", "--channel", repository+":prod", "--channel-interval", "100ms")
	publish()
	testenv.Must(t, os.RemoveAll(filepath.Join(dir, "dropped")))
	publish()
	report, _, fingerprint := exportReport(t, site)
	hub.Lading("report", "import", report, "--cluster", "site-1", "--fingerprint", fingerprint).Run(t)
	if findings := hub.Lading("doctor").Run(t); strings.Contains(findings, "no report") {
		t.Errorf("doctor prints %s, expected no warning about the imported cluster", findings)
	}

	hub.Lading("inventory").RunExpectingFailure(t, "on site-1", "--repository")
	var items []struct {
		Image, Name, Member string
		Clusters            []struct {
			Name   string
			Online bool
		}
	}
	testenv.Must(t, json.Unmarshal([]byte(hub.Lading("inventory", "--image", ":1", "--repository", repository, "-o", "json").Run(t)), &items))
	var actual []string
	for _, item := range items {
		actual = append(actual, fmt.Sprint(item))
	}
	if expected := []string{"{dropped:1 dropped  [{site-1 false}]}", "{kept:1 shop kept [{site-1 false}]}"}; !slices.Equal(actual, expected) {
		t.Errorf("the inventory is %q, expected %q", actual, expected)
	}
	testenv.NewLadingCommand("export", repository+":prod", "--since", report, "--file", filepath.Join(t.TempDir(), "update.tar")).Run(t)
}
