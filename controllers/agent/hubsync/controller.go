// Package hubsync is the agent's hub sync controller. It writes the entries of the cluster's Assignment as Releases,
// and the Releases' status as the cluster's Report. It deploys nothing itself, and a missing Assignment or entry never
// changes a Release.
package hubsync

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/controllers/internal/unmanaged"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
)

const defaultWorkers = 16

// Options configure a Controller.
type Options struct {
	// Cluster is the name of the Assignment and the Report on the hub.
	Cluster string
	// Local and Namespace locate the Releases.
	Local     *rest.Config
	Namespace string
	// Releases, if set, replaces Local and Namespace.
	Releases ReleaseClient
	// Intents checks each write of a Release. If it is nil, as in a simulated cluster, no intent is verified.
	Intents *intent.Gate
	// Heartbeat, if set, overrides the heartbeat interval in the Assignment.
	Heartbeat time.Duration
	// CanReport, if set, must return true for the Report to be written.
	CanReport func() bool
	// OnContact, if set, receives nil after the Assignment is listed or the Report is written, and each error of the hub.
	OnContact func(error)
	// GetSiteHold, if set, returns why the cluster starts no update now, or "". SiteHoldChanged is notified when that changes.
	GetSiteHold     func() string
	SiteHoldChanged parallel.Signal
	// Version is the agent's version, for the Report.
	Version string
	// Workers limits the concurrent Release writes. It defaults to 16.
	Workers int
	// Log defaults to slog.Default().
	Log *slog.Logger
	// Registerer, if set, receives the controller's metrics. If it is nil, the workqueue metrics are disabled too.
	Registerer prometheus.Registerer
	// AddAdvice, if set, wraps ErrForbidden before it is logged.
	AddAdvice func(error) error
}

// Controller syncs one cluster with a hub.
type Controller struct {
	options     Options
	lastContact *prometheus.GaugeVec
	// getHub returns the current connection, which is zero if there is none. hubChanged is notified when that is replaced.
	getHub     func() hubConnection
	hubChanged parallel.Signal
}

// hubConnection is a client with one hub credential, and the hub's namespace.
type hubConnection struct {
	client    client.WithWatch
	namespace string
}

func newHubConnection(config *rest.Config, namespace string) (hubConnection, error) {
	hubClient, err := kube.NewStaticClient(config)
	return hubConnection{client: hubClient, namespace: namespace}, err
}

// New returns a Controller for the hub at hubConfig and hubNamespace. It sends no request.
func New(hubConfig *rest.Config, hubNamespace string, options Options) (*Controller, error) {
	hub, err := newHubConnection(hubConfig, hubNamespace)
	if err != nil {
		return nil, err
	}
	return newController(options, func() hubConnection { return hub }, parallel.NewSignal())
}

func newController(options Options, getHub func() hubConnection, hubChanged parallel.Signal) (*Controller, error) {
	options.Log = cmp.Or(options.Log, slog.Default())
	options.Workers = cmp.Or(options.Workers, defaultWorkers)
	if options.AddAdvice == nil {
		options.AddAdvice = func(err error) error { return err }
	}
	if options.OnContact == nil {
		options.OnContact = func(error) {}
	}
	if options.Releases == nil {
		releases, err := newAPIReleaseClient(options.Local, options.Namespace)
		if err != nil {
			return nil, err
		}
		options.Releases = releases
	}
	// A vector with no labels has no series until the first Report is written.
	lastContact := promauto.With(options.Registerer).NewGaugeVec(prometheus.GaugeOpts{
		Name: "lading_link_last_contact_timestamp_seconds", Help: "When the agent last wrote its Report on the hub.",
	}, nil)
	return &Controller{options: options, lastContact: lastContact, getHub: getHub, hubChanged: hubChanged}, nil
}

// Run syncs until ctx is done, and returns after all its goroutines have stopped. An unreachable hub is not an error.
// Call it once for each lease term.
func (c *Controller) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		hub := c.getHub()
		if hub.client == nil {
			c.hubChanged.Wait(ctx, time.Minute)
			continue
		}
		if err := c.runConnection(ctx, hub); err != nil {
			return err
		}
	}
	return nil
}

// runConnection syncs through hub, starting from an empty cache, until ctx is done or the hub credential is replaced.
func (c *Controller) runConnection(ctx context.Context, hub hubConnection) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	cache := newSyncCache(c.options.Log, c.options.Heartbeat)
	cache.environment = hub.namespace
	var err error
	cache.queue, err = unmanaged.Start(ctx, group, unmanaged.Options{
		Name:                "hubsync",
		Reconciler:          &releaseReconciler{cache: cache, releases: c.options.Releases, intents: c.options.Intents, log: c.options.Log},
		Workers:             c.options.Workers,
		RateLimiter:         workqueue.NewTypedItemExponentialFailureRateLimiter[string](retryBackoff.Initial, retryBackoff.Max),
		Log:                 c.options.Log,
		DisableQueueMetrics: c.options.Registerer == nil,
	})
	if err != nil {
		return err
	}
	group.Go(func() error {
		c.watchAssignment(ctx, hub, cache)
		return nil
	})
	// No entry is decided before the Releases are listed, so their watch starts after the sequences are loaded.
	startReleaseWatch := sync.OnceFunc(func() {
		group.Go(func() error {
			c.options.Releases.Watch(ctx, kube.Handler[v1alpha1.Release]{OnChange: cache.onReleaseChanged, OnList: cache.onReleasesListed})
			return nil
		})
	})
	group.Go(func() error {
		writer := &sequenceWriter{cache: cache, releases: c.options.Releases, log: c.options.Log}
		writer.run(ctx, startReleaseWatch)
		return nil
	})
	group.Go(func() error {
		c.newReporter(hub, cache).run(ctx)
		return nil
	})
	for ctx.Err() == nil {
		select {
		case <-c.options.SiteHoldChanged:
			cache.reportTrigger.Notify()
		case <-c.hubChanged:
			cancel()
		case <-ctx.Done():
		}
	}
	return group.Wait()
}

func (c *Controller) watchAssignment(ctx context.Context, hub hubConnection, cache *syncCache) {
	connectionLog := c.newConnectionLogger("read the Assignment")
	handler := kube.Handler[v1alpha1.Assignment]{
		OnChange: cache.onAssignmentChanged,
		OnList: func(err error) {
			connectionLog.logResult(err)
			if err == nil {
				c.options.OnContact(nil)
				cache.onAssignmentListed()
			}
		},
	}
	ctx = kube.WithWatchTimeout(ctx, func() time.Duration { return computeWatchTimeout(cache.getHeartbeatInterval()) })
	// The agent's Role lists its Assignment in resourceNames, which allows list and watch only with this selector.
	kube.ListAndWatch(ctx, hub.client, &v1alpha1.AssignmentList{}, handler, client.InNamespace(hub.namespace),
		client.MatchingFieldsSelector{Selector: fields.OneTermEqualSelector("metadata.name", c.options.Cluster)})
}
