package dashboard

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/cmd/lading/internal/diff"
	"lading.dev/lading/pkg/render"
)

const (
	maxCachedResults   = 64
	maxConcurrentReads = 2
	readTimeout        = 2 * time.Minute
	// A digest's content never changes, but an error may end.
	resultLifetime = time.Hour
	errorLifetime  = 30 * time.Second
)

// artifactReader reads from the registry in the background, so that no page waits for it.
type artifactReader struct {
	registry *registry.Client
	onResult func()
	slots    chan struct{}

	// mutex makes the lookup and the start of a read one step.
	mutex   sync.Mutex
	results *cache.LRUExpireCache
}

// result is the state of one read.
type result[T any] struct {
	Value     T
	Err       error
	IsPending bool

	// retryAt is set with Err. The error stays on the page during the retry.
	retryAt time.Time
}

func newArtifactReader(registryClient *registry.Client, onResult func()) *artifactReader {
	return &artifactReader{
		registry: registryClient, onResult: onResult,
		slots: make(chan struct{}, maxConcurrentReads), results: cache.NewLRUExpireCache(maxCachedResults),
	}
}

// getResult returns the cached result of key. If there is none, it starts read.
func getResult[T any](r *artifactReader, key string, read func(context.Context) (T, error)) result[T] {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	current := result[T]{IsPending: true}
	if cached, found := r.results.Get(key); found {
		current = cached.(result[T])
		if current.retryAt.IsZero() || time.Now().Before(current.retryAt) {
			return current
		}
		current.retryAt = time.Time{}
	}
	r.results.Add(key, current, resultLifetime)
	go func() {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		var finished result[T]
		finished.Value, finished.Err = read(ctx)
		if finished.Err != nil {
			finished.retryAt = time.Now().Add(errorLifetime)
		}
		r.results.Add(key, finished, resultLifetime)
		r.onResult()
	}()
	return current
}

// getMembers returns the members of the application at reference, or none if it is a bundle.
func (r *artifactReader) getMembers(reference string) result[[]format.Member] {
	return getResult(r, "members "+reference, func(ctx context.Context) ([]format.Member, error) {
		parsed, err := registry.ParseReference(reference)
		if err != nil {
			return nil, err
		}
		_, root, err := r.registry.PullRoot(ctx, parsed)
		if application, isApplication := root.(*format.Application); isApplication {
			return application.Members, err
		}
		return nil, err
	})
}

// getDiff returns what lading diff prints for the references before and after.
func (r *artifactReader) getDiff(before, after string) result[[]diff.Group] {
	return getResult(r, "diff "+before+" "+after, func(ctx context.Context) ([]diff.Group, error) {
		oldRevision, err := diff.PullRevision(ctx, r.registry, before)
		if err != nil {
			return nil, err
		}
		newRevision, err := diff.PullRevision(ctx, r.registry, after)
		if err != nil {
			return nil, err
		}
		var cases []diff.Case
		if newRevision.Application != "" {
			cases, err = diff.BuildApplicationCases(oldRevision.Bundles, newRevision, nil)
		} else {
			cases, err = diff.BuildCases(oldRevision.Bundles, newRevision.Bundles, nil, false)
		}
		if err != nil {
			return nil, err
		}
		return diff.Compare(ctx, cases, render.Options{Mask: true})
	})
}
