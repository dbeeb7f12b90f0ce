package dashboard

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

// newFailedView returns one bundle, web, that has failed with message on each of clusterCount clusters.
func newFailedView(clusterCount int, message string) *status.View {
	bundle := &status.Bundle{Name: "web", Commit: message, Next: message, Stalled: true, Reason: "Failed", Message: message}
	view := &status.View{Namespace: "hub", Bundles: []*status.Bundle{bundle}}
	for i := range clusterCount {
		p := &status.Placement{
			Bundle: "web", Cluster: fmt.Sprintf("edge-%05d", i), Partition: message, State: rollout.Failed, Message: message,
			StaleError: &status.StaleError{Message: message},
		}
		rollout.AddToCounts(&bundle.Counts, p.State)
		bundle.Placements = append(bundle.Placements, p)
		view.Clusters = append(view.Clusters, &status.Cluster{
			Name: p.Cluster, State: p.State, Online: true, AgentVersion: message,
			Labels: map[string]string{"rack": fmt.Sprint(i % 3), "note": message}, Placements: []*status.Placement{p},
		})
	}
	bundle.Problems = []rollout.Problem{{State: rollout.Failed, Reason: message, Message: message, Clusters: []string{"edge-00000"}}}
	return view
}

// newEmptyDashboard has no registry client, so a test stores the results that its pages need.
func newEmptyDashboard() *Dashboard { return New(status.Connection{Namespace: "hub"}, nil) }

func newDashboard(view *status.View) *Dashboard {
	d := newEmptyDashboard()
	d.Update("hub", view, nil)
	return d
}

func sendRequest(d *Dashboard, method, target string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	d.Handler("Board.example.com:8420").ServeHTTP(recorder, httptest.NewRequest(method, target, nil))
	return recorder
}

func getPage(d *Dashboard, path string) string {
	return sendRequest(d, http.MethodGet, "http://localhost"+path).Body.String()
}

func TestDashboard_ServesOnlyGetRequestsForAllowedHosts(t *testing.T) {
	d := newDashboard(newFailedView(1, "no"))
	for line, expected := range map[string]int{
		"GET http://localhost:8420/":                        http.StatusOK,
		"GET http://127.0.0.1/bundles/web":                  http.StatusOK,
		"GET http://[::1]:1/clusters/edge-00000":            http.StatusOK,
		"GET http://board.example.com/static/live.js":       http.StatusOK,
		"GET http://other.example.com/":                     http.StatusForbidden,
		"GET http://localhost.example.com/events":           http.StatusForbidden,
		"GET http://127.0.0.1.example.com/":                 http.StatusForbidden,
		"POST http://localhost/bundles/web":                 http.StatusMethodNotAllowed,
		"GET http://localhost/bundles/gone":                 http.StatusNotFound,
		"GET http://localhost/clusters/gone":                http.StatusNotFound,
		"GET http://localhost/bundles":                      http.StatusOK,
		"GET http://localhost/clusters/":                    http.StatusOK,
		"GET http://localhost/bundles/web/":                 http.StatusOK,
		"GET http://localhost/environments/hub/bundles/web": http.StatusOK,
		"GET http://localhost/environments/other/":          http.StatusNotFound,
		"GET http://localhost/bundles/web/diff?from=a&to=b": http.StatusNotFound,
		"GET http://localhost/other":                        http.StatusNotFound,
		"GET http://localhost/?state=Faild":                 http.StatusBadRequest,
		"GET http://localhost/?selector=a+in":               http.StatusBadRequest,
		"GET http://localhost/?sort=size":                   http.StatusBadRequest,
		"GET http://localhost/?page=0":                      http.StatusBadRequest,
	} {
		method, target, _ := strings.Cut(line, " ")
		if actual := sendRequest(d, method, target).Code; actual != expected {
			t.Errorf("%s: status is %d, expected %d", line, actual, expected)
		}
	}
}

