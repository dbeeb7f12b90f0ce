package release

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"lading.dev/lading/controllers/agent/internal/helm"
)

// runDispatcher reconciles names with one worker for a minute, and returns when each reconcile of a name started.
// reconcileRelease gets the number of earlier reconciles of its name.
func runDispatcher(t *testing.T, names []string, reconcileRelease func(name string, count int, detach func()) (reconcile.Result, error)) map[string][]time.Duration {
	t.Helper()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](errorRetryDelay, errorRetryDelay))
	var mutex sync.Mutex
	startedAt := time.Now()
	starts := map[string][]time.Duration{}
	dispatcher := newDispatcher(func(_ context.Context, name string, detach func()) (reconcile.Result, error) {
		mutex.Lock()
		count := len(starts[name])
		starts[name] = append(starts[name], time.Since(startedAt))
		mutex.Unlock()
		return reconcileRelease(name, count, detach)
	}, queue)
	go func() {
		for request, isClosed := queue.Get(); !isClosed; request, isClosed = queue.Get() {
			_, _ = dispatcher.Reconcile(t.Context(), request)
			queue.Done(request)
		}
	}()
	for _, name := range names {
		queue.Add(reconcile.Request{Name: name})
		synctest.Wait()
	}
	time.Sleep(time.Minute)
	queue.ShutDown()
	dispatcher.waitUntilFinished()
	return starts
}

func TestDispatcher_FreesTheWorkerAndSerializesEachRelease(t *testing.T) {
	const reconcileDuration = 10 * time.Second
	for name, test := range map[string]struct {
		isWaiting bool
		names     []string
		outcome   reconcileOutcome
		// The expected times at which the reconciles of each name start.
		first, second []time.Duration
	}{
		"waits":      {isWaiting: true, names: []string{"first", "second"}, first: []time.Duration{0}, second: []time.Duration{0}},
		"is slow":    {names: []string{"first", "second"}, first: []time.Duration{0}, second: []time.Duration{workerTimeout}},
		"is changed": {isWaiting: true, names: []string{"first", "first", "first"}, first: []time.Duration{0, reconcileDuration}},
		"requeues": {
			isWaiting: true, names: []string{"first"}, outcome: reconcileOutcome{result: reconcile.Result{RequeueAfter: time.Second}},
			first: []time.Duration{0, reconcileDuration + time.Second},
		},
		"fails": {
			isWaiting: true, names: []string{"first"}, outcome: reconcileOutcome{err: errors.New("the status write failed")},
			first: []time.Duration{0, reconcileDuration + errorRetryDelay},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				starts := runDispatcher(t, test.names, func(name string, count int, detach func()) (reconcile.Result, error) {
					if name != "first" || count > 0 {
						return reconcile.Result{}, nil
					}
					if test.isWaiting {
						detach()
					}
					time.Sleep(reconcileDuration)
					return test.outcome.result, test.outcome.err
				})
				if !slices.Equal(starts["first"], test.first) || !slices.Equal(starts["second"], test.second) {
					t.Errorf("the reconciles started at %v, expected first at %v and second at %v", starts, test.first, test.second)
				}
			})
		})
	}
}

func TestDispatcher_ReturnsTheResultOfAnAttachedReconcile(t *testing.T) {
	expected := reconcile.Result{RequeueAfter: time.Hour}
	dispatcher := newDispatcher(func(_ context.Context, name string, _ func()) (reconcile.Result, error) {
		if name == "broken" {
			panic("test")
		}
		return expected, nil
	}, nil)
	if actual, err := dispatcher.Reconcile(t.Context(), reconcile.Request{Name: "web"}); actual != expected || err != nil {
		t.Errorf("Reconcile = %v, %v, expected %v", actual, err, expected)
	}
	// The second call shows that the panic did not leave the Release marked as running.
	for range 2 {
		if _, err := dispatcher.Reconcile(t.Context(), reconcile.Request{Name: "broken"}); !errors.Is(err, helm.ErrPanic) {
			t.Errorf("Reconcile returned %v, expected %v", err, helm.ErrPanic)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if actual, err := dispatcher.Reconcile(ctx, reconcile.Request{Name: "web"}); !actual.IsZero() || err != nil {
		t.Errorf("after the term, Reconcile = %v, %v, expected no reconcile", actual, err)
	}
}
