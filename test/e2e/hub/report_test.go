package hub_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

// exportReport returns the path and the content of a new report of site, and the fingerprint of its key.
func exportReport(t *testing.T, site *agentenv.Site) (path, content, fingerprint string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "report.yaml")
	fingerprint = testenv.NewLadingCommand("report", "export", "--file", path, "--kubeconfig", site.Kubeconfig, "-n", site.Namespace).Run(t)
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return path, string(data), fingerprint
}

func TestReport_ImportShowsAnOfflineClusterAndAdvancesNothing(t *testing.T) {
	hub := startHub(t)
	site := agentenv.New(t, getSharedCluster())
	valuesFile := filepath.Join(t.TempDir(), "values.yaml")
	testenv.ReplaceFile(t, valuesFile, "password: confidential-value\n")
	site.StartAgent("--cluster", "site-1", "--values-file", valuesFile)
	artifact := site.Deploy("settings", settingsBundle("v1"))
	site.SetArtifact("unsigned", site.PushSigned("unsigned", settingsBundle("v1"), nil))
	site.WaitForReason("settings", v1alpha1.ReasonDeployed)
	site.WaitForReason("unsigned", v1alpha1.ReasonUnsigned)
	older, _, fingerprint := exportReport(t, site)
	newer, content, _ := exportReport(t, site)
	if strings.Contains(content, "confidential-value") {
		t.Errorf("the report has a template value:\n%s", content)
	}

	refusal := hub.Lading("report", "import", newer).RunExpectingFailure(t, "does not know this cluster's key", "--fingerprint")
	if strings.Contains(refusal.Stderr+content, fingerprint) {
		t.Errorf("the file or the refusal offers the fingerprint: %s", refusal.Stderr)
	}
	hub.Lading("report", "import", newer, "--cluster", "site-2", "--fingerprint", fingerprint).RunExpectingFailure(t, "another cluster")
	if clusters := hub.ReadView().Clusters; len(clusters) > 0 {
		t.Errorf("a refused import created %s", clusters[0].Name)
	}
	hub.Lading("report", "import", older, "--cluster", "site-1", "--fingerprint", fingerprint).Run(t)
	deployed := hubenv.NewArtifact(t, "settings", "v1", "")
	deployed.Digest = artifact.Digest
	_, err := ladingclient.Deploy(t.Context(), hub, hub.Namespace, []ladingclient.Artifact{deployed}, hubenv.AllClusters)
	testenv.Must(t, err)
	testenv.ReplaceFile(t, newer, "\ufeff"+strings.ReplaceAll(content, "\n", "\r\n"))
	hubenv.ExpectContains(t, hub.Lading("report", "import", newer).Run(t), "site-1: imported 2 releases")
	hubenv.ExpectContains(t, hub.Lading("report", "import", newer).Run(t), "already has")
	hub.Lading("report", "import", older).RunExpectingFailure(t, "has a newer report")
	testenv.ReplaceFile(t, older, strings.Replace(content, "state: Failed", "state: Ready", 1))
	hub.Lading("report", "import", older).RunExpectingFailure(t, "modified after it was signed")

	// The report has the hub's digest as ready. Neither the planner nor the controller may count it.
	hub.WaitForPlacement("settings", "site-1", func(p *status.Placement) bool {
		return p.State == rollout.Offline && p.Desired == p.Applied && p.Applied == text.ShortDigest(artifact.Digest)
	})
	hubenv.ExpectContains(t, hub.Lading("status", "--cluster", "site-1").Run(t), "Offline: Imported: as of", "was ready", "had failed", v1alpha1.ReasonUnsigned)
	// The hub has no Bundle of this name.
	hubenv.ExpectContains(t, hub.Lading("status", "unsigned").Run(t), "site-1", "had failed", v1alpha1.ReasonUnsigned)
	var bundle v1alpha1.Bundle
	var report v1alpha1.Report
	testenv.Must(t, hub.Get(t.Context(), hub.Key("settings"), &bundle))
	testenv.Must(t, hub.Get(t.Context(), hub.Key("site-1"), &report))
	if bundle.Status.Counts != (counts{Targeted: 1, Offline: 1}) || bundle.Status.Proven != nil || report.Status.Heartbeat != "" {
		t.Errorf("the Bundle has %+v and the Report %+v, expected one offline cluster with no heartbeat", bundle.Status, report.Status)
	}

	// Without its Secret, the site has another key. Its agent is down, so nothing is reported as ready.
	testenv.Must(t, site.Delete(t.Context(), &corev1.Secret{Namespace: site.Namespace, Name: "lading-agent-report"}))
	site.Agent.Stop()
	rekeyed, _, newFingerprint := exportReport(t, site)
	hub.Lading("report", "import", rekeyed).RunExpectingFailure(t, "not signed by the cluster's key")
	hub.Lading("report", "import", rekeyed, "--cluster", "site-1", "--fingerprint", newFingerprint).Run(t)
	hub.WaitForPlacement("settings", "site-1", func(p *status.Placement) bool { return strings.HasPrefix(p.Message, "was unknown: the agent is down") })
}
