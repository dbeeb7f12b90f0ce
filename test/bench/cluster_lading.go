package main

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
)

const ladingNamespace = "lading"

// startAgent starts a measured agent, and returns the key that it trusts.
func (r *environment) startAgent() testenv.Key {
	t := r.t
	key := testenv.NewKey(t)
	r.createNamespace(ladingNamespace, nil)
	r.startMeasured(testenv.NewLadingCommand("agent", "--kubeconfig", r.slowKubeconfig(ladingNamespace), "--public-key", key.Public, "--cache-dir", t.TempDir()))
	return key
}

func startLading(r *environment, w workload) prepareFunc {
	t := r.t
	key := r.startAgent()
	return func(revision int) func() {
		references := r.push(key, w, revision)
		if w.untilReady && revision > 1 {
			return r.changeRelease(references[0], revision)
		}
		deploy, wait := r.deployCommand(references), r.watchRecords(w.count, revision)
		return func() {
			deploy.Run(t)
			wait()
		}
	}
}

func (r *environment) push(key testenv.Key, w workload, revision int) (references []string) {
	pushed := key.Push(r.t, w.write(r.t, revision), r.registry.Host+"/bundles", w.pushFlags...)
	return strings.Fields(strings.ReplaceAll(pushed, r.registry.Host, r.slowRegistry))
}

func (r *environment) deployCommand(references []string) testenv.Command {
	return testenv.NewLadingCommand(append([]string{"deploy", "--local", "--kubeconfig", r.cluster.Kubeconfig, "-n", ladingNamespace}, references...)...)
}

// changeRelease is one API write, as the peers' one change is.
func (r *environment) changeRelease(reference string, revision int) func() {
	_, digest, _ := strings.Cut(reference, "@")
	release := &v1alpha1.Release{}
	release.Namespace, release.Name = ladingNamespace, appName(0)
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"digest": "`+digest+`"}}`))
	wait := r.watchReady(v1alpha1.GroupVersion.String(), "Release", 1, atGeneration(revision))
	return func() {
		testenv.Must(r.t, r.cluster.Patch(r.t.Context(), release, patch))
		wait()
	}
}
