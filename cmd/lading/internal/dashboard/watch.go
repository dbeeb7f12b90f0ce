package dashboard

import (
	"context"
	"reflect"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/parallel"
)

// discoveryInterval is how often the set of environments is read again.
const discoveryInterval = 30 * time.Second

// WatchOptions configure Watch.
type WatchOptions struct {
	// AllNamespaces shows every namespace that has a Bundle, whichever controller serves it.
	AllNamespaces bool
	// DescribeError adds advice to an error, which may be nil.
	DescribeError func(error) error
}

// Watch keeps d up to date until ctx is done.
func (d *Dashboard) Watch(ctx context.Context, c client.WithWatch, options WatchOptions) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	cancelFuncs := map[string]context.CancelFunc{}
	var shown map[string][]string
	show := func(orders map[string][]string) {
		if reflect.DeepEqual(orders, shown) {
			return
		}
		shown = orders
		d.setEnvironments(orders)
		for namespace, cancel := range cancelFuncs {
			if _, isShown := orders[namespace]; !isShown {
				cancel()
				delete(cancelFuncs, namespace)
			}
		}
		for namespace := range orders {
			if cancelFuncs[namespace] != nil {
				continue
			}
			watchCtx, cancel := context.WithCancel(ctx)
			cancelFuncs[namespace] = cancel
			connection := d.connection
			connection.Namespace = namespace
			onUpdate := func(view *status.View, err error) { d.Update(namespace, view, options.DescribeError(err)) }
			watchers.Go(func() { status.Watch(watchCtx, c, connection, onUpdate) })
		}
	}
	show(map[string][]string{d.connection.Namespace: nil})
	for {
		// After an error the set stays as it is. Each environment's own watch reports the cause.
		if orders, err := status.FindEnvironments(ctx, c, d.connection.Namespace, ""); err == nil {
			show(selectEnvironments(orders, d.connection.Namespace, options.AllNamespaces))
		}
		if !parallel.Sleep(ctx, discoveryInterval) {
			return
		}
	}
}

// selectEnvironments returns those of orders that a dashboard of namespace shows. The dashboard has no authentication,
// so unless isAll is set it shows no namespace that belongs to another controller.
func selectEnvironments(orders map[string][]string, namespace string, isAll bool) map[string][]string {
	if isAll && len(orders) > 0 {
		return orders
	}
	selected := map[string][]string{namespace: orders[namespace]}
	for _, other := range orders[namespace] {
		selected[other] = orders[namespace]
	}
	return selected
}
