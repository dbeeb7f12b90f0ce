package registries

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/gc"
	"lading.dev/lading/artifacts/mirror"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
)

// scenario is one user's work with one service.
type scenario struct {
	profile          profile
	service          *standIn
	repository, name string
	keys             []testenv.Key
	signers          []*signature.Signer
	// policyFile requires a signature by each of keys.
	policyFile string
}

func TestRegistry_SupportsEveryOperation(t *testing.T) {
	for _, p := range profiles {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, p)
			ref := s.checkPush(t)
			s.checkSigners(t, ref)
			s.checkPull(t, ref)
			s.checkCopy(t, ref)
			s.checkApplication(t)
			s.checkBatch(t)
			s.checkGC(t, ref)
		})
	}
}

func newScenario(t *testing.T, p profile) *scenario {
	s := &scenario{profile: p, service: startStandIn(t, p.quirks...), name: testenv.UniqueName("web")}
	s.repository = s.service.Host + "/shop"
	policy := "thresholds: [{bundles: ['*'], signers: 3}]\nsigners:\n"
	for i := range 3 {
		key, signer := agentenv.NewSigner(t)
		s.keys = append(s.keys, key)
		s.signers = append(s.signers, signer)
		policy += fmt.Sprintf("  - {name: signer-%d, keys: [%q], bundles: ['*']}\n", i, key.Public)
	}
	s.policyFile = filepath.Join(testenv.WriteTree(t, map[string]string{"trust.yaml": policy}), "trust.yaml")
	return s
}

func (s *scenario) newCommand(args ...string) testenv.Command {
	return testenv.Command{Args: args, Env: []string{"DOCKER_CONFIG=" + s.service.dockerConfigDir}}
}

// newClient returns a client that shares no token with another, like that of a separate process.
func (s *scenario) newClient(t *testing.T) *registry.Client {
	client, err := registry.NewClient(registry.Options{Keychain: registry.NewDockerKeychain(s.service.getDockerConfigFile())})
	testenv.Must(t, err)
	return client
}

func (s *scenario) listTags(t *testing.T) []string {
	repo, err := remote.NewRepository(s.service.backend.Host + "/shop")
	testenv.Must(t, err)
	repo.PlainHTTP = true
	tags, err := orasregistry.Tags(t.Context(), repo)
	testenv.Must(t, err)
	return tags
}

// checkPush completes an unsigned push, and repeats it.
func (s *scenario) checkPush(t *testing.T) registry.Reference {
	// The random text makes the layer large enough for an interrupted download.
	var notes strings.Builder
	for range 5000 {
		notes.WriteString(rand.Text() + "\n")
	}
	directory := testenv.WriteTree(t, map[string]string{
		"lading.yaml": "name: " + s.name, "notes.txt": notes.String(),
		"settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}",
	})
	args := []string{"push", directory, s.repository}
	if s.profile.needsImageForm {
		s.newCommand(append(args, "--no-sign")...).RunExpectingFailure(t, "--as-image")
		args = append(args, "--as-image")
	}
	unsigned := s.newCommand(append(args, "--no-sign")...).Run(t)
	if signed := s.newCommand(append(args, "--key", s.keys[0].Private)...).Run(t); signed != unsigned {
		t.Fatalf("the signed push printed %s, expected %s", signed, unsigned)
	}
	ref, err := registry.ParseReference(unsigned)
	testenv.Must(t, err)
	return ref
}

// checkSigners adds two signers concurrently, and then signs again with every key.
func (s *scenario) checkSigners(t *testing.T, ref registry.Reference) {
	signAll := func(signers []*signature.Signer) {
		for _, err := range parallel.ForAll(len(signers), signers, func(signer *signature.Signer) error {
			_, err := artifacts.Sign(t.Context(), s.newClient(t), signer, []registry.Reference{ref})
			return err
		}) {
			testenv.Must(t, err)
		}
	}
	signAll(s.signers[1:])
	s.newCommand("verify", ref.String(), "--trust", s.policyFile).Run(t)
	expected := s.listTags(t)
	signAll(s.signers)
	if actual := s.listTags(t); !slices.Equal(actual, expected) {
		t.Errorf("after signing again the tags are %q, expected %q", actual, expected)
	}
}

