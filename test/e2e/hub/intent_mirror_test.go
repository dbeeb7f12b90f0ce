package hub_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
)

func TestIntents_ReachAnAgentThroughItsMirror(t *testing.T) {
	hub, site, mirror := startHub(t), agentenv.New(t, getSharedCluster()), testenv.StartRegistry(t)
	dir := testenv.WriteTree(t, map[string]string{
		"mirrors.yaml":    fmt.Sprintf(`mirrors: {"*": {endpoint: ["http://%s"]}}`, mirror.Host),
		"web/lading.yaml": "name: web\ndefaultNamespace: " + site.AppNamespace,
		"web/page.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}}",
	})
	agentFlags := hub.EnrollCluster("edge")
	runSigned(t, hub, site.Key, "deploy", site.Key.Push(t, filepath.Join(dir, "web"), site.Registry.Host+"/web", "--as-image"), "--all-clusters")
	hub.Lading("copy", "web", mirror.Host+"/web").Run(t)

	site.Registry.ResetRequests()
	site.StartAgent(append(agentFlags, "--require-intents", "--mirrors", filepath.Join(dir, "mirrors.yaml"), "--mirrors-only")...)
	hub.WaitForReason("web", deployed, counts{Ready: 1})
	if requests := site.Registry.Requests(); len(requests) > 0 {
		t.Errorf("the origin received %v, expected no request", requests)
	}
}
