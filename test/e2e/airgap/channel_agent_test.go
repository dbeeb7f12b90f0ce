package airgap

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/mirror"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/artifacts/trust"
	channelcontroller "lading.dev/lading/controllers/agent/channel"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
)

// waitForRefusals waits until the agent has decided the channel's current index, with exactly the refusals expected, as NAME:REASON.
func (f *channelFixture) waitForRefusals(s *agentenv.Site, expected ...string) {
	f.t.Helper()
	current := must(f.open().Read(f.t.Context())).Digest.String()
	testenv.WaitUntil(f.t, fmt.Sprint("the refusals ", expected), func() error {
		channel, err := status.ReadChannelStatus(f.t.Context(), s, s.Namespace)
		if channel == nil {
			return fmt.Errorf("the channel has no status; error %w", err)
		}
		var actual []string
		for _, refusal := range channel.Refusals {
			actual = append(actual, refusal.Name+":"+refusal.Reason)
		}
		if channel.Digest != current || channel.Error != "" || !slices.Equal(actual, expected) {
			return fmt.Errorf("the status is %+v", channel)
		}
		return nil
	})
}

func waitForVersion(t *testing.T, s *agentenv.Site, name, version string) {
	t.Helper()
	testenv.WaitUntil(t, fmt.Sprintf("%s to have the version %q", name, version), func() error {
		var settings corev1.ConfigMap
		err := s.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: name}, &settings)
		if err != nil && !apierrors.IsNotFound(err) || settings.Data["version"] != version {
			return fmt.Errorf("the data is %v; error %w", settings.Data, err)
		}
		return nil
	})
}

func TestAgent_FollowsAChannelAndRefusesOnlyItsBadEntries(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := newChannelFixture(t, testenv.StartRegistry(t))
	s.Key = f.key
	prefix := testenv.UniqueName("follow")
	db, local, other, web := prefix+"-db", prefix+"-local", prefix+"-other", prefix+"-web"
	s.SetArtifact(local, toArtifact(f.push(local, "v1")))
	s.StartAgent("--channel", f.ref.String(), "--channel-interval", "100ms", "--cluster", "site-1", "--label", "region=eu")
	first := f.publishVersion(web, "v1")
	oldEntry := must(f.open().Read(t.Context())).Entries[0].Listed
	f.newCommand("publish", f.push(db, "v1").String(), "--cluster-selector", "region=eu").Run(t)
	f.newCommand("publish", f.push(other, "v1").String(), "--cluster", "site-2").Run(t)
	s.WaitForReason(web, v1alpha1.ReasonDeployed)
	s.WaitForReason(db, v1alpha1.ReasonDeployed)
	f.waitForRefusals(s)

	f.registry.ResetRequests()
	testenv.WaitUntil(t, "idle polls", func() error {
		if count := len(f.registry.Requests()); count < 3 {
			return fmt.Errorf("%d requests so far", count)
		}
		return nil
	})
	for _, request := range f.registry.Requests() {
		if request.Method != http.MethodHead || request.Path != "/v2/shop/manifests/prod" || request.Header.Get("If-None-Match") == "" {
			t.Errorf("an idle agent sent %+v, expected only conditional requests for the channel", request)
		}
	}

	// A forged entry and one from another environment block neither their own name nor any other.
	s.Agent.Stop()
	f.publishVersion(web, "v2")
	f.publishVersion(local, "v2")
	f.publishVersion(db, "v2")
	f.forgeEntry(web, first.Digest)
	f.addEntry(f.signer, &format.Intent{Environment: "dev", Name: db, Sequence: format.MaxIntentSequence, Remove: true})
	s.StartAgent("--channel", f.ref.String(), "--channel-interval", "100ms", "--cluster", "site-1", "--label", "region=eu")
	f.waitForRefusals(s, db+":WrongEnvironment", local+":LocalRelease", web+":IntentUntrusted")
	waitForVersion(t, s, web, "v2")
	waitForVersion(t, s, db, "v2")
	waitForVersion(t, s, local, "v1")
	output := testenv.NewLadingCommand("status", "--kubeconfig", s.Kubeconfig, "-n", s.Namespace).Run(t)
	testenv.Must(t, testenv.CheckContains(output, "refused "+web, "IntentUntrusted"))
	diagnosis := testenv.NewLadingCommand("doctor", "--kubeconfig", s.Kubeconfig, "-n", s.Namespace).RunUnchecked(t)
	testenv.Must(t, testenv.CheckContains(diagnosis.Stdout, "the agent refuses the entries of", web+" (IntentUntrusted)"))

	// An old index downgrades nothing, and uninstalls nothing that it lacks.
	f.editIndex(func([]format.ChannelEntry) []format.ChannelEntry { return []format.ChannelEntry{oldEntry} })
	f.waitForRefusals(s, web+":StaleIntent")
	waitForVersion(t, s, web, "v2")
	waitForVersion(t, s, db, "v2")

	f.newCommand("remove", db, "--cluster", "site-1").Run(t)
	waitForVersion(t, s, db, "")
	testenv.Must(t, s.Delete(t.Context(), &v1alpha1.Release{Namespace: s.Namespace, Name: local}))
	testenv.Must(t, s.Delete(t.Context(), &v1alpha1.Release{Namespace: s.Namespace, Name: web}))
	waitForVersion(t, s, local, "v2")
	s.WaitForReason(web, v1alpha1.ReasonDeployed)
	f.waitForRefusals(s)
	waitForVersion(t, s, other, "")

	s.Agent.Stop()
	s.StartAgent()
	testenv.WaitUntil(t, "an agent with no channel to clear its status", func() error {
		if channel, err := status.ReadChannelStatus(t.Context(), s, s.Namespace); channel != nil || err != nil {
			return fmt.Errorf("the status is %+v; error %w", channel, err)
		}
		return nil
	})
}