// checkPull pulls as an agent does, after its credential expired, with an interrupted download.
func (s *scenario) checkPull(t *testing.T, ref registry.Reference) {
	policy, err := trust.Load(os.ReadFile, s.policyFile)
	testenv.Must(t, err)
	agentSource, err := source.New(source.Options{
		CacheDir: t.TempDir(), GetPolicy: func() *trust.Policy { return policy },
		Mirrors: mirror.Options{PullSecretFiles: []string{s.service.getDockerConfigFile()}},
	})
	testenv.Must(t, err)
	defer agentSource.Close()
	_, err = agentSource.Verify(t.Context(), ref.Repository, ref.Digest.String(), s.name)
	testenv.Must(t, err)
	s.service.rotatePassword(t)
	s.service.update(func() { s.service.interruptDownload = true })
	pulled, err := agentSource.Get(t.Context(), ref.Repository, ref.Digest.String(), s.name)
	testenv.Must(t, err)
	s.service.update(func() {
		if s.service.interruptDownload || len(pulled.Files["notes.txt"]) == 0 {
			t.Error("the pull did not download notes.txt")
		}
	})
}

// checkCopy copies to another repository that already has the bundle with the first signature.
func (s *scenario) checkCopy(t *testing.T, ref registry.Reference) {
	bundle, err := s.newClient(t).Pull(t.Context(), ref)
	testenv.Must(t, err)
	s.publish(t, s.service.Host+"/site", bundle)
	copied := s.newCommand("copy", ref.String(), s.service.Host+"/site").Run(t)
	s.newCommand("verify", copied, "--trust", s.policyFile).Run(t)
}

// checkApplication pushes an application, copies it, and verifies the copy and its members.
func (s *scenario) checkApplication(t *testing.T) {
	members, err := artifacts.Pack([]*format.Bundle{{Config: format.Config{Name: "db"}}, {Config: format.Config{Name: "web"}}}, s.listFormatOptions()...)
	testenv.Must(t, err)
	application, err := artifacts.PackApplication("shop", true, members, s.listFormatOptions()...)
	testenv.Must(t, err)
	published, err := artifacts.Publish(t.Context(), s.newClient(t), s.service.Host+"/application", []artifacts.Packed{application}, s.signers[0])
	testenv.Must(t, err)
	copied := s.newCommand("copy", published[0].Reference.String(), s.service.Host+"/site").Run(t)
	s.newCommand("verify", copied, "--public-key", s.keys[0].Public).Run(t)
}

// checkBatch pushes many bundles with the first key, and then with the other two concurrently.
func (s *scenario) checkBatch(t *testing.T) {
	bundles := make([]*format.Bundle, registry.MinBatchSize)
	for i := range bundles {
		bundles[i] = &format.Bundle{Config: format.Config{Name: fmt.Sprint("app-", i)}}
	}
	packed, err := artifacts.Pack(bundles, s.listFormatOptions()...)
	testenv.Must(t, err)
	publish := func(signer *signature.Signer) ([]artifacts.Published, error) {
		return artifacts.Publish(t.Context(), s.newClient(t), s.service.Host+"/batch", packed, signer)
	}
	published, err := publish(s.signers[0])
	testenv.Must(t, err)
	args := []string{"verify"}
	for _, bundle := range published {
		args = append(args, bundle.Reference.String())
	}
	s.newCommand(append(args, "--public-key", s.keys[0].Public)...).Run(t)
	_, errs := parallel.MapAll(2, s.signers[1:], publish)
	testenv.Must(t, errors.Join(errs...))
	_, err = publish(s.signers[0])
	testenv.Must(t, err)
	s.newCommand(append(args, "--trust", s.policyFile)...).Run(t)
}

