package airgap

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/channel"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/gc"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/transfer"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
)

// channelFixture is the channel prod in a registry, and the key that publishes to it.
type channelFixture struct {
	t        *testing.T
	registry *testenv.Server
	ref      channel.Reference
	key      testenv.Key
	signer   *signature.Signer
}

func newChannelFixture(t *testing.T, server *testenv.Server) *channelFixture {
	f := &channelFixture{t: t, registry: server, ref: channel.Reference{Repository: server.Host + "/shop", Name: "prod"}}
	f.key, f.signer = agentenv.NewSigner(t)
	return f
}

// open returns the channel with a client of its own, as another process has.
func (f *channelFixture) open() *channel.Channel { return must(channel.Open(newClient(), f.ref)) }

func (f *channelFixture) push(name, version string) registry.Reference {
	return publish(f.t, f.ref.Repository, settingsBundle(name, version), f.signer)
}

// pushApplication pushes an application that prunes.
func (f *channelFixture) pushApplication(name string, members ...*format.Bundle) registry.Reference {
	packed := must(artifacts.PackApplication(name, true, must(artifacts.Pack(members))))
	return must(artifacts.Publish(f.t.Context(), newClient(), f.ref.Repository, []artifacts.Packed{packed}, f.signer))[0].Reference
}

func (f *channelFixture) publishReference(ref registry.Reference) error {
	read, err := ladingclient.ReadArtifacts(f.t.Context(), newClient(), []registry.Reference{ref})
	if err == nil {
		_, err = ladingclient.PublishToChannel(f.t.Context(), f.open(), read, ladingclient.ChannelOptions{Registry: newClient()}, channel.PublishOptions{Signer: f.signer})
	}
	return err
}

func (f *channelFixture) publishVersion(name, version string) registry.Reference {
	f.t.Helper()
	ref := f.push(name, version)
	testenv.Must(f.t, f.publishReference(ref))
	return ref
}

// newCommand returns lading channel SUBCOMMAND, signed with the fixture's key.
func (f *channelFixture) newCommand(subcommand string, args ...string) testenv.Command {
	return testenv.NewLadingCommand(append([]string{"channel", subcommand, f.ref.String(), "--key", f.key.Private}, args...)...)
}

// forgeEntry adds an entry for a bundle with the highest possible sequence. It names the fixture's key as its publisher,
// and another key signs it.
func (f *channelFixture) forgeEntry(name string, bundle digest.Digest) {
	f.t.Helper()
	_, forger := agentenv.NewSigner(f.t)
	f.addEntry(forger, &format.Intent{
		Environment: f.ref.Name, Name: name, Sequence: format.MaxIntentSequence, Digest: bundle,
		Targets: json.RawMessage(`[{"clusterSelector":{}}]`), Publisher: base64.StdEncoding.EncodeToString(f.signer.PublicKeyPKIX()),
	})
}

// addEntry writes intent to the index directly.
func (f *channelFixture) addEntry(signer *signature.Signer, intent *format.Intent) {
	f.t.Helper()
	stored := must(artifacts.PublishIntents(f.t.Context(), newClient(), f.ref.Repository, []*format.Intent{intent}, signer))[0]
	f.editIndex(func(entries []format.ChannelEntry) []format.ChannelEntry {
		return append(entries, format.ChannelEntry{Name: intent.Name, Sequence: intent.Sequence, Intent: stored.Manifest.Digest, Size: stored.Manifest.Size})
	})
}

func (f *channelFixture) editIndex(edit func([]format.ChannelEntry) []format.ChannelEntry) {
	f.t.Helper()
	var entries []format.ChannelEntry
	for _, entry := range must(f.open().Read(f.t.Context())).Entries {
		entries = append(entries, entry.Listed)
	}
	index := must(format.PackChannel(f.ref.Name, edit(entries)))
	repo := must(newClient().Repository(f.ref.Repository))
	testenv.Must(f.t, registry.PushManifest(f.t.Context(), repo, index.Manifest, index.Bytes(index.Manifest.Digest), f.ref.Name))
}

func (f *channelFixture) export() string {
	f.t.Helper()
	file, c := filepath.Join(f.t.TempDir(), "channel.tar"), newClient()
	items := must(transfer.Resolve(f.t.Context(), c, transfer.Selection{Channels: []channel.Reference{f.ref}}))
	must(transfer.Export(f.t.Context(), items, file, transfer.ExportOptions{}, c.Progress()))
	return file
}

// assertChannel fails unless the entries of the channel prod in repository name exactly expected. A removal names "".
func assertChannel(t *testing.T, repository string, expected ...digest.Digest) {
	t.Helper()
	var actual []digest.Digest
	for _, entry := range must(must(channel.Open(newClient(), channel.Reference{Repository: repository, Name: "prod"})).Read(t.Context())).Entries {
		testenv.Must(t, entry.Err)
		actual = append(actual, entry.Intent.Digest)
	}
	if !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected))) {
		t.Errorf("the channel in %s names %v, expected %v", repository, actual, expected)
	}
}

