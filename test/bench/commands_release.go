package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"lading.dev/lading/test/testenv"
	"lading.dev/lading/test/testenv/simulator"
)

const productionNamespace = "production"

// releaseCommands times the commands that take an application from its directory to two environments and an air gap.
type releaseCommands struct {
	environment *environment
	key         testenv.Key
	// hub is the kubeconfig of the first environment.
	hub, repository string
	// isPreparing is true between the timed commands.
	isPreparing atomic.Bool
	samples     []sample
}

// newReleaseCommandsRow has an application of count bundles, each with its own image, and count clusters in each environment.
func newReleaseCommandsRow(id string, count int, registryRoundTrip time.Duration) row {
	return row{id: id, systems: []system{{nameLading, func(t testenv.T) []sample {
		c := &releaseCommands{key: testenv.NewKey(t)}
		c.isPreparing.Store(true)
		r := newEnvironment(t, linkShape{}, linkShape{roundTrip: registryRoundTrip, isDelayOff: &c.isPreparing})
		c.environment = r
		c.repository = r.slowRegistry + "/bundles"
		c.hub = r.startEnvironments(count)
		directory := r.writeBundlesWithImages(count)
		reference := c.measureDelivery(directory)
		c.measureHistory(reference, count/10)
		c.measureAirGap(reference)
		c.measureSingleBundles(directory)
		c.measureRecovery(count)
		return c.samples
	}}}}
}

// startEnvironments starts a controller for two namespaces that each have clusterCount online clusters.
func (r *environment) startEnvironments(clusterCount int) string {
	namespaces := []string{ladingNamespace, productionNamespace}
	kubeconfig := testenv.WriteKubeconfig(r.t, r.cluster.Config, ladingNamespace)
	for _, namespace := range namespaces {
		r.createNamespace(namespace, nil)
	}
	r.startMeasured(testenv.NewLadingCommand("controller", "--kubeconfig", kubeconfig, "--namespaces", strings.Join(namespaces, ",")))
	time.Sleep(time.Until(r.crdsReadyAt))
	for _, namespace := range namespaces {
		simulator.Enroll(r.t, r.cluster, namespace, "cluster", clusterCount, nil).Connect(r.t, r.cluster)
	}
	return kubeconfig
}

func (r *environment) writeBundlesWithImages(count int) string {
	runInParallel(r.t, count, func(i int) error {
		testenv.PushImage(r.t, fmt.Sprintf("%s/images/%s:1", r.registry.Host, appName(i)), 1024)
		return nil
	})
	directory := workload{style: styleChart, count: count, values: smallValues}.write(r.t, 1)
	for i := range count {
		path := filepath.Join(directory, appName(i), "chart", "templates", "app.yaml")
		template, err := os.ReadFile(path)
		testenv.Must(r.t, err)
		image := fmt.Sprintf("%s/images/%s", r.slowRegistry, appName(i))
		testenv.Must(r.t, os.WriteFile(path, []byte(strings.Replace(string(template), "registry.example.com/shop/web", image, 1)), 0o600))
	}
	return directory
}

// measure runs lading with args once the controller is idle, and returns its output.
func (c *releaseCommands) measure(work string, args ...string) string {
	r := c.environment
	r.waitUntilIdle()
	r.registry.ResetRequests()
	command := testenv.NewLadingCommand(args...)
	command.Env = []string{"KUBECONFIG=" + c.hub}
	c.isPreparing.Store(false)
	s, output := measureCommand(r.t, work, command)
	c.isPreparing.Store(true)
	s.cost[registryRequests] = float64(len(r.registry.Requests()))
	c.samples = append(c.samples, s)
	return output
}

// measureSigned is measure with the signing key.
func (c *releaseCommands) measureSigned(work string, args ...string) string {
	return c.measure(work, append(args, "--key", c.key.Private)...)
}

