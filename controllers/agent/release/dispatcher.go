package release

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"lading.dev/lading/controllers/agent/internal/helm"
)

// workerTimeout is how long a reconcile occupies a worker. After it, the reconcile is detached.
const workerTimeout = 5 * time.Second

// reconcileFunc reconciles the named Release. It may call detach more than once, and from any goroutine.
type reconcileFunc func(ctx context.Context, name string, detach func()) (reconcile.Result, error)

// dispatcher is the reconcile.Reconciler of the controller. It lets a reconcile detach: continue in the background,
// for example while it waits for a hook, so that its worker can serve another Release.
// One Release is never reconciled by two goroutines at once.
type dispatcher struct {
	reconcile reconcileFunc
	queue     requestQueue
	// group has every running reconcile.
	group sync.WaitGroup

	mutex sync.Mutex
	// running maps the request of each running reconcile to whether it was dequeued again meanwhile.
	running map[reconcile.Request]bool
}

type reconcileOutcome struct {
	result reconcile.Result
	err    error
}

func newDispatcher(reconcileRelease reconcileFunc, queue requestQueue) *dispatcher {
	return &dispatcher{reconcile: reconcileRelease, queue: queue, running: map[reconcile.Request]bool{}}
}

// Reconcile returns the result of the reconcile, or the zero value as soon as that detaches.
func (d *dispatcher) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if ctx.Err() != nil || !d.markRunning(request) {
		return reconcile.Result{}, nil
	}
	attached, detach := context.WithTimeout(context.WithoutCancel(ctx), workerTimeout)
	defer detach()
	outcomes := make(chan reconcileOutcome)
	d.group.Go(func() {
		var outcome reconcileOutcome
		outcome.err = helm.RecoverPanic(func() (err error) {
			outcome.result, err = d.reconcile(ctx, request.Name, detach)
			return err
		})
		d.markFinished(request)
		select {
		case outcomes <- outcome:
		case <-attached.Done():
			d.requeue(request, outcome)
		}
	})
	select {
	case outcome := <-outcomes:
		return outcome.result, outcome.err
	case <-attached.Done():
		return reconcile.Result{}, nil
	}
}

// markRunning returns false if request is already being reconciled. markFinished then adds it to the queue again.
func (d *dispatcher) markRunning(request reconcile.Request) bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	_, isRunning := d.running[request]
	d.running[request] = isRunning
	return !isRunning
}

func (d *dispatcher) markFinished(request reconcile.Request) {
	d.mutex.Lock()
	isRequested := d.running[request]
	delete(d.running, request)
	d.mutex.Unlock()
	if isRequested {
		d.queue.Add(request)
	}
}

// requeue does for a detached reconcile what the controller does with the result of Reconcile.
func (d *dispatcher) requeue(request reconcile.Request, outcome reconcileOutcome) {
	switch {
	case outcome.err != nil:
		slog.Error("Reconciler error", "release", request.Name, "error", outcome.err)
		d.queue.AddRateLimited(request)
	case outcome.result.RequeueAfter > 0:
		d.queue.AddAfter(request, outcome.result.RequeueAfter)
	}
}

// waitUntilFinished returns when every reconcile has returned. Call it after the controller has stopped.
func (d *dispatcher) waitUntilFinished() { d.group.Wait() }