func (s *scenario) listFormatOptions() []format.Option {
	if s.profile.needsImageForm {
		return []format.Option{format.AsImage()}
	}
	return nil
}

func (s *scenario) publish(t *testing.T, repository string, bundle *format.Bundle) registry.Reference {
	packed, err := artifacts.Pack([]*format.Bundle{bundle}, s.listFormatOptions()...)
	testenv.Must(t, err)
	published, err := artifacts.Publish(t.Context(), s.newClient(t), repository, packed, s.signers[0])
	testenv.Must(t, err)
	return published[0].Reference
}

func (s *scenario) publishVersion(t *testing.T, version string) registry.Reference {
	return s.publish(t, s.repository, &format.Bundle{Config: format.Config{Name: s.name}, Files: map[string][]byte{"version.txt": []byte(version)}})
}

// checkGC deploys a new bundle, and then takes unused and one other bundle through their grace periods.
func (s *scenario) checkGC(t *testing.T, unused registry.Reference) {
	cluster := testenv.SharedCluster("hub")
	current := s.publishVersion(t, "current")
	s.newCommand("deploy", current.String(), "--local", "--kubeconfig", cluster.Kubeconfig, "-n", cluster.NewNamespace(t, "site")).Run(t)
	newGCCommand := func(args ...string) testenv.Command {
		s.service.update(func() { clear(s.service.cachedTagLists) })
		return s.newCommand(append([]string{"gc", s.repository, "--kubeconfig", cluster.Kubeconfig, "-o", "json"}, args...)...)
	}
	if s.profile.cannotDelete {
		const message = "must allow manifests to be deleted"
		testenv.Must(t, testenv.CheckContains(newGCCommand().RunUnchecked(t).Stderr, message))
		if result := newGCCommand("--apply").RunExpectingFailure(t, message); result.Stdout != "" {
			t.Errorf("gc printed a plan that it cannot apply: %s", result.Stdout)
		}
		return
	}
	retired := gc.Deployer{ID: gc.NewDeployerID("retired"), Server: "https://retired.example", Namespace: "lading-system"}
	testenv.Must(t, gc.Register(t.Context(), s.newClient(t), s.repository, retired))
	newGCCommand("--apply").RunExpectingFailure(t, retired.Server, "--forget "+retired.ID)
	newGCCommand("--apply", "--forget", retired.ID).Run(t)
	s.publishVersion(t, "renewed")
	newGCCommand("--apply").Run(t)
	renewed := s.publishVersion(t, "renewed")

	// Docker Hub counts each download as a pull. Avoiding them also shows that the unused index was stored and read.
	s.service.ResetRequests()
	var plan []gc.Decision
	testenv.Must(t, json.Unmarshal([]byte(newGCCommand().Run(t)), &plan))
	for _, request := range s.service.Requests() {
		if request.Method == http.MethodGet && strings.Contains(request.Path, "/manifests/") && !strings.HasSuffix(request.Path, gc.UnusedIndexTag) {
			t.Errorf("gc downloaded %s, although the cluster or the unused index has every name", request.Path)
		}
	}
	if tags := s.listTags(t); len(plan) != 3 || !slices.Contains(tags, "lading-gc-"+renewed.Digest.Encoded()) {
		t.Errorf("expected 3 decisions and a renewal of %s, actual %+v and the tags %q", renewed, plan, tags)
	}

	newGCCommand("--apply", "--grace", "0").Run(t)
	for _, tag := range s.listTags(t) {
		isOwnRegistration := strings.HasPrefix(tag, "lading-deployer-") && !strings.Contains(tag, retired.ID)
		isHidden := s.profile.hidesSignatures && strings.HasPrefix(tag, "sha256-"+unused.Digest.Encoded()+".")
		if !isOwnRegistration && !isHidden && !strings.Contains(tag, current.Digest.Encoded()) {
			t.Errorf("the tag %s remains after gc removed %s and %s", tag, unused.Digest, renewed.Digest)
		}
	}
	s.newCommand("verify", current.String(), "--public-key", s.keys[0].Public).Run(t)
}
