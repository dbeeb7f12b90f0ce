package dashboard

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"time"

	"lading.dev/lading/pkg/client/status"
)

//go:embed templates
var templateFiles embed.FS

// environmentsPath precedes a namespace in a URL. A path without it is in the default namespace.
const environmentsPath = "/environments/"

var errNotRead = errors.New("not read yet")

func parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(templateFuncs).ParseFS(templateFiles, "templates/*.html"))
}

// page is the data of layout.html. At most one of Overview, Bundle, Diff and Cluster is set.
type page struct {
	// Root is the path of the namespace's overview, to which links are relative.
	Root       string
	Connection status.Connection
	StateID    string
	Now        time.Time
	// Name is the bundle or cluster that the URL names.
	Name       string
	IsNotFound bool
	View       *status.View
	Err        error
	// StaleSince is zero while the states are current.
	StaleSince time.Time
	Filter     *filter
	// Environments is nil if there is only one.
	Environments *status.Overview

	Overview *overview
	Bundle   *bundleDetail
	Diff     *diffDetail
	Cluster  *clusterDetail
	// Clusters is the table and the map of an overview or a bundle, or nil.
	Clusters *clusterSection

	matcher *matcher
}

// newPageHandler renders layout.html with the data that fill adds. fill returns false if the URL names an unknown object.
func (d *Dashboard) newPageHandler(fill func(*page) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := d.newPage(r)
		if p.View != nil {
			p.matcher = newMatcher(p.View, p.Filter)
			p.IsNotFound = !fill(p)
		}
		statusCode := http.StatusOK
		switch {
		case p.IsNotFound:
			statusCode = http.StatusNotFound
		case p.Filter.Err != nil:
			statusCode = http.StatusBadRequest
		}
		if r.URL.Query().Get("format") == "csv" && statusCode == http.StatusOK {
			serveCSV(w, p)
			return
		}
		var html bytes.Buffer
		if err := d.templates.ExecuteTemplate(&html, "layout.html", p); err != nil {
			slog.Error("Failed to render the dashboard", "path", r.URL.Path, "error", err)
			http.Error(w, "The page could not be rendered; see the log of lading ui.", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(statusCode)
		_, _ = html.WriteTo(w)
	})
}

func (d *Dashboard) newPage(r *http.Request) *page {
	current := d.getState()
	p := &page{Root: "/", Connection: d.connection, StateID: current.id, Now: time.Now(), Name: r.PathValue("name"), Filter: parseFilter(r.URL)}
	if len(current.environments) > 1 {
		p.Environments = current.buildOverview(d.connection, p.Now)
	}
	if _, isShown := current.environments[d.connection.Namespace]; !isShown {
		p.Connection.Namespace = current.buildOverview(d.connection, p.Now).Environments[0].Namespace
	}
	namespace := cmp.Or(r.PathValue("namespace"), p.Connection.Namespace)
	shown, isShown := current.environments[namespace]
	if !isShown {
		p.IsNotFound = true
		return p
	}
	if namespace != p.Connection.Namespace {
		p.Root = environmentsPath + namespace + "/"
	}
	p.Connection.Namespace = namespace
	p.View = shown.view
	p.Err = shown.err
	p.StaleSince = shown.staleSince
	return p
}

func (s *state) buildOverview(connection status.Connection, now time.Time) *status.Overview {
	var snapshots []status.EnvironmentSnapshot
	for namespace, shown := range s.environments {
		snapshot := status.EnvironmentSnapshot{Err: cmp.Or(shown.err, errNotRead)}
		if shown.view != nil && shown.err == nil {
			snapshot = shown.view.GetEnvironmentSnapshot()
		}
		snapshot.Namespace = namespace
		snapshot.Order = shown.order
		snapshots = append(snapshots, snapshot)
	}
	return status.BuildOverview(snapshots, connection, now)
}

// serveCSV refuses a view that is out of date, since a file has no banner to say so.
func serveCSV(w http.ResponseWriter, p *page) {
	switch {
	case p.View == nil || p.Err != nil:
		http.Error(w, "The hub cannot be read, so there is no current list of clusters.", http.StatusServiceUnavailable)
	case p.Clusters == nil:
		http.Error(w, "This page has no table of clusters.", http.StatusNotFound)
	default:
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", `attachment; filename="clusters.csv"`)
		_ = p.Clusters.Table.writeCSV(w)
	}
}
