// Package release is the agent's release controller: it deploys the bundles that the cluster's Release objects name.
// It does not depend on a hub.
//
// Start with Reconciler.Reconcile. The decisions are pure functions in attempt.go, decide.go, errors.go and status.go.
package release

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/controllers/agent/internal/sitepolicy"
	"lading.dev/lading/controllers/internal/unmanaged"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
)

// keyRetryInterval is the delay between attempts to load the HMAC key of the release records.
const keyRetryInterval = time.Second

// Options configure a Controller.
type Options struct {
	// Config and Namespace are the agent's own cluster and namespace.
	Config    *rest.Config
	Namespace string
	// Source pulls and verifies bundles.
	Source *source.Source
	// GetAgeKeys returns the current keys for SOPS files. It may be nil.
	GetAgeKeys func() AgeKeys
	// Facts are the cluster facts that the agent has itself.
	Facts FactsOptions
	// RequiresIntent keeps an application with no deployment intent from changing a name that needs one. It may be nil.
	RequiresIntent application.RequiresIntentFunc
	// AcceptExpansion checks and records the intent of an application for the members that it changes. It may be nil.
	AcceptExpansion func(context.Context, intent.Expansion) error
	// StateDir is a directory for a few small files that must survive a crash.
	StateDir string
	// Workers is the number of concurrent reconciles. A reconcile that waits for a hook or for health does not count.
	Workers int
	// Registerer receives the controller's lading_* metrics. It may be nil.
	Registerer prometheus.Registerer
	// SiteHoldChanged, which may be nil, is notified when the result of GetSiteHold changes.
	SiteHoldChanged parallel.Signal
}

// Controller reconciles the Releases of one namespace. It lives as long as the process, and runs once per Lease term.
type Controller struct {
	options    Options
	client     client.WithWatch
	cluster    *cluster.Connection
	metrics    *metrics
	sitePolicy *sitepolicy.Watcher
	// index is that of the current term, or nil between terms.
	index atomic.Pointer[releaseIndex]
	// writeFailures are those of the latest term, or nil.
	writeFailures atomic.Pointer[unmanaged.WriteFailures]
	// configEpoch counts the changes of the trust policy, the mirrors and the decryption keys.
	configEpoch atomic.Int64

	mutex sync.Mutex
	// readinessErr is why the current term cannot reconcile, or nil.
	readinessErr error
}

// New returns a Controller and registers its metrics. It sends no request.
func New(options Options) (*Controller, error) {
	releaseClient, err := kube.NewStaticClient(options.Config)
	if err != nil {
		return nil, err
	}
	connection, err := cluster.Connect(options.Config, options.Namespace)
	if err != nil {
		return nil, err
	}
	sitePolicy, err := sitepolicy.NewWatcher(options.Config, options.Namespace)
	if err != nil {
		return nil, err
	}
	c := &Controller{options: options, client: releaseClient, cluster: connection, sitePolicy: sitePolicy}
	c.metrics = newMetrics(options.Registerer, options.Source, c.countReleases)
	return c, nil
}

// CheckReady returns why the controller cannot reconcile, or nil. It may be called while Run is not running.
func (c *Controller) CheckReady(ctx context.Context) error {
	err := c.client.List(ctx, &v1alpha1.ReleaseList{}, client.InNamespace(c.options.Namespace), client.Limit(1))
	if err != nil {
		return wrapListError(err)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.readinessErr
}

// NotifyConfigChanged verifies and resolves every Release again.
// Call it when the trust policy, the mirrors or the decryption keys have changed.
func (c *Controller) NotifyConfigChanged() {
	c.configEpoch.Add(1)
	if index := c.index.Load(); index != nil {
		index.enqueueAll()
	}
}

// Run reconciles until ctx, the context of one Lease term, is done.
// It keeps no state of a Release between terms, since another replica may hold the Lease in between.
func (c *Controller) Run(ctx context.Context) error {
	defer c.setReadinessErr(nil)
	for {
		hmacKey, err := c.loadHMACKey(ctx)
		if ctx.Err() != nil {
			return nil
		}
		c.setReadinessErr(err)
		if err == nil {
			return c.runTerm(ctx, hmacKey)
		}
		parallel.Sleep(ctx, keyRetryInterval)
	}
}

func (c *Controller) loadHMACKey(ctx context.Context) ([]byte, error) {
	agentClient, err := c.cluster.Impersonate("")
	if err != nil {
		return nil, err
	}
	return storage.LoadHMACKey(ctx, agentClient, c.options.Namespace)
}

// setReadinessErr stores err for CheckReady. It logs only the first of consecutive errors.
func (c *Controller) setReadinessErr(err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err != nil && c.readinessErr == nil {
		slog.Error("The release controller is not ready; retrying", "error", err)
	}
	c.readinessErr = err
}

// countReleases returns the number of Releases that match, which is 0 between terms.
func (c *Controller) countReleases(matches func(metricState) bool) int {
	index := c.index.Load()
	if index == nil {
		return 0
	}
	return index.countReleases(matches)
}

func wrapListError(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		return errors.New("the Release CRD is not installed; run: lading crds | kubectl apply --server-side -f -")
	}
	return fmt.Errorf("list and watch Releases: %w", err)
}
