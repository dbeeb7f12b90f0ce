package dashboard

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

// newRegionView has the bundles cache, which is ready everywhere, and web.
func newRegionView() *status.View {
	cache := &status.Bundle{Name: "cache", Ready: true}
	web := &status.Bundle{Name: "web", Commit: "c0ffee", Stalled: true, Reason: "RolledBack"}
	view := &status.View{Bundles: []*status.Bundle{cache, web}}
	rolledBack := &status.StaleError{Digest: "bad", Reason: "HookFailed", Message: "=cmd|' /C calc'!A0"}
	for _, p := range []*status.Placement{
		{Cluster: "eu-1", State: rollout.Ready},
		{Cluster: "eu-2", State: rollout.Failed, Reason: "DeployFailed", Message: "=SUM(A1) disk full"},
		{Cluster: "eu-3", State: rollout.Offline},
		{Cluster: "eu-4", State: rollout.Waiting, Reason: "RolledBack", StaleError: rolledBack},
		{Cluster: "eu-west-1", State: rollout.Failed, Reason: "DeployFailed", Message: "quota exceeded"},
		{Cluster: "us-east-1", State: rollout.Ready},
	} {
		p.Bundle = "web"
		p.Desired = "bad"
		ready := &status.Placement{Bundle: "cache", Cluster: p.Cluster, State: rollout.Ready}
		web.Placements = append(web.Placements, p)
		cache.Placements = append(cache.Placements, ready)
		view.Clusters = append(view.Clusters, &status.Cluster{
			Name: p.Cluster, State: p.State, Online: p.State != rollout.Offline, Paused: p.Cluster == "us-east-1",
			Labels: map[string]string{"region": p.Cluster[:len(p.Cluster)-2]}, Placements: []*status.Placement{ready, p},
		})
	}
	web.Problems = []rollout.Problem{{ID: "disk", Clusters: []string{"eu-2"}}, {ID: "quota", Clusters: []string{"eu-west-1"}}}
	return view
}

var rowPattern = regexp.MustCompile(`<th scope="row"><a href="(?:clusters|bundles)/([^"]+)"`)

func listRows(d *Dashboard, path string) string {
	var names []string
	for _, match := range rowPattern.FindAllStringSubmatch(getPage(d, path), -1) {
		names = append(names, match[1])
	}
	return strings.Join(names, " ")
}

func TestDashboard_FiltersAndSortsRows(t *testing.T) {
	d := newDashboard(newRegionView())
	for path, expected := range map[string]string{
		"/clusters": "eu-2 eu-west-1 eu-4 us-east-1 eu-3 eu-1",
		"/clusters?selector=region%3Deu&state=NotReady&sort=name": "eu-2 eu-3 eu-4",
		"/clusters?selector=region+notin+(eu)&sort=-name":         "us-east-1 eu-west-1",
		"/clusters?q=REGION%3Deu&sort=name":                       "eu-1 eu-2 eu-3 eu-4",
		"/clusters?state=offline,paused":                          "us-east-1 eu-3",
		"/clusters?state=Failed&state=Offline&sort=contact":       "eu-3 eu-2 eu-4 eu-west-1",
		"/clusters?state=Ready":                                   "us-east-1 eu-1",
		"/clusters?state=Failed&q=cache":                          "",
		"/clusters?state=Faild":                                   "",
		"/clusters?q=c0ffee+quota":                                "eu-west-1",
		"/clusters?q=hookfailed":                                  "eu-4",
		"/bundles?q=region%3Deu-west":                             "web cache",
		"/bundles?selector=region%3Dasia":                         "",
		"/bundles?state=Failed&q=eu-4":                            "web",
		"/bundles?q=bad":                                          "web",
		"/bundles/web?cause=quota":                                "eu-west-1",
		"/clusters/eu-4?state=Failed":                             "web",
	} {
		if actual := listRows(d, path); actual != expected {
			t.Errorf("%s lists %q, expected %q", path, actual, expected)
		}
	}
}

func TestDashboard_PagesListEveryClusterOnce(t *testing.T) {
	const clusterCount = 2*rowsPerPage + 1
	d := newDashboard(newFailedView(clusterCount, "no"))
	var names []string
	for page := range 3 {
		names = append(names, strings.Fields(listRows(d, fmt.Sprint("/bundles/web?page=", page+1)))...)
	}
	if len(names) != clusterCount || len(slices.Compact(slices.Sorted(slices.Values(names)))) != clusterCount {
		t.Errorf("the pages list %q, expected %d different clusters", names, clusterCount)
	}
	if actual, expected := listRows(d, "/bundles/web?page=9223372036854775807"), names[clusterCount-1]; actual != expected {
		t.Errorf("a page past the end lists %q, expected %q", actual, expected)
	}
	if actual := strings.Count(getPage(d, "/bundles/web?page=2&format=csv"), "\n"); actual != clusterCount+1 {
		t.Errorf("the CSV file has %d lines, expected a heading and %d clusters", actual, clusterCount)
	}
}

func TestDashboard_WritesCSVWithoutFormulas(t *testing.T) {
	records, err := csv.NewReader(strings.NewReader(getPage(newDashboard(newRegionView()), "/clusters?format=csv&q=eu-2"))).ReadAll()
	expected := []string{"eu-2", "Failed", "false", "", "", "region=eu", "web", "sha256:bad", "", "DeployFailed", "'=SUM(A1) disk full", ""}
	if err != nil || len(records) != 2 || !slices.Equal(records[1], expected) {
		t.Errorf("the records are %q with the error %v, expected a heading and %q", records, err, expected)
	}
}