func isChannelWrite(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/manifests/prod")
}

// beforeChannelWrite calls hook before the registry handles each write of the channel's tag.
func beforeChannelWrite(hook func()) testenv.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if isChannelWrite(r) {
				hook()
			}
			next.ServeHTTP(w, r)
		})
	}
}

func TestChannel_ConcurrentPublishersLoseNoEntry(t *testing.T) {
	t.Parallel()
	f := newChannelFixture(t, testenv.StartRegistry(t))
	f.publishVersion("updated", "v1")
	slow, updated := f.push("slow", "v1"), f.push("updated", "v2")

	// One publisher runs from start to end between another's read and its write, which then overwrites the change.
	var isInterrupted atomic.Bool
	f.registry.SetMiddleware(beforeChannelWrite(func() {
		if !isInterrupted.Swap(true) {
			if err := f.publishReference(updated); err != nil {
				t.Error(err)
			}
		}
	}))
	testenv.Must(t, f.publishReference(slow))
	expected := []digest.Digest{slow.Digest, updated.Digest}
	assertChannel(t, f.ref.Repository, expected...)

	// Every publisher has read the channel before the first one writes it.
	var refs []registry.Reference
	for i := range 8 {
		refs = append(refs, f.push(fmt.Sprint("web-", i), "v1"))
		expected = append(expected, refs[i].Digest)
	}
	var writeCount atomic.Int64
	var firstWrites sync.WaitGroup
	firstWrites.Add(1)
	f.registry.SetMiddleware(beforeChannelWrite(func() {
		if writeCount.Add(1) == int64(len(refs)) {
			firstWrites.Done()
		}
		firstWrites.Wait()
		time.Sleep(rand.N(20 * time.Millisecond))
	}))
	for _, err := range parallel.ForAll(len(refs), refs, f.publishReference) {
		testenv.Must(t, err)
	}
	assertChannel(t, f.ref.Repository, expected...)
}

func TestChannel_NeedsOnlyItsOwnTagToBeMutable(t *testing.T) {
	t.Parallel()
	f := newChannelFixture(t, testenv.StartReferrersRegistry(t))
	var isExempt atomic.Bool
	f.registry.SetMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			existing := httptest.NewRecorder()
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") && !strings.Contains(r.URL.Path, "sha256:") {
				next.ServeHTTP(existing, httptest.NewRequestWithContext(r.Context(), http.MethodGet, r.URL.Path, nil))
			}
			if existing.Header().Get("Docker-Content-Digest") != "" && (!isExempt.Load() || !isChannelWrite(r)) {
				w.WriteHeader(http.StatusConflict)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	first := f.publishVersion("web", "v1")
	second := f.push("web", "v2")
	f.newCommand("publish", second.String()).RunExpectingFailure(t, `exempt the one tag "prod"`)
	assertChannel(t, f.ref.Repository, first.Digest)
	isExempt.Store(true)
	f.newCommand("publish", second.String()).Run(t)
	assertChannel(t, f.ref.Repository, second.Digest)
	f.newCommand("remove", "web").Run(t)
	assertChannel(t, f.ref.Repository, "")
}

func TestChannel_PublishKeepsTargetsAndReplacesBadEntries(t *testing.T) {
	t.Parallel()
	f := newChannelFixture(t, testenv.StartRegistry(t))
	show := testenv.NewLadingCommand("inspect", f.ref.String())
	show.RunExpectingFailure(t, "no channel of this name")
	elsewhere := publish(t, f.registry.Host+"/builds", settingsBundle("web", "v1"), f.signer)
	f.newCommand("publish", elsewhere.String(), "--cluster-selector", "region=eu").Run(t)
	f.registry.ResetRequests()
	testenv.Must(t, testenv.CheckContains(f.newCommand("publish", elsewhere.String()).Run(t), "unchanged"))
	assertNoWrites(t, f.registry)
	f.newCommand("remove", "wbe").RunExpectingFailure(t, "wbe: the channel has no entry")
	f.newCommand("remove", "web").Run(t)
	second := f.publishVersion("web", "v2")
	f.forgeEntry("web", second.Digest)
	testenv.NewLadingCommand("verify", f.ref.String(), "--public-key", f.key.Public).RunExpectingFailure(t, "not trusted")
	third := f.publishVersion("web", "v3")
	assertChannel(t, f.ref.Repository, third.Digest)
	testenv.Must(t, testenv.CheckContains(show.Run(t), "region=eu"))
	testenv.Must(t, testenv.CheckContains(testenv.NewLadingCommand("verify", f.ref.String(), "--public-key", f.key.Public).Run(t), third.String()))

	// Another key cannot take the targets on trust.
	firstKey := f.key
	f.key, f.signer = agentenv.NewSigner(t)
	f.newCommand("publish", second.String()).RunExpectingFailure(t, "its targets cannot be kept", "--public-key")
	f.newCommand("publish", second.String(), "--public-key", firstKey.Public).Run(t)
	testenv.Must(t, testenv.CheckContains(show.Run(t), "region=eu"))

	// An entry whose intent a retention rule has deleted blocks no other.
	lost := must(f.open().Read(t.Context())).Entries[0].Listed.Intent
	testenv.Must(t, registry.DeleteManifest(t.Context(), must(newClient().Repository(f.ref.Repository)), lost))
	show.RunExpectingFailure(t, "entry web", "not found")
	assertChannel(t, f.ref.Repository, f.publishVersion("db", "v1").Digest)

	testenv.PushImage(t, f.ref.Repository+":latest", 100)
	testenv.NewLadingCommand("channel", "publish", f.ref.Repository+":latest", second.String(), "--key", f.key.Private).RunExpectingFailure(t, "points to something else")
}