// measureDelivery returns the reference of the application's second revision.
func (c *releaseCommands) measureDelivery(directory string) string {
	t := c.environment.t
	const cluster = "cluster-0000"
	c.measure("lock", "lock", directory)
	first := c.measureSigned("push --application", "push", directory, c.repository, "--application", applicationName)
	c.measureSigned("deploy --wait", "deploy", first, "--all-clusters", "--wait")
	testenv.Must(t, os.WriteFile(filepath.Join(directory, appName(0), "chart", "templates", "added.yaml"), []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: added}}"), 0o600))
	c.measure("diff", "diff", directory, "--application", applicationName)
	second := c.measureSigned("push, one changed", "push", directory, c.repository, "--application", applicationName)
	c.measureSigned("deploy --wait, one changed", "deploy", second, "--wait")
	c.measureSigned("promote --from", "promote", applicationName, "--from", ladingNamespace, "-n", productionNamespace, "--all-clusters")
	c.measure("status -A", "status", "-A")
	c.measure("status NAME", "status", applicationName)
	c.measureSigned("pin", "pin", applicationName, "--cluster", cluster, "--to", first)
	c.measureSigned("unpin", "unpin", applicationName, "--cluster", cluster)
	c.measure("inventory", "inventory", "--image", appName(0))
	c.measureSigned("rollback", "rollback", applicationName)
	c.measure("gc", "gc", c.repository)
	return second
}

// measureHistory signs intentCount intents in a namespace that has no clusters to roll them out to.
func (c *releaseCommands) measureHistory(reference string, intentCount int) {
	r := c.environment
	namespace := r.cluster.NewNamespace(r.t, "history")
	flags := []string{"--kubeconfig", c.hub, "-n", namespace, "--key", c.key.Private}
	testenv.NewLadingCommand(append([]string{"deploy", reference, "--all-clusters"}, flags...)...).Run(r.t)
	for range intentCount - 1 {
		testenv.NewLadingCommand(append([]string{"redeploy", applicationName}, flags...)...).Run(r.t)
	}
	c.measure("history --intents", "history", applicationName, "--intents", "-n", namespace, "--public-key", c.key.Public)
}

func (c *releaseCommands) measureAirGap(reference string) {
	t := c.environment.t
	channel := c.repository + ":site"
	archive := filepath.Join(t.TempDir(), "site.tar")
	c.measureSigned("channel publish", "channel", "publish", channel, reference)
	c.measure("channel show", "channel", "show", channel)
	c.measure("export", "export", channel, "--file", archive)
	c.measure("import", "import", archive, c.environment.slowRegistry+"/imported")

	s := sample{work: "serve, until it listens"}
	start := time.Now()
	server := testenv.NewLadingCommand("serve", archive, "--listen", "127.0.0.1:0").Start(t)
	testenv.WaitUntil(t, "the registry's URL", func() error { return testenv.CheckContains(server.Log(), "http://") })
	s.cost[seconds] = time.Since(start).Seconds()
	c.samples = append(c.samples, s)
}

// measureSingleBundles times the commands whose work grows with the number of names, on the bundles without their application.
func (c *releaseCommands) measureSingleBundles(directory string) {
	r := c.environment
	references := strings.Fields(c.key.Push(r.t, directory, c.repository))
	namespace := r.cluster.NewNamespace(r.t, "single")
	c.measureSigned("deploy, as bundles", slices.Concat([]string{"deploy", "-n", namespace, "--all-clusters"}, references)...)
	c.measureSigned("channel publish, as bundles", slices.Concat([]string{"channel", "publish", c.repository + ":single"}, references)...)
	c.measure("channel show, as bundles", "channel", "show", c.repository+":single")

	testenv.NewLadingCommand(slices.Concat([]string{"deploy", "--kubeconfig", c.hub, "-n", namespace, "--local"}, references)...).Run(r.t)
	report := filepath.Join(r.t.TempDir(), "report.yaml")
	fingerprint := c.measure("report export", "report", "export", "-n", namespace, "--cluster", "site", "--file", report)
	c.measure("report import", "report", "import", report, "--cluster", "site", "--fingerprint", fingerprint)
}

func (c *releaseCommands) measureRecovery(clusterCount int) {
	t := c.environment.t
	names := make([]string, clusterCount)
	for i := range names {
		names[i] = fmt.Sprintf("cluster-%04d", i)
	}
	c.measure("cluster add", slices.Concat([]string{"cluster", "add", "--kubeconfig-out", t.TempDir()}, names)...)
	c.measure("cluster label", slices.Concat([]string{"cluster", "label", "region=eu"}, names)...)
	c.measure("cluster list", "cluster", "list")
	backup := filepath.Join(t.TempDir(), "hub.json")
	c.measure("backup", "backup", "-n", ladingNamespace, "--file", backup)
	emptyHub := testenv.StartCluster(t)
	time.Sleep(newCRDDelay)
	c.measure("restore", "restore", backup, "--kubeconfig", emptyHub.Kubeconfig)
}
