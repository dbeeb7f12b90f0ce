// Package helm installs, upgrades and removes Helm releases.
//
// A deploy renders the bundle, reads the live objects (inspect.go), plans without I/O (plan.go), and executes the plan
// (execute.go). It runs hooks as Helm does, and writes a release record that the helm CLI reads.
// decideDeletion, in deletion.go, decides every deletion.
package helm

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/diagnosis"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/redact"
)

const (
	// discoveryMaxAge is the maximum age of cached API discovery. A missing kind refreshes it at once.
	discoveryMaxAge = 5 * time.Second
	// maxConcurrentRequests limits the requests in flight for one release.
	maxConcurrentRequests = 8
)

// Deployer opens the Helm releases of one agent.
type Deployer struct {
	Cluster *cluster.Connection
	// HMACKey authenticates the release records.
	HMACKey []byte
	// MayReportLogs, if set, reports whether a diagnosis may include what containers have written.
	MayReportLogs func() bool
}

// Release is one Helm release, which may not exist yet. Every request impersonates its service account.
type Release struct {
	storage.Location
	Client *cluster.Client
	// History is kept up to date by the methods.
	History storage.History

	// Peer orders this release's deletions after the deploys of other Releases. By default there are none.
	Peer Peer
	// Interrupt, when closed, ends a render and waits for hooks and health. Writes continue, so that the record stays consistent.
	Interrupt <-chan struct{}
	// IsSuperseded is polled during a render or a wait. If it returns true, that ends as with Interrupt.
	IsSuperseded func() bool
	// OnWait is called repeatedly during a long wait. waitingFor is empty if the wait is too short to report.
	OnWait func(waitingFor string)
	// MayInherit, if set, reports whether this release may take the objects and records of the Release that owner identifies.
	MayInherit func(owner storage.Metadata) bool

	deployer *Deployer
	store    *storage.Store
	parser   *parser
	// ownerships caches the reads of mayInheritFrom, by cluster.Owner.
	ownerships sync.Map
}

// formatOwner returns the Helm release's namespace and name, as annotations and messages spell them.
func (r *Release) formatOwner() string { return r.String() }

// Open reads the history of the Helm release at location. isExpected may be nil; see storage.Store.LoadHistory.
func (d *Deployer) Open(ctx context.Context, location storage.Location, isExpected func(storage.History) bool) (*Release, error) {
	client, err := d.Cluster.Impersonate(location.ServiceAccount)
	if err != nil {
		return nil, err
	}
	r := &Release{
		Location:     location,
		Client:       client,
		Peer:         Peer{Transfers: NewTransfers()},
		IsSuperseded: func() bool { return false },
		OnWait:       func(string) {},
		deployer:     d,
		store:        storage.NewStore(client, d.HMACKey),
		parser:       newParser(),
	}
	r.History, err = r.store.LoadHistory(ctx, location.Owner, isExpected)
	return r, err
}

// FindReleases returns the locations of the Helm releases of the named bundle.
func (d *Deployer) FindReleases(ctx context.Context, bundle string) ([]storage.Location, error) {
	client, err := d.Cluster.Impersonate("")
	if err != nil {
		return nil, err
	}
	return storage.NewStore(client, d.HMACKey).FindReleases(ctx, d.Cluster.Namespace, bundle)
}

// Object is a declared object with its API resource.
type Object struct {
	Declared
	Resource cluster.ResourceRef
	// Applied is the API server's response, if this deploy applied the object.
	Applied *cluster.Snapshot
	// Finished means that the object was seen to run to completion.
	Finished bool

	// notServedErr is not nil while the object's kind is not served in its version. Resource is then provisional.
	notServedErr     error
	hasGeneratedName bool
	// isTest means that the object belongs to a hook whose only event is test.
	isTest bool
	// entry is what the release record stores of the object.
	entry storage.Entry
	// watch follows a Job that the deploy waits for, from its apply. It may be nil.
	watch *cluster.ObjectWatch
	// tracker has the diagnosis of an object that the deploy waits for. It may be nil.
	tracker *diagnosis.Tracker
}

// LoadObjects returns the objects of the latest revision. If an object's API version is no longer served, another version is used.
func (r *Release) LoadObjects(ctx context.Context) ([]*Object, error) {
	latest := r.History.Latest()
	fullRelease, err := r.store.LoadFull(ctx, latest)
	if err != nil {
		return nil, err
	}
	declared, err := r.parser.parse(fullRelease.Manifest)
	if err != nil {
		return nil, redact.Errorf("%w: %w", storage.ErrCorrupt, err)
	}
	discovery, err := r.deployer.Cluster.Discover(ctx, discoveryMaxAge)
	if err != nil {
		return nil, err
	}
	discovery = discovery.WithCRDs(toUnstructured(declared)...)
	names := listGeneratedNames(latest.Metadata)
	var objects []*Object
	for _, document := range declared {
		if document.GetName() == "" {
			if len(names) == 0 {
				continue
			}
			document = assignName(document, names[0])
			names = names[1:]
		}
		object := &Object{Declared: document}
		if err := r.locateObject(discovery, object); err != nil {
			return nil, err
		}
		r.SetOwnership(object.Unstructured, r.deployer.Cluster.Namespace)
		objects = append(objects, object)
	}
	return dropDuplicates(objects), nil
}

func (o *Object) isServed() bool { return o.notServedErr == nil }

// locateObject sets the Resource and the namespace of object. If its kind is not served in its version, it sets notServedErr.
func (r *Release) locateObject(discovery *cluster.DiscoveryCache, object *Object) error {
	resource, err := discovery.ResolveObject(object.Unstructured, r.Namespace)
	object.notServedErr = nil
	if errors.Is(err, cluster.ErrNotServed) {
		object.notServedErr = err
		guessed := cluster.GuessResourceRef(object.Unstructured, r.Namespace)
		resource, err = resolveAnyVersion(discovery, guessed.ObjectRef)
		if errors.Is(err, cluster.ErrNotServed) {
			resource = guessed
			err = nil
		}
	}
	if err != nil {
		return err
	}
	object.Resource = resource
	object.entry.ObjectRef = resource.ObjectRef
	object.SetNamespace(resource.Namespace)
	return nil
}

// dropDuplicates keeps the last declaration of each object, as Helm would.
func dropDuplicates(objects []*Object) []*Object {
	last := make(map[cluster.ObjectRef]*Object, len(objects))
	for _, object := range objects {
		last[object.Resource.ObjectRef] = object
	}
	var unique []*Object
	for _, object := range objects {
		if last[object.Resource.ObjectRef] == object {
			unique = append(unique, object)
		}
	}
	return unique
}

func toUnstructured(objects []Declared) []*unstructured.Unstructured {
	content := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		content[i] = object.Unstructured
	}
	return content
}

// runInParallel calls work for every item. It returns the error of the first item that failed, so that a retry reports the same one.
func runInParallel[T any](items []T, work func(T) error) error {
	return cmp.Or(runAllInParallel(items, work)...)
}

// runAllInParallel calls work for every item, and returns the error of each.
func runAllInParallel[T any](items []T, work func(T) error) []error {
	return parallel.ForAll(maxConcurrentRequests, items, func(item T) error { return RecoverPanic(func() error { return work(item) }) })
}
