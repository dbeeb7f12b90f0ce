// Package simulator runs many clusters in one process. Each runs the real hub sync controller against a real hub,
// with an in-memory fake of its own API server and release controller.
package simulator

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"lading.dev/lading/controllers/agent/hubsync"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/test/testenv"
)

// Outcome is the simulated result of deploying a Release. The zero value is success.
type Outcome struct {
	// Failure, if set, is the reason with which the Release fails.
	Failure, Message string
	// Pending leaves the Release progressing until the cluster's behavior is set again.
	Pending bool
	// Drifted makes the Release ready and drifted.
	Drifted bool
	// Disconnects disconnects the cluster from the hub as soon as the Release is stored.
	Disconnects bool
}

// Behavior decides the outcome of each Release of a cluster.
type Behavior func(*v1alpha1.Release) Outcome

// Cluster is one simulated cluster. It keeps its Releases while it is offline.
type Cluster struct {
	Name string
	// Hub is the client configuration for the hub. A change takes effect at the next Connect.
	Hub *rest.Config
	// Heartbeat, if set, overrides the heartbeat interval in the Assignment.
	Heartbeat time.Duration

	namespace  string
	mutex      sync.Mutex
	behavior   Behavior
	releases   map[string]*v1alpha1.Release
	sequences  hubsync.SequenceRecords
	writes     []releaseWrite
	handler    *kube.Handler[v1alpha1.Release]
	cancelSync context.CancelFunc
	running    sync.WaitGroup
}

// NewCluster returns an offline cluster with no Releases, whose Cluster is in the hub's namespace.
func NewCluster(name string, hub *rest.Config, namespace string) *Cluster {
	return &Cluster{Name: name, Hub: hub, namespace: namespace, releases: map[string]*v1alpha1.Release{}}
}

// Connect starts the cluster's hub sync controller, like an agent that has just started.
func (c *Cluster) Connect(t testenv.T) {
	c.Disconnect()
	ctx, cancel := context.WithCancel(t.Context())
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.cancelSync = cancel
	controller, err := hubsync.New(c.Hub, c.namespace, hubsync.Options{
		Cluster: c.Name, Releases: releaseClient{cluster: c}, Heartbeat: c.Heartbeat, Version: "simulated",
		// Writes to memory do not block, so one worker is enough.
		Workers: 1,
		Log:     slog.New(slog.DiscardHandler),
	})
	testenv.Must(t, err)
	c.running.Go(func() {
		if err := controller.Run(ctx); err != nil {
			t.Logf("hub sync of cluster %s: %v", c.Name, err)
		}
	})
}

// Disconnect stops the hub sync controller without notifying the hub.
func (c *Cluster) Disconnect() {
	c.mutex.Lock()
	if c.cancelSync != nil {
		c.cancelSync()
	}
	c.mutex.Unlock()
	c.running.Wait()
}

// SetBehavior sets the outcome of the cluster's existing and future Releases. A nil behavior makes them all succeed.
func (c *Cluster) SetBehavior(behavior Behavior) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.behavior = behavior
	for _, release := range slices.Collect(maps.Values(c.releases)) {
		c.reconcile(release)
	}
}

// GetRelease returns the named Release, or nil. The caller must not modify it.
func (c *Cluster) GetRelease(name string) *v1alpha1.Release {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.releases[name]
}

// ListStoredDigests returns the digests that were stored for the Release name, oldest first and without consecutive duplicates.
// It covers only the cluster's last writeHistoryLimit writes.
func (c *Cluster) ListStoredDigests(name string) []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var digests []string
	for _, write := range c.writes {
		if write.name == name {
			digests = append(digests, write.digest)
		}
	}
	return slices.Compact(digests)
}

type releaseWrite struct{ name, digest string }

const writeHistoryLimit = 256

// reconcile stores a copy of release with the status that c.behavior decides.
func (c *Cluster) reconcile(release *v1alpha1.Release) {
	var outcome Outcome
	if c.behavior != nil {
		outcome = c.behavior(release)
	}
	updated := *release
	updated.Status.ObservedGeneration = updated.Generation
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Message: outcome.Message}
	var otherConditions []metav1.Condition
	switch {
	case outcome.Failure != "":
		ready.Reason = outcome.Failure
		otherConditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue}}
	case outcome.Pending:
		ready.Reason = v1alpha1.ReasonProgressing
	case updated.Spec.Remove:
		ready.Status = metav1.ConditionTrue
		ready.Reason = v1alpha1.ReasonRemoved
		updated.Status.AppliedDigest = ""
	default:
		ready.Status = metav1.ConditionTrue
		ready.Reason = v1alpha1.ReasonDeployed
		updated.Status.AppliedDigest = updated.Spec.Digest
		if outcome.Drifted {
			otherConditions = []metav1.Condition{{Type: v1alpha1.ConditionDrifted, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonModified, Message: outcome.Message}}
		}
	}
	updated.Status.Conditions = append([]metav1.Condition{ready}, otherConditions...)
	c.releases[updated.Name] = &updated
	if outcome.Disconnects && c.cancelSync != nil {
		c.cancelSync()
	} else if c.handler != nil {
		c.handler.OnChange(updated.Name, &updated)
	}
}