func TestAgent_MovesAChannelsBundleIntoAnApplicationAndPrunesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := newChannelFixture(t, testenv.StartReferrersRegistry(t))
	s.Key = f.key
	suite := testenv.UniqueName("suite")
	db, web := suite+"-db", suite+"-web"
	f.publishVersion(web, "v1")
	s.StartAgent("--channel", f.ref.String(), "--channel-interval", "100ms")
	s.WaitForReason(web, v1alpha1.ReasonDeployed)

	testenv.Must(t, f.publishReference(f.pushApplication(suite, settingsBundle(web, "v1"))))
	s.WaitForReason(suite, v1alpha1.ReasonDeployed)
	if member := s.WaitForReason(web, v1alpha1.ReasonDeployed); !member.IsListedMember() || member.Status.Helm.Revision != 1 {
		t.Errorf("the Release is %+v, expected a member with no new Helm revision", member)
	}
	f.waitForRefusals(s)

	withoutWeb := f.pushApplication(suite, settingsBundle(db, "v1"))
	f.newCommand("publish", withoutWeb.String()).RunExpectingFailure(t, "uninstalls 1 of 1 member", "--yes")
	f.newCommand("publish", withoutWeb.String(), "--yes").Run(t)
	// No entry is left that could install the pruned member again.
	assertChannel(t, f.ref.Repository, "", withoutWeb.Digest)
	waitForVersion(t, s, db, "v1")
	waitForVersion(t, s, web, "")
	f.newCommand("remove", suite).Run(t)
	waitForVersion(t, s, db, "")
	f.waitForRefusals(s)
}

func TestSource_IdlePollsTakeLessThanOneMebibyteADay(t *testing.T) {
	t.Parallel()
	f := newChannelFixture(t, testenv.StartRegistry(t))
	f.publishVersion("web", "v1")
	hosted := testenv.StartTokenRegistry(t, f.registry)
	s := must(source.New(source.Options{
		CacheDir: t.TempDir(), GetPolicy: func() *trust.Policy { return nil },
		Mirrors: mirror.Options{Registry: registry.Options{InsecureSkipVerify: true}},
	}))
	defer s.Close()
	polled := must(s.PollChannel(t.Context(), hosted.Host+"/shop", "prod", nil))
	// Neither a connection nor a token lasts from one poll to the next.
	hosted.CloseConnections()
	hosted.ExpireToken()
	hosted.ByteCount.Store(0)
	must(s.PollChannel(t.Context(), hosted.Host+"/shop", "prod", polled))
	// Jitter only lengthens the interval.
	dailyBytes := hosted.ByteCount.Load() * int64(24*time.Hour/channelcontroller.DefaultInterval)
	if dailyBytes == 0 || dailyBytes >= 1<<20 {
		t.Errorf("idle polls take %d bytes a day, expected less than 1 MiB", dailyBytes)
	}
}
