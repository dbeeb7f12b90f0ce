package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

const (
	agentNamespace = "lading-system"
	// dev and production are the hub's environments.
	dev        = "dev"
	production = "production"
)

// site is a registry, a hub and its clusters, and the working directory of its commands.
type site struct {
	t          testenv.T
	dir        string
	repository string
	hub        string
	hubClient  *testenv.Cluster
	clusters   map[string]*testenv.Cluster
}

func printHeading(title string) { fmt.Printf("\n# %s\n", title) }

func startSite(t testenv.T) *site {
	printHeading("Starting a registry and the hub: real etcd and kube-apiserver, on loopback")
	s := &site{t: t, dir: t.TempDir(), repository: testenv.StartRegistry(t).Host + "/bundles", clusters: map[string]*testenv.Cluster{}}
	s.hubClient = s.startCluster(dev, production)
	s.hub = testenv.WriteKubeconfig(t, s.hubClient.Config, production)
	for member, example := range map[string]string{"shop": "shop", "menu": "manifests"} {
		testenv.Must(t, os.CopyFS(filepath.Join(s.dir, application, member), os.DirFS(testenv.Path(t, "examples", example))))
	}
	s.newCommand("controller", "--namespaces", dev+","+production).Start(t)
	s.run("keygen")
	return s
}

func (s *site) startCluster(namespaces ...string) *testenv.Cluster {
	cluster := testenv.StartCluster(s.t)
	for _, namespace := range namespaces {
		testenv.Must(s.t, cluster.Create(s.t.Context(), &corev1.Namespace{Name: namespace}))
	}
	return cluster
}

// enrollCluster starts a cluster and its agent.
func (s *site) enrollCluster(name, environment, labels string) {
	printHeading("Starting the cluster " + name + " and its agent. It has no node, so a simulator marks its Deployments ready")
	cluster := s.startCluster(agentNamespace)
	cluster.SimulateWorkloads(s.t, "")
	s.clusters[name] = cluster
	credential := name + ".kubeconfig"
	add := s.newCommand("cluster", "add", name, "-n", environment, "--label", labels, "--kubeconfig-out", credential)
	printCommand(add)
	add.Run(s.t)
	s.newCommand("agent", "--kubeconfig", cluster.Kubeconfig, "-n", agentNamespace, "--public-key", "cosign.pub",
		"--cache-dir", s.t.TempDir(), "--hub-kubeconfig", credential, "--cluster", name).Start(s.t)
	testenv.WaitUntil(s.t, name+" to come online", func() error {
		var object v1alpha1.Cluster
		if err := s.hubClient.Get(s.t.Context(), client.ObjectKey{Namespace: environment, Name: name}, &object); err != nil || object.Status.Online {
			return err
		}
		return errors.New("the cluster is offline")
	})
}

func (s *site) newCommand(args ...string) testenv.Command {
	return testenv.Command{Args: args, Dir: s.dir, Env: []string{"KUBECONFIG=" + s.hub}}
}

func printCommand(command testenv.Command) { fmt.Println("$ lading", strings.Join(command.Args, " ")) }

// runUnchecked runs lading with args, and prints the command and its output.
func (s *site) runUnchecked(args ...string) testenv.Result {
	command := s.newCommand(args...)
	printCommand(command)
	result := command.RunUnchecked(s.t)
	fmt.Print(result.Stderr, result.Stdout)
	return result
}

// run is runUnchecked for a command that must succeed. It returns the command's stdout.
func (s *site) run(args ...string) string {
	result := s.runUnchecked(args...)
	if result.ExitCode != 0 {
		s.t.Fatalf("lading %s failed", args[0])
	}
	return strings.TrimSpace(result.Stdout)
}
