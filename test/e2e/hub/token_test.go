package hub_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/controllers/agent/credential"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/issuer"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
)

// applicant sends the requests of an agent that has an enrollment token.
type applicant struct {
	config  *rest.Config
	request issuer.Request
}

func newApplicant(t *testing.T, bootstrapFile, cluster string) applicant {
	t.Helper()
	config, namespace, err := kube.ConfigOptions{Kubeconfig: bootstrapFile}.Load()
	testenv.Must(t, err)
	return applicant{config: config, request: issuer.Request{Namespace: namespace, Cluster: cluster, Key: rand.Text(), EnrollmentToken: config.BearerToken}}
}

// enroll returns a client with the issued token.
func (a applicant) enroll(t *testing.T) (client.Client, error) {
	response, err := issuer.RequestToken(t.Context(), a.config, a.request)
	if err != nil {
		return nil, err
	}
	return kube.NewStaticClient(response.Hub.NewConfig(a.config, response.Token))
}

func (a applicant) mustEnroll(t *testing.T) client.Client {
	t.Helper()
	hubClient, err := a.enroll(t)
	testenv.Must(t, err)
	return hubClient
}

func (a applicant) expectRejection(t *testing.T, expected string) {
	t.Helper()
	if _, err := a.enroll(t); err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("the request of %s returned %v, expected %q", a.request.Cluster, err, expected)
	}
}

func TestToken_QuotaAndNamesHoldAcrossReplicas(t *testing.T) {
	t.Parallel()
	hub := hubenv.New(t, getSharedCluster())
	hub.Lading("cluster", "token", "create", "--kubeconfig-out", filepath.Join(t.TempDir(), "out")).RunExpectingFailure(t, "issuer.enabled")
	addresses := []string{testenv.FindFreeAddress(t), testenv.FindFreeAddress(t)}
	for _, address := range addresses {
		hub.StartIssuer(address)
	}
	enrollAll := func(file string, names []string) (enrolledCount int) {
		var applicants []applicant
		for i, name := range names {
			a := newApplicant(t, file, name)
			a.config.Host = "https://" + addresses[i%2]
			applicants = append(applicants, a)
		}
		for _, err := range parallel.ForAll(len(applicants), applicants, func(a applicant) error {
			_, err := a.enroll(t)
			return err
		}) {
			if err == nil {
				enrolledCount++
			} else if !strings.Contains(err.Error(), "limit of 5 uses") && !strings.Contains(err.Error(), "another cluster of this name") {
				t.Errorf("a request returned %v, expected a rejection for the quota or the name", err)
			}
		}
		return enrolledCount
	}
	file := hub.CreateToken("--label", "env=prod", "--max-uses", "5")
	if actual := enrollAll(file, slices.Repeat([]string{"same"}, 4)); actual != 1 {
		t.Fatalf("%d agents enrolled under one name, expected 1", actual)
	}
	if actual := enrollAll(file, strings.Fields("a b c d e f g h i j k l")); actual != 4 {
		t.Errorf("%d more agents enrolled, expected 4", actual)
	}
	var clusters v1alpha1.ClusterList
	testenv.Must(t, hub.List(t.Context(), &clusters, client.InNamespace(hub.Namespace), client.MatchingLabels{"env": "prod"}))
	if len(clusters.Items) != 5 {
		t.Errorf("%d Clusters have the token's label, expected 5", len(clusters.Items))
	}
	hubenv.ExpectContains(t, hub.Lading("cluster", "token", "list").Run(t), "Exhausted", "5/5", "env=prod", "PENDING CLUSTER")
	hub.Lading("cluster", "approve", "same", "--replace").RunExpectingFailure(t, "several agents", "--fingerprint")
}

