package simulator

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/test/testenv"
)

const enrollConcurrency = 8

// Fleet is a list of simulated clusters.
type Fleet []*Cluster

// Enroll creates count Clusters with labels, named prefix-0000 and so on. They are offline until Connect,
// and use the hub administrator's credential.
func Enroll(t testenv.T, hub *testenv.Cluster, namespace, prefix string, count int, labels map[string]string) Fleet {
	t.Helper()
	config, _, err := kube.ConfigOptions{Kubeconfig: hub.Kubeconfig}.Load()
	testenv.Must(t, err)
	fleet := make(Fleet, count)
	for i := range fleet {
		fleet[i] = NewCluster(fmt.Sprintf("%s-%04d", prefix, i), rest.CopyConfig(config), namespace)
	}
	testenv.Must(t, parallel.ForEach(t.Context(), enrollConcurrency, fleet, func(ctx context.Context, c *Cluster) error {
		object := &v1alpha1.Cluster{Namespace: namespace, Name: c.Name, Labels: maps.Clone(labels)}
		return hub.Create(ctx, object)
	}))
	t.Cleanup(fleet.Disconnect)
	return fleet
}

// Connect connects every cluster, and waits until each Cluster's status is online.
func (f Fleet) Connect(t testenv.T, hub *testenv.Cluster) {
	t.Helper()
	for _, c := range f {
		c.Connect(t)
	}
	f.WaitForOnlineStatus(t, hub, true)
}

// Disconnect disconnects every cluster.
func (f Fleet) Disconnect() {
	for _, c := range f {
		c.Disconnect()
	}
}

// WaitForOnlineStatus waits until each Cluster's status.online equals online.
func (f Fleet) WaitForOnlineStatus(t testenv.T, hub *testenv.Cluster, online bool) {
	t.Helper()
	for _, c := range f {
		testenv.WaitUntil(t, fmt.Sprintf("%s to have online=%t", c.Name, online), func() error {
			var object v1alpha1.Cluster
			if err := hub.Get(t.Context(), client.ObjectKey{Namespace: c.namespace, Name: c.Name}, &object); err != nil {
				return err
			}
			if object.Status.Online != online {
				return fmt.Errorf("the status of Cluster %s is %+v", c.Name, object.Status)
			}
			return nil
		})
	}
}

// SetBehavior sets every cluster's behavior.
func (f Fleet) SetBehavior(behavior Behavior) {
	for _, c := range f {
		c.SetBehavior(behavior)
	}
}

// FilterByStoredDigest returns the clusters that have ever stored digest for the Release name.
func (f Fleet) FilterByStoredDigest(name, digest string) Fleet {
	return slices.DeleteFunc(slices.Clone(f), func(c *Cluster) bool { return !slices.Contains(c.ListStoredDigests(name), digest) })
}

// NewDigestBehavior returns a Behavior in which digest has outcome, and every other digest succeeds.
func NewDigestBehavior(digest string, outcome Outcome) Behavior {
	return func(release *v1alpha1.Release) Outcome {
		if release.Spec.Digest == digest && !release.Spec.Remove {
			return outcome
		}
		return Outcome{}
	}
}