func TestImport_MergesAChannelInAnyOrder(t *testing.T) {
	t.Parallel()
	f := newChannelFixture(t, testenv.StartReferrersRegistry(t))
	f.publishVersion("banner", "v1")
	old := f.publishVersion("web", "v1")
	archives := []string{f.export()}
	newest := f.publishVersion("web", "v2")
	f.newCommand("remove", "banner").Run(t)
	archives = append(archives, f.export())
	f.editIndex(func([]format.ChannelEntry) []format.ChannelEntry { return nil })
	f.forgeEntry("web", old.Digest)
	archives = append(archives, f.export())

	site := testenv.StartReferrersRegistry(t)
	for i, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0, 1}, {2, 0, 1, 0}, {2, 1, 0, 2}} {
		repository := fmt.Sprint(site.Host, "/order-", i)
		for _, index := range order {
			archive := must(transfer.OpenArchive(t.Context(), archives[index]))
			testenv.Must(t, transfer.Push(t.Context(), newClient(), archive.Items, transfer.Destination{Repository: repository}))
			testenv.Must(t, archive.Close())
		}
		// With no policy, the forged entry stays beside the real one, for each agent to refuse.
		assertChannel(t, repository, "", newest.Digest, old.Digest)
	}
	assertChannel(t, startArchiveServer(t, archives[1], archives[0])+"/shop", "", newest.Digest)

	// With a policy, only the forged entry is left out.
	mixed := filepath.Join(t.TempDir(), "mixed.tar")
	testenv.NewLadingCommand("export", site.Host+"/order-0:prod", "--file", mixed).Run(t)
	testenv.NewLadingCommand("import", mixed, site.Host+"/verified", "--public-key", f.key.Public).RunExpectingFailure(t, "left out", "entry web")
	assertChannel(t, site.Host+"/verified", "", newest.Digest)

	// An entry that names nothing does not block a copy of the others.
	db := f.publishVersion("db", "v1")
	f.forgeEntry("absent", digest.FromString("absent"))
	testenv.NewLadingCommand("copy", f.ref.String(), site.Host+"/verified").RunExpectingFailure(t, "left out", "entry absent")
	assertChannel(t, site.Host+"/verified", "", newest.Digest, old.Digest, db.Digest)
}

func TestImport_OpensTheGoldenChannelArchive(t *testing.T) {
	t.Parallel()
	repository := testenv.StartReferrersRegistry(t).Host + "/shop"
	testenv.NewLadingCommand("import", must(filepath.Abs("testdata/channel-v1.tar")), repository, "--public-key", must(filepath.Abs("testdata/channel-v1.pub"))).Run(t)
	assertChannel(t, repository, "", must(format.Pack(settingsBundle("web", "v1"))).Manifest.Digest)
}

func TestGC_KeepsWhatAChannelNames(t *testing.T) {
	t.Parallel()
	f := newChannelFixture(t, testenv.StartRegistry(t))
	replaced := f.publishVersion("web", "v1")
	current := f.publishVersion("web", "v2")
	application := f.pushApplication("suite", settingsBundle("member", "v1"))
	testenv.Must(t, f.publishReference(application))

	repository, unreferenced := must(gc.ReadRepository(t.Context(), newClient(), f.ref.Repository)), gc.NewReferencedDigests()
	testenv.Must(t, repository.ReadNames(t.Context(), unreferenced))
	plan := repository.Plan(unreferenced, gc.Policy{IncludeUnknown: true}, time.Now())
	testenv.Must(t, repository.Apply(t.Context(), plan, func(context.Context) (*gc.ReferencedDigests, error) { return unreferenced, nil }))
	removed := slices.DeleteFunc(plan, func(d gc.Decision) bool { return d.Action != gc.ActionRemove })
	if len(removed) != 2 || !slices.ContainsFunc(removed, func(d gc.Decision) bool { return d.Digest == replaced.Digest }) {
		t.Errorf("gc removed %+v, expected the replaced bundle and its intent", removed)
	}
	testenv.NewLadingCommand("verify", f.ref.String(), "--public-key", f.key.Public).Run(t)
	assertChannel(t, f.ref.Repository, current.Digest, application.Digest, f.publishVersion("db", "v1").Digest)
}
