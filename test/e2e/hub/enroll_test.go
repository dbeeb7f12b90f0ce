package hub_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

func newClient(t *testing.T, kubeconfig string) client.WithWatch {
	t.Helper()
	config, _, err := kube.ConfigOptions{Kubeconfig: kubeconfig}.Load()
	testenv.Must(t, err)
	c, err := kube.NewStaticClient(config)
	testenv.Must(t, err)
	return c
}

// waitForAccess waits until the credential reads the cluster's Report, or is refused it.
func waitForAccess(t *testing.T, hub *hubenv.Hub, c client.Client, cluster string, expected bool) *v1alpha1.Report {
	t.Helper()
	var report v1alpha1.Report
	testenv.WaitUntil(t, fmt.Sprintf("access=%t", expected), func() error {
		err := c.Get(t.Context(), hub.Key(cluster), &report)
		if refused := apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err); (expected && err == nil && len(report.ManagedFields) == 0) || (!expected && refused) {
			return nil
		}
		return fmt.Errorf("reading the Report gives: %w", err)
	})
	return &report
}

func TestCredential_GrantsOnlyItsAssignmentAndReport(t *testing.T) {
	hub, directory := startHub(t), t.TempDir()
	output := hub.Lading("cluster", "add", "mine", "other", "--label", "env=prod", "--kubeconfig-out", directory).Run(t)
	expires := time.Now().UTC().AddDate(0, 0, 730).Format("2006-01")
	hubenv.ExpectContains(t, output, "expires "+expires, "helm upgrade --install lading-agent charts/lading-agent", "cluster=other")
	hubenv.ExpectContains(t, hub.Lading("cluster", "list", "-l", "env=prod").Run(t), "mine", "never", "expires "+expires)
	file := filepath.Join(directory, "mine.kubeconfig")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the credential is %v, %v", info, err)
	}
	agent, ctx := newClient(t, file), t.Context()
	report := waitForAccess(t, hub, agent, "mine", true)
	testenv.Must(t, agent.Get(ctx, hub.Key("mine"), &v1alpha1.Assignment{}))

	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: hub.Namespace, Name: name, ResourceVersion: "1"}
	}
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"env": "dev"}}, "imported": {"sequence": 9}, "status": {"heartbeat": "1"}}`))
	testenv.Must(t, agent.Status().Patch(ctx, report, patch))
	if len(report.Labels) > 0 || report.Imported != nil || report.Status.Heartbeat != "1" {
		t.Errorf("after a patch the Report is %+v, expected only its status to change", report)
	}
	for operation, err := range map[string]error{
		"patch another's Report":    agent.Status().Patch(ctx, &v1alpha1.Report{ObjectMeta: named("other")}, patch),
		"patch its Report's spec":   agent.Patch(ctx, report.DeepCopy(), patch),
		"read another's Assignment": agent.Get(ctx, hub.Key("other"), &v1alpha1.Assignment{}),
		"read another's Report":     agent.Get(ctx, hub.Key("other"), &v1alpha1.Report{}),
		"list Assignments":          agent.List(ctx, &v1alpha1.AssignmentList{}, client.InNamespace(hub.Namespace)),
		"list Bundles":              agent.List(ctx, &v1alpha1.BundleList{}, client.InNamespace(hub.Namespace)),
		"write another's Report":    agent.Status().Update(ctx, &v1alpha1.Report{ObjectMeta: named("other")}),
		"write its Assignment":      agent.Update(ctx, &v1alpha1.Assignment{ObjectMeta: named("mine")}),
		"write its Cluster":         agent.Update(ctx, &v1alpha1.Cluster{ObjectMeta: named("mine")}),
		"write its Report's spec":   agent.Update(ctx, report.DeepCopy()),
		"delete its Report":         agent.Delete(ctx, report.DeepCopy()),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: %v", operation, err)
		}
	}
	for _, oversized := range []v1alpha1.ReportStatus{
		{Releases: strings.Repeat("x", 600<<10)}, {Messages: make([]v1alpha1.ReleaseMessage, 51)}, {Heartbeat: strings.Repeat("1", 41)},
		{Messages: []v1alpha1.ReleaseMessage{{Name: "web", Text: strings.Repeat("x", 1025)}}},
	} {
		if err := agent.Status().Update(ctx, &v1alpha1.Report{ObjectMeta: report.ObjectMeta, Status: oversized}); !apierrors.IsInvalid(err) {
			t.Errorf("an oversized Report gives %v", err)
		}
	}

	report.Labels, report.Annotations = map[string]string{"env": "dev"}, map[string]string{"bulk": "x"}
	report.Status = v1alpha1.ReportStatus{
		Heartbeat: "not a time", Releases: "garbage\nweb 1f3a 1 state=Failed novel=1\n$(reboot) 1f3a 1\n",
		Messages: []v1alpha1.ReleaseMessage{{Name: "web", Text: "\x1b[2Jwiped"}},
	}
	testenv.Must(t, agent.Status().Update(ctx, report))
	page := hub.Lading("status", "--cluster", "mine").Run(t)
	if len(report.Labels)+len(report.Annotations) > 0 || strings.ContainsAny(page, "\x1b$") || !strings.Contains(page, "wiped") {
		t.Errorf("the Report's metadata is %+v, and status prints %q", report.ObjectMeta, page)
	}
}

func TestCredential_StaysValidAfterRotationUntilRevoked(t *testing.T) {
	hub, site := startHub(t), agentenv.New(t, getSharedCluster())
	flags := hub.EnrollCluster("edge", "--label", "env=prod")
	old := newClient(t, flags[1])
	site.StartAgent(flags...)
	hub.WaitForHeartbeats("edge", 1)

	hub.Lading("cluster", "rotate", "edge", "--kubeconfig-out", flags[1]).Run(t)
	waitForAccess(t, hub, old, "edge", true)
	hubenv.ExpectContains(t, hub.Lading("cluster", "revoke", "edge", "--old").Run(t), "revoked 1 credential")
	waitForAccess(t, hub, old, "edge", false)
	hub.WaitForHeartbeats("edge", 1)

	hub.Lading("cluster", "revoke", "edge").Run(t)
	waitForOutput(t, site.Agent, "revoked")
	hub.Lading("cluster", "add", "edge", "--kubeconfig-out", flags[1]).Run(t)
	hub.WaitForHeartbeats("edge", 1)
	hubenv.ExpectContains(t, hub.Lading("cluster", "list").Run(t), "env=prod")

	hub.Lading("cluster", "remove", "edge").Run(t)
	waitForAccess(t, hub, newClient(t, flags[1]), "edge", false)
	hubenv.ExpectContains(t, hub.Lading("cluster", "list").Run(t), "No clusters")
	hub.Lading("cluster", "remove", "edge").RunExpectingFailure(t, "not found")
}

func TestCredential_CanBeAClientCertificate(t *testing.T) {
	hub := startHub(t)
	certificate := func(user envtest.User) []string {
		issued, err := hub.Environment.AddUser(user, nil)
		testenv.Must(t, err)
		dir := testenv.WriteTree(t, map[string]string{"crt": string(issued.Config().CertData), "key": string(issued.Config().KeyData)})
		return []string{"--client-certificate", dir + "/crt", "--client-key", dir + "/key"}
	}
	own := certificate(envtest.User{Name: "store-17"})
	agent := newClient(t, hub.EnrollCluster("edge", own...)[1])
	waitForAccess(t, hub, agent, "edge", true)

	add := []string{"cluster", "add", "second", "--kubeconfig-out", filepath.Join(t.TempDir(), "out")}
	hub.Lading(append(add, own...)...).RunExpectingFailure(t, "already used by cluster edge")
	hub.Lading(append(add, certificate(envtest.User{Name: "boss", Groups: []string{"system:masters"}})...)...).RunExpectingFailure(t, "more permissions than an agent needs")
	hub.Lading("cluster", "revoke", "edge").Run(t)
	waitForAccess(t, hub, agent, "edge", false)
}

func TestClusterAdd_RejectsBadInputAndOverwritesNothing(t *testing.T) {
	t.Parallel()
	hub := hubenv.New(t, getSharedCluster())
	out := filepath.Join(t.TempDir(), "out")
	hub.Lading("cluster", "add", "Edge_1", "--kubeconfig-out", out).RunExpectingFailure(t, "lower-case")
	hub.Lading("cluster", "add", "edge", "--kubeconfig-out", hub.Kubeconfig).RunExpectingFailure(t, "is not a credential of cluster edge")
	hub.Lading("cluster", "add", "edge", "--kubeconfig-out", out, "--hub-url", "hub.example.com").RunExpectingFailure(t, "https://")
	hub.Lading("cluster", "rotate", "edge", "--kubeconfig-out", out).RunExpectingFailure(t, "Cluster edge not found")
	testenv.NewLadingCommand("cluster", "add", "edge", "--kubeconfig-out", out, "--kubeconfig", hub.Kubeconfig, "-n", "missing").RunExpectingFailure(t, `"missing" not found`)
	if view := hub.ReadView(); len(view.Clusters) > 0 {
		t.Fatalf("%s was created", view.Clusters[0].Name)
	}
}

func TestClusterAdd_UsesATokenSecretIfExpiryIsCapped(t *testing.T) {
	t.Parallel()
	hub := hubenv.New(t, testenv.StartCluster(t, func(e *envtest.Environment) {
		e.ControlPlane.GetAPIServer().Configure().Set("service-account-max-token-expiration", "24h")
	}))
	out := filepath.Join(t.TempDir(), "out")
	add := hub.Lading("cluster", "add", "edge", "--kubeconfig-out", out).Start(t)
	// The test cluster has no token controller.
	testenv.WaitUntil(t, "a token Secret", func() error {
		var secrets corev1.SecretList
		testenv.Must(t, hub.List(t.Context(), &secrets, client.InNamespace(hub.Namespace)))
		if len(secrets.Items) != 1 || secrets.Items[0].Type != corev1.SecretTypeServiceAccountToken {
			return fmt.Errorf("there are %v", secrets.Items)
		}
		secrets.Items[0].Data = map[string][]byte{"token": []byte("lasting")}
		return hub.Update(t.Context(), &secrets.Items[0])
	})
	waitForOutput(t, add, "is valid until it is revoked")
	written, err := os.ReadFile(out)
	testenv.Must(t, err)
	hubenv.ExpectContains(t, string(written), "token: lasting")
}
