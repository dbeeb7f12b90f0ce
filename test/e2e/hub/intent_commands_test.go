package hub_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	hubenv "lading.dev/lading/test/testenv/hub"
	"lading.dev/lading/test/testenv/sigstore"
)

func TestIntents_PromotePinAndRetargetWithAKeylessDeployer(t *testing.T) {
	t.Parallel()
	dev, production := hubenv.New(t, getSharedCluster()), hubenv.New(t, getSharedCluster())
	startEnvironments(t, []string{dev.Namespace, production.Namespace}, "--offline-after", "1m")
	site, services := agentenv.New(t, getSharedCluster()), sigstore.Start(t, sigstore.Options{Log: 1})
	directory := testenv.WriteTree(t, map[string]string{
		"token": sigstore.NewToken("release@example.com"),
		"trust.yaml": fmt.Sprintf(`trustedRoot: %s
signers: [{name: ci, keys: [%s], bundles: ["*"]}]
deployers: [{name: release, identities: [{issuer: %q, subject: release@example.com}], bundles: ["*"]}]`, services.TrustedRoot, site.Key.Public, sigstore.Issuer),
	})
	policy := filepath.Join(directory, "trust.yaml")
	runKeyless := func(hub *hubenv.Hub, args ...string) {
		t.Helper()
		args = append(args, "--signing-config", services.SigningConfig, "--trusted-root", services.TrustedRoot, "--identity-token", filepath.Join(directory, "token"))
		hub.Lading(args...).Run(t)
	}
	dev.AddOnlineClusters("lab", 1)
	site.StartAgent(append(production.EnrollCluster("edge", "--label", "ring=1"), "--label", "ring=1", "--trust", policy, "--require-intents")...)
	production.WaitForHeartbeats("edge", 1)
	v1, v2, hotfix := site.Push("web", settingsBundle("v1")), site.Push("web", settingsBundle("v2")), site.Push("web", settingsBundle("hotfix"))

	runKeyless(dev, "deploy", v1.Reference(), "--all-clusters", "--wait")
	runKeyless(production, "promote", "web", "--from", dev.Namespace, "--cluster-selector", "ring=1", "--wait")
	waitForSettings(t, site, "v1")
	pin := []string{"pin", "web", "--cluster", "edge", "--to", hotfix.Reference()}
	production.Lading(pin...).RunExpectingFailure(t, "must be signed", "--key")
	runKeyless(production, pin...)
	waitForSettings(t, site, "hotfix")
	runKeyless(production, "deploy", v2.Reference())
	production.Lading("unpin", "web", "--cluster", "edge").RunExpectingFailure(t, "must be signed", "--key")
	waitForSettings(t, site, "hotfix")

	// An archive of the deployed name has its intent, with the digest, the fallback and the pin.
	var bundle v1alpha1.Bundle
	testenv.Must(t, production.Get(t.Context(), production.Key("web"), &bundle))
	archive, mirror := filepath.Join(directory, "web.tar"), site.Registry.Host+"/mirror"
	production.Lading("export", "web", "-f", archive).Run(t)
	testenv.NewLadingCommand("import", archive, mirror).Run(t)
	verify := []string{"verify", "--trust", policy}
	for _, digest := range []string{bundle.Spec.Intent, v1.Digest, v2.Digest, hotfix.Digest} {
		verify = append(verify, mirror+"@"+digest)
	}
	testenv.NewLadingCommand(verify...).Run(t)

	runKeyless(production, "unpin", "web", "--cluster", "edge")
	waitForSettings(t, site, "v2")
	runKeyless(production, "deploy", v2.Reference(), "--cluster-selector", "ring=2", "--retarget", "--remove-untargeted")
	testenv.WaitUntil(t, "the removal", func() error { return checkVersions(t, site, "") })

	// An earlier intent keeps no bundle, and gc keeps every intent with its signature.
	for range 2 {
		production.Lading("gc", v1.Repository, "--apply", "--grace", "0", "--history", "0").Run(t)
	}
	testenv.NewLadingCommand("inspect", hotfix.Reference()).RunExpectingFailure(t, "not found")
	history := production.Lading("history", "web", "--repository", v1.Repository, "--trust", policy).Run(t)
	hubenv.ExpectContains(t, history, "promote", " pin ", "unpin", "release")
	testenv.NewLadingCommand("verify", v1.Repository+"@"+bundle.Spec.Intent, v1.Reference(), "--trust", policy).Run(t)
}
