// Package dashboard serves live, read-only pages of each environment's status.View. The server renders all HTML; a
// small script fetches the page again whenever a server-sent event reports that the state has changed.
package dashboard

import (
	"crypto/rand"
	"embed"
	"html/template"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/client/status"
)

//go:embed static
var static embed.FS

// heartbeatInterval is how often an unchanged state's id is sent, so that a page can detect a hung server.
const heartbeatInterval = 3 * time.Second

// Dashboard holds the newest views, and serves them.
type Dashboard struct {
	connection status.Connection
	templates  *template.Template
	artifacts  *artifactReader

	mutex   sync.Mutex
	current *state
}

// state is what the pages show at one moment. It is immutable.
type state struct {
	environments map[string]environment
	// id identifies this state, also across restarts, so that a page can detect that it is out of date.
	id string
	// replaced is closed when a newer state replaces this one.
	replaced chan struct{}
}

// environment is one namespace.
type environment struct {
	// order is status.EnvironmentSnapshot.Order.
	order []string
	// view is the last View that was read successfully, or nil.
	view *status.View
	// err is the reason why view is out of date.
	err error
	// staleSince is when err, or an outage in view, was first seen. It is zero while the states are current.
	staleSince time.Time
}

func newState(environments map[string]environment) *state {
	return &state{environments: environments, id: rand.Text(), replaced: make(chan struct{})}
}

// New returns a Dashboard that shows a loading message until Update is called. connection has the default namespace,
// and is added to the commands that the pages suggest. registryClient reads members and diffs.
func New(connection status.Connection, registryClient *registry.Client) *Dashboard {
	d := &Dashboard{connection: connection, templates: parseTemplates(), current: newState(map[string]environment{connection.Namespace: {}})}
	d.artifacts = newArtifactReader(registryClient, func() { d.replaceState(func(map[string]environment) {}) })
	return d
}

// Update sets the view of namespace, or the error that prevents reading one.
func (d *Dashboard) Update(namespace string, view *status.View, err error) {
	d.replaceState(func(environments map[string]environment) {
		updated, isShown := environments[namespace]
		if !isShown {
			return
		}
		updated.err = err
		if err == nil {
			updated.view = view
		}
		switch {
		case err == nil && len(view.ListOutages()) == 0:
			updated.staleSince = time.Time{}
		case updated.staleSince.IsZero():
			updated.staleSince = time.Now()
		}
		environments[namespace] = updated
	})
}

// setEnvironments replaces the set of namespaces with the keys of orders.
func (d *Dashboard) setEnvironments(orders map[string][]string) {
	d.replaceState(func(environments map[string]environment) {
		previous := maps.Clone(environments)
		clear(environments)
		for namespace, order := range orders {
			updated := previous[namespace]
			updated.order = order
			environments[namespace] = updated
		}
	})
}

// replaceState calls mutate on a copy of the environments, and makes that the current state.
func (d *Dashboard) replaceState(mutate func(map[string]environment)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	environments := maps.Clone(d.current.environments)
	mutate(environments)
	close(d.current.replaced)
	d.current = newState(environments)
}

func (d *Dashboard) getState() *state {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.current
}

// Handler serves requests whose Host header is a loopback host or one of allowedHosts.
func (d *Dashboard) Handler(allowedHosts ...string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(static))
	mux.HandleFunc("GET /events", d.serveEvents)
	mux.Handle("GET /", d.newPageHandler(func(*page) bool { return false }))
	for _, root := range []string{"GET ", "GET " + environmentsPath + "{namespace}"} {
		mux.Handle(root+"/{$}", d.newPageHandler(fillOverview))
		for path, fill := range map[string]func(*page) bool{
			"/bundles":             fillBundleList,
			"/bundles/{name}":      d.fillBundleDetail,
			"/bundles/{name}/diff": d.fillDiff,
			"/clusters":            fillClusterList,
			"/clusters/{name}":     fillClusterDetail,
		} {
			mux.Handle(root+path, d.newPageHandler(fill))
			mux.Handle(root+path+"/{$}", d.newPageHandler(fill))
		}
	}
	return checkHost(allowedHosts, mux)
}

// serveEvents sends the state's id immediately, after each change, and every heartbeatInterval.
func (d *Dashboard) serveEvents(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		current := d.getState()
		if _, err := io.WriteString(w, "retry: 1000\ndata: "+current.id+"\n\n"); err != nil {
			return
		}
		if err := http.NewResponseController(w).Flush(); err != nil {
			return
		}
		select {
		case <-current.replaced:
		case <-time.After(heartbeatInterval):
		case <-r.Context().Done():
			return
		}
	}
}
