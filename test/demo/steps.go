package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

const (
	application   = "store"
	firstGreeting = "Hello"
	newGreeting   = "Fresh bread today"
)

// runSigned runs a command that signs what it pushes or deploys.
func (s *site) runSigned(args ...string) string {
	return s.run(append(args, "--key", "cosign.key")...)
}

func (s *site) pushApplication() string {
	return s.runSigned("push", application, s.repository, "--application", application)
}

func (s *site) releaseApplication() {
	printHeading("Push two bundles as one signed application, and deploy it to dev with a signed intent")
	s.runSigned("deploy", s.pushApplication(), "-n", dev, "--all-clusters", "--wait")
	printHeading("Promote the same digest to production")
	s.runSigned("promote", application, "--from", dev, "-n", production, "--all-clusters", "--wait")
	s.expectGreeting(firstGreeting, "lab", "north", "south")
}

func (s *site) promoteChange() {
	printHeading("Change a value: it reaches only dev")
	s.setGreeting(newGreeting)
	s.runSigned("deploy", s.pushApplication(), "-n", dev, "--wait")
	s.run("status", "-A")
	s.expectGreeting(firstGreeting, "north", "south")

	printHeading("Review the change, and promote it")
	s.runSigned("promote", application, "--from", dev, "-n", production, "--dry-run")
	s.runSigned("promote", application, "--from", dev, "-n", production, "--wait")
	s.expectGreeting(newGreeting, "lab", "north", "south")
}

func (s *site) refuseUnsigned() {
	printHeading("The cluster refuses an unsigned push, and what runs stays")
	s.setGreeting("Nobody signed this")
	unsigned := s.run("push", application, s.repository, "--application", application, "--no-sign")
	s.expectRefusal(v1alpha1.ReasonUnsigned, "deploy", unsigned, "-n", dev, "--wait", "--key", "cosign.key")
	s.expectGreeting(newGreeting, "lab")

	printHeading("A revision that has failed in dev cannot be promoted")
	s.expectRefusal("not proven", "promote", application, "--from", dev, "-n", production, "--key", "cosign.key")

	printHeading("Roll dev back. The fallback of the intent allows that with no key")
	s.run("rollback", application, "-n", dev, "--wait")
	s.run("history", application, "-n", dev)
	s.run("status", "-A")
}

// expectRefusal runs a command that must fail with an error that contains cause.
func (s *site) expectRefusal(cause string, args ...string) {
	if result := s.runUnchecked(args...); result.ExitCode == 0 || !strings.Contains(result.Stderr, cause) {
		s.t.Fatalf("lading %s exited with %d, expected a failure with %q", args[0], result.ExitCode, cause)
	}
}

var greetingLine = regexp.MustCompile(`(?m)^(    greeting:).*$`)

func (s *site) setGreeting(greeting string) {
	path := filepath.Join(s.dir, application, "shop", "lading.yaml")
	text, err := os.ReadFile(path)
	testenv.Must(s.t, err)
	testenv.Must(s.t, os.WriteFile(path, greetingLine.ReplaceAll(text, []byte("$1 "+greeting)), 0o600))
	fmt.Printf("(store/shop/lading.yaml now says greeting: %s)\n", greeting)
}

// expectGreeting reads each cluster's API server, so that the demo shows the live object and not the reported status.
func (s *site) expectGreeting(expected string, clusters ...string) {
	for _, name := range clusters {
		var settings corev1.ConfigMap
		testenv.Must(s.t, s.clusters[name].Get(s.t.Context(), client.ObjectKey{Namespace: "shop", Name: "shop"}, &settings))
		fmt.Printf("(the ConfigMap on %s says %q)\n", name, settings.Data["greeting"])
		if settings.Data["greeting"] != expected {
			s.t.Fatalf("%s should say %q", name, expected)
		}
	}
}

// printUsage starts the dashboard and prints how to use the running environment.
func (s *site) printUsage() {
	address := testenv.FindFreeAddress(s.t)
	s.newCommand("ui", "--listen", address).Start(s.t)
	kubeconfig := func(name string) string { return testenv.WriteKubeconfig(s.t, s.clusters[name].Config, agentNamespace) }
	fmt.Printf(`
# The lab is running until Ctrl-C. The dashboard is at http://%s
# In another terminal:

  cd %s
  export PATH=%s:$PATH KUBECONFIG=%s COSIGN_PASSWORD=
  $EDITOR store/shop/lading.yaml
  lading diff store -n dev
  lading deploy $(lading push store %s --application store --key cosign.key) -n dev --key cosign.key --wait
  lading status -A
  lading promote store --from dev -n production --key cosign.key --wait

# The clusters' own kubeconfigs:
  lab    %s
  north  %s
  south  %s
`, address, s.dir, testenv.Path(s.t, "bin"), s.hub, s.repository, kubeconfig("lab"), kubeconfig("north"), kubeconfig("south"))
}
