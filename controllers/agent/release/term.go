package release

import (
	"context"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
)

const (
	// controllerName labels the controller_runtime_* and workqueue_* metrics.
	controllerName = "release"
	// shutdownGracePeriod is how long requests may continue after a term has ended, so that a deploy can finish its record.
	shutdownGracePeriod = 10 * time.Second
)

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// runTerm runs a controller-runtime controller until ctx is done and every reconcile has returned.
// The controller has no manager, which would end the process when the Lease is lost or a cache does not sync.
func (c *Controller) runTerm(ctx context.Context, hmacKey []byte) error {
	workCtx, cancelWork := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelWork()
	context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGracePeriod, cancelWork) })

	// The queue is created here because the Reconciler's dependencies add to it. The controller shuts it down.
	queue := priorityqueue.New(controllerName, func(options *priorityqueue.Opts[reconcile.Request]) {
		options.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](errorRetryDelay, errorRetryDelay)
	})
	reconciler := c.newReconciler(workCtx, ctx.Done(), hmacKey, func(name string) { queue.Add(c.newRequest(name)) })
	c.sitePolicy.Start(ctx, func() {
		reconciler.index.enqueueAll()
		c.options.SiteHoldChanged.Notify()
	})
	c.index.Store(reconciler.index)
	defer c.index.Store(nil)

	dispatcher := newDispatcher(c.trackWriteFailures(reconciler.Reconcile), queue)
	defer dispatcher.waitUntilFinished()
	termController, err := controller.NewTypedUnmanaged(controllerName, controller.Options{
		Reconciler:              dispatcher,
		MaxConcurrentReconciles: max(1, c.options.Workers),
		NewQueue:                func(string, workqueue.TypedRateLimiter[reconcile.Request]) requestQueue { return queue },
		// Every term uses the same name.
		SkipNameValidation: new(true),
		// V(1) moves the library's start and stop messages to the debug level.
		Logger: logr.FromSlogHandler(slog.Default().Handler()).V(1),
	})
	if err == nil {
		err = termController.Watch(c.newReleaseSource(reconciler.index, reconciler.members.Tracker))
	}
	if err != nil {
		queue.ShutDown()
		return err
	}
	return termController.Start(ctx)
}

// newReleaseSource returns a source that keeps index and tracker up to date, and enqueues each Release whose spec has changed.
// Unlike source.Kind, it has no sync timeout and needs no watch bookmark.
func (c *Controller) newReleaseSource(index *releaseIndex, tracker *application.Tracker) source.Source {
	return source.Func(func(ctx context.Context, queue requestQueue) error {
		handler := kube.Handler[v1alpha1.Release]{
			OnChange: func(name string, release *v1alpha1.Release) {
				tracker.Update(name, release)
				if index.updateRelease(name, release) {
					queue.Add(c.newRequest(name))
				}
			},
			OnList: func(err error) {
				if err == nil {
					index.markListed()
				}
				c.setReadinessErr(wrapListError(err))
			},
		}
		go kube.ListAndWatch(ctx, c.client, &v1alpha1.ReleaseList{}, handler, client.InNamespace(c.options.Namespace))
		return nil
	})
}

func (c *Controller) newRequest(name string) reconcile.Request {
	return reconcile.Request{Namespace: c.options.Namespace, Name: name}
}

// newReconciler returns the Reconciler of one term. stopping is closed when the term ends, and workCtx is
// canceled shutdownGracePeriod later. enqueue requests a reconcile of the named Release, and must not block.
func (c *Controller) newReconciler(workCtx context.Context, stopping <-chan struct{}, hmacKey []byte, enqueue func(name string)) *Reconciler {
	options := c.options
	deployer := &helm.Deployer{Cluster: c.cluster, HMACKey: hmacKey}
	deployer.MayReportLogs = func() bool { return c.sitePolicy.GetPolicy().ReportLogs }
	watcher := c.cluster.NewWatcher(workCtx)
	index := newReleaseIndex(enqueue)
	tracker := application.NewTracker(enqueue)
	memory := newMemoryLimiter(enqueue)
	reporter := &reporter{client: c.client, cluster: c.cluster, index: index}
	observer := &observer{
		deployer: deployer, watcher: watcher, metrics: c.metrics, enqueue: enqueue,
		diagnosisLimiter: rate.NewLimiter(diagnosisRate, diagnosisBurst),
	}
	return &Reconciler{
		workCtx:         workCtx,
		configEpoch:     &c.configEpoch,
		requiresIntent:  options.RequiresIntent,
		acceptExpansion: options.AcceptExpansion,
		enqueue:         enqueue,
		index:           index,
		members:         application.Writer{Client: c.client, Tracker: tracker},
		memory:          memory,
		observer:        observer,
		reporter:        reporter,
		puller:          &puller{source: options.Source, tracker: tracker, facts: options.Facts, metrics: c.metrics, stopping: stopping, enqueue: enqueue},
		resolver:        &resolver{index: index, stopping: stopping, source: options.Source, getAgeKeys: options.GetAgeKeys, cluster: c.cluster, watcher: watcher, enqueue: enqueue, facts: options.Facts},
		installer: &installer{
			deployer: deployer,
			index:    index,
			tracker:  tracker,
			memory:   memory,
			observer: observer,
			reporter: reporter,
			metrics:  c.metrics,
			stopping: stopping,

			sitePolicy: c.sitePolicy,
		},
	}
}