func TestToken_GrantsOnlyOneNewNamePerUse(t *testing.T) {
	hub := startHub(t)
	hub.StartIssuer(testenv.FindFreeAddress(t))
	file := hub.CreateToken("--max-uses", "10")
	first := newApplicant(t, file, "first")
	firstClient := first.mustEnroll(t)
	waitForAccess(t, hub, firstClient, "first", true)
	second := newApplicant(t, file, "second")
	waitForAccess(t, hub, second.mustEnroll(t), "first", false)

	tokenConfig := rest.AnonymousClientConfig(hub.Config)
	tokenConfig.BearerToken = first.request.EnrollmentToken
	tokenClient := newClient(t, testenv.WriteKubeconfig(t, tokenConfig, hub.Namespace))
	if err := tokenClient.Get(t.Context(), hub.Key("first"), &v1alpha1.Report{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("the API server answers an enrollment token with %v, expected Unauthorized", err)
	}
	for expected, mutate := range map[string]func(*issuer.Request){
		"does not have this enrollment token": func(r *issuer.Request) { r.EnrollmentToken += "x" },
		"does not serve the namespace":        func(r *issuer.Request) { r.Namespace = "default" },
		"not a valid cluster name":            func(r *issuer.Request) { r.Cluster = "Third_1" },
		"expected at least 26":                func(r *issuer.Request) { r.Key = "short" },
		"was revoked":                         func(r *issuer.Request) { r.EnrollmentToken = "" },
	} {
		invalid := newApplicant(t, file, "third")
		mutate(&invalid.request)
		invalid.expectRejection(t, expected)
	}
	newApplicant(t, hub.CreateToken("--expires", "1ns"), "third").expectRejection(t, "expired")

	// A name stays taken while its credential is valid, also without its Cluster.
	testenv.Must(t, hub.Delete(t.Context(), &v1alpha1.Cluster{Namespace: hub.Namespace, Name: "second"}))
	newApplicant(t, file, "second").expectRejection(t, "another cluster of this name")
	replacement := newApplicant(t, file, "first")
	replacement.expectRejection(t, "another cluster of this name")
	hub.Lading("cluster", "approve", "first").RunExpectingFailure(t, "--replace")
	first.mustEnroll(t)
	hub.Lading("cluster", "approve", "first", "--replace", "--fingerprint", issuer.ComputeFingerprint(replacement.request.Key)).Run(t)
	replacement.mustEnroll(t)
	first.expectRejection(t, "was revoked")
	waitForAccess(t, hub, firstClient, "first", false)

	hub.Lading("cluster", "remove", "second").Run(t)
	second.expectRejection(t, "was revoked")
	id, _, _ := strings.Cut(first.request.EnrollmentToken, ".")
	hub.Lading("cluster", "token", "revoke", id, "unknown").RunExpectingFailure(t, `no enrollment token "unknown"`)
	newApplicant(t, file, "fourth").expectRejection(t, "enrollment token was revoked")
	replacement.mustEnroll(t)
}

// editCredentialState edits the stored state of site's agent, which must be stopped, and returns the earlier token.
func editCredentialState(t *testing.T, site *agentenv.Site, edit func(*credential.State)) string {
	t.Helper()
	store, err := credential.NewSecretStore(site.Config, site.Namespace)
	testenv.Must(t, err)
	state, err := store.Load(t.Context())
	testenv.Must(t, err)
	token := state.Token
	edit(&state)
	testenv.Must(t, store.Save(t.Context(), state))
	return token
}

// waitForNewToken waits until the agent of site has stored a token other than previous.
func waitForNewToken(t *testing.T, site *agentenv.Site, previous string) {
	t.Helper()
	testenv.WaitUntil(t, "a new token", func() error {
		var secret corev1.Secret
		var state credential.State
		err := site.Get(t.Context(), client.ObjectKey{Namespace: site.Namespace, Name: "lading-agent-credential"}, &secret)
		if err == nil {
			err = json.Unmarshal(secret.Data["state.json"], &state)
		}
		if err == nil && (state.Token == "" || state.Token == previous) {
			return errors.New("the token is unchanged")
		}
		return err
	})
}

func TestAgent_ContinuesAnEnrollmentAndReplacesItsToken(t *testing.T) {
	hub, site := startHub(t), agentenv.New(t, getSharedCluster())
	hub.StartIssuer(testenv.FindFreeAddress(t))
	file := hub.CreateToken("--require-approval")
	site.AgentCommand("--hub-kubeconfig", file, "--cluster", "edge").RunExpectingFailure(t, "--bootstrap-kubeconfig")
	flags := []string{"--bootstrap-kubeconfig", file, "--cluster", "edge"}
	waitForOutput(t, site.StartAgent(flags...).Agent, "lading cluster approve edge")
	site.Agent.Kill()
	hubenv.ExpectContains(t, hub.Lading("cluster", "list").Run(t), "No clusters")
	hub.Lading("cluster", "approve", "edge").Run(t)
	site.StartAgent(flags...)
	waitForNewToken(t, site, "")

	for _, edit := range []func(*credential.State){
		func(state *credential.State) { state.RenewAt = time.Now() },
		func(state *credential.State) { state.Token = "rejected" },
	} {
		site.Agent.Kill()
		previous := editCredentialState(t, site, edit)
		site.StartAgent(flags...)
		waitForNewToken(t, site, previous)
		waitForNewToken(t, site, "rejected")
	}
	hub.WaitForHeartbeats("edge", 1)
	hubenv.ExpectContains(t, hub.Lading("cluster", "token", "list").Run(t), "1/1")
	doctor := testenv.NewLadingCommand("doctor", "--kubeconfig", site.Kubeconfig, "-n", site.Namespace, "--hub-kubeconfig", file, "--cluster", "edge")
	hubenv.ExpectContains(t, doctor.RunUnchecked(t).Stdout, "edge reads its Assignment")
}

func TestAgent_RenewsACredentialThatIsOlderThanTheIssuer(t *testing.T) {
	hub, site := startHub(t), agentenv.New(t, getSharedCluster())
	flags := hub.EnrollCluster("edge")
	backupFile := filepath.Join(t.TempDir(), "hub.json")
	hubenv.ExpectContains(t, hub.Lading("backup", "--file", backupFile).RunUnchecked(t).Stderr, "no key of edge")
	address := testenv.FindFreeAddress(t)
	issuerProcess := hub.StartIssuer(address)
	site.StartAgent(flags...)
	waitForNewToken(t, site, "")
	if result := hub.Lading("backup", "--file", backupFile).RunUnchecked(t); result.ExitCode != 0 || result.Stderr != "" {
		t.Errorf("the backup returned %+v, expected no warning", result)
	}
	if expiry := hub.ReadView().Cluster("edge").CredentialExpires; !expiry.IsZero() {
		t.Errorf("the credential expires at %s, expected no expiry", expiry)
	}

	// A renewed token is part of its credential: it is no key itself, and it is revoked with the credential.
	site.Agent.Kill()
	var state credential.State
	editCredentialState(t, site, func(stored *credential.State) { state = *stored })
	original, _, err := kube.ConfigOptions{Kubeconfig: flags[1]}.Load()
	testenv.Must(t, err)
	holder := applicant{config: state.Issuer.NewConfig(original, ""), request: issuer.Request{Namespace: hub.Namespace, Cluster: "edge", Key: state.Token}}
	holder.expectRejection(t, "was revoked")
	holder.request.Key = original.BearerToken
	holder.mustEnroll(t)
	hub.Lading("cluster", "rotate", "edge", "--kubeconfig-out", flags[1]).Run(t)
	hub.Lading("cluster", "revoke", "edge", "--old").Run(t)
	holder.expectRejection(t, "was revoked")
	site.StartAgent(flags...)
	waitForNewToken(t, site, state.Token)

	// While the issuer is down, the token in the file replaces one that has expired.
	site.Agent.Kill()
	issuerProcess.Kill()
	editCredentialState(t, site, func(stored *credential.State) { stored.Token = "rejected" })
	site.StartAgent(flags...)
	hub.WaitForHeartbeats("edge", 1)
}