func FuzzDashboard_EscapesText(f *testing.F) {
	f.Add(`"'></td></title>`)
	f.Fuzz(func(t *testing.T, text string) {
		text += "<injected>"
		d := newDashboard(newFailedView(1, text))
		escaped := url.QueryEscape(text)
		for _, path := range []string{"/?group=label:note", "/bundles/web", "/clusters/edge-00000", "/?q=" + escaped, "/?selector=" + escaped, "/?state=" + escaped, "/bundles/" + url.PathEscape(text)} {
			if html := getPage(d, path); strings.Contains(html, "<injected") || !strings.Contains(html, "&lt;injected") {
				t.Errorf("%s does not escape the text:\n%s", path, html)
			}
		}
	})
}

func TestDashboard_ExplainsMissingOrStaleView(t *testing.T) {
	d := newEmptyDashboard()
	checkPageContains := func(texts ...string) {
		t.Helper()
		for _, text := range texts {
			if html := getPage(d, "/"); !strings.Contains(html, text) {
				t.Errorf("no %q in:\n%s", text, html)
			}
		}
	}
	checkPageContains("Reading hub")
	d.Update("hub", nil, errors.New("no such CRD"))
	checkPageContains("no such CRD", "lading doctor")
	d.Update("hub", &status.View{Releases: []*status.Placement{{Bundle: "solo", State: rollout.Ready}}}, nil)
	checkPageContains("no hub", "solo")
	d.Update("hub", nil, errors.New("refused"))
	checkPageContains("refused", "Showing the state as of", "solo", "Not live")
	d.Update("hub", &status.View{HasHub: true, Releases: []*status.Placement{{Bundle: "managed"}}}, nil)
	checkPageContains("A hub manages this cluster", ">Live<")
}

func TestDashboard_SendsEventForEachUpdate(t *testing.T) {
	d := newEmptyDashboard()
	server := httptest.NewServer(d.Handler())
	defer server.Close()
	response, err := server.Client().Get(server.URL + "/events")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	eventCount := 0
	for lines := bufio.NewScanner(response.Body); eventCount < 3 && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "data:") {
			id := strings.TrimPrefix(lines.Text(), "data: ")
			if !strings.Contains(getPage(d, "/"), `data-state="`+id+`"`) {
				t.Errorf("the page lacks the event's state ID %s, and would be fetched again", id)
			}
			eventCount++
			d.Update("hub", newFailedView(eventCount, ""), nil)
		}
	}
	if eventCount != 3 {
		t.Errorf("the stream ended after %d events", eventCount)
	}
}

func TestComputeSegments_FillsBarAndShowsEveryState(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		counts := v1alpha1.Counts{Failed: 1, Ready: random.Int32N(5000), Offline: random.Int32N(5000), Orphaned: random.Int32N(3)}
		counts.Targeted = counts.Failed + counts.Ready + counts.Offline
		end := 0.0
		for _, s := range computeSegments(counts) {
			if s.Width < 1 || s.X < end-0.001 {
				t.Fatalf("%+v: %+v is too thin, or overlaps", counts, s)
			}
			end = s.X + s.Width
		}
		if end < 99.999 || end > 100.001 {
			t.Fatalf("%+v: the bar ends at %f", counts, end)
		}
	}
}

func TestSelectEnvironments_ShowsAnotherControllersNamespaceOnlyOnRequest(t *testing.T) {
	stages := []string{"dev", "prod"}
	orders := map[string][]string{"dev": stages, "prod": stages, "tenant": nil}
	for _, test := range []struct {
		namespace string
		isAll     bool
		expected  []string
	}{
		{"prod", false, stages}, {"tenant", false, []string{"tenant"}}, {"default", false, []string{"default"}},
		{"default", true, []string{"dev", "prod", "tenant"}},
	} {
		if actual := slices.Sorted(maps.Keys(selectEnvironments(orders, test.namespace, test.isAll))); !slices.Equal(actual, test.expected) {
			t.Errorf("%+v: the environments are %q", test, actual)
		}
	}
}

func BenchmarkDashboard_OverviewOf5000Clusters(b *testing.B) {
	d := newDashboard(newFailedView(5000, "no"))
	for b.Loop() {
		b.SetBytes(int64(len(getPage(d, "/?group=label:rack"))))
	}
}
