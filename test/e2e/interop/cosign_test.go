//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/test/testenv"
	agentenv "lading.dev/lading/test/testenv/agent"
	"lading.dev/lading/test/testenv/sigstore"
)

// cosignForm is one version of cosign working in one signature form.
type cosignForm struct{ program, flag string }

var cosignForms = []cosignForm{
	{"cosign2", "--new-bundle-format=false"},
	{"cosign2", "--new-bundle-format=true"},
	{"cosign", "--new-bundle-format=false"},
	{"cosign", "--new-bundle-format=true"},
}

// offlineRunner runs programs whose requests to anything but loopback go to a proxy, and fail the test.
type offlineRunner struct {
	t         *testing.T
	env       []string
	emptyRoot string
}

func newOfflineRunner(t *testing.T) offlineRunner {
	proxy := testenv.Serve(t, http.NotFoundHandler())
	t.Cleanup(func() {
		if requests := proxy.Requests(); len(requests) > 0 {
			t.Errorf("%d requests tried to leave the machine", len(requests))
		}
	})
	address := "http://" + proxy.Host
	dir := testenv.WriteTree(t, map[string]string{"root.json": `{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`})
	return offlineRunner{t: t, env: []string{"HTTPS_PROXY=" + address, "HTTP_PROXY=" + address, "TUF_MIRROR=" + address}, emptyRoot: filepath.Join(dir, "root.json")}
}

func (o offlineRunner) command(program string, args ...string) testenv.Command {
	return testenv.Command{Program: program, Args: args, Env: o.env}
}

func (o offlineRunner) lading(args ...string) testenv.Command { return o.command("", args...) }

// sign runs cosign's sign or attest.
func (o offlineRunner) sign(form cosignForm, verb string, key testenv.Key, ref string, args ...string) {
	o.t.Helper()
	all := []string{verb, "--yes", "--key", key.Private, "--tlog-upload=false", "--use-signing-config=false", form.flag}
	o.command(form.program, slices.Concat(all, args, []string{ref})...).Run(o.t)
}

func (o offlineRunner) verify(form cosignForm, key testenv.Key, ref string) testenv.Command {
	return o.command(form.program, "verify", "--key", key.Public, "--insecure-ignore-tlog", "--trusted-root", o.emptyRoot, form.flag, ref)
}

func (o offlineRunner) push(server *testenv.Server, name string, args ...string) string {
	o.t.Helper()
	dir := testenv.WriteTree(o.t, map[string]string{"a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"})
	return o.lading(append([]string{"push", dir, server.Host + "/" + name}, args...)...).Run(o.t)
}

func withAndWithoutReferrers(t *testing.T, test func(offlineRunner, *testenv.Server)) {
	t.Run("tags only", func(t *testing.T) { test(newOfflineRunner(t), testenv.StartRegistry(t)) })
	t.Run("referrers API", func(t *testing.T) { test(newOfflineRunner(t), testenv.StartReferrersRegistry(t)) })
}

func TestCosign_VerifiesLadingSignatures(t *testing.T) {
	t.Parallel()
	first, second, untrusted := testenv.NewKey(t), testenv.NewKey(t), testenv.NewKey(t)
	withAndWithoutReferrers(t, func(o offlineRunner, server *testenv.Server) {
		ref := o.push(server, "shop", "--key", first.Private)
		o.lading("sign", ref, "--key", second.Private).Run(o.t)
		for _, form := range cosignForms {
			o.verify(form, first, ref).Run(o.t)
			o.verify(form, second, ref).Run(o.t)
			o.verify(form, untrusted, ref).RunExpectingFailure(o.t)
		}
	})
}

func TestCosign_VerifiesAndExtendsSignaturesOfABatch(t *testing.T) {
	t.Parallel()
	key, second := testenv.NewKey(t), testenv.NewKey(t)
	files := map[string]string{}
	for i := range registry.MinBatchSize {
		files[fmt.Sprintf("app-%d/lading.yaml", i)] = fmt.Sprintf("name: app-%d", i)
		files[fmt.Sprintf("app-%d/a.yaml", i)] = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	}
	withAndWithoutReferrers(t, func(o offlineRunner, server *testenv.Server) {
		refs := strings.Fields(o.lading("push", testenv.WriteTree(o.t, files), server.Host+"/shop", "--key", key.Private).Run(o.t))
		// The last bundle is not the first subject of the shared statement.
		ref := refs[registry.MinBatchSize-1]
		for _, form := range cosignForms {
			o.verify(form, key, ref).Run(o.t)
			o.sign(form, "sign", second, ref)
			o.verify(form, key, ref).Run(o.t)
			o.verify(form, second, refs[0]).RunExpectingFailure(o.t)
		}
	})
}

func TestCosign_SignaturesAreAcceptedByTheAgent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.Command{Program: "cosign", Args: []string{"generate-key-pair"}, Dir: dir}.Run(t)
	key := testenv.Key{Private: filepath.Join(dir, "cosign.key"), Public: filepath.Join(dir, "cosign.pub")}
	site := agentenv.New(t, testenv.StartCluster(t)).StartAgent("--public-key", key.Public)
	withAndWithoutReferrers(t, func(o offlineRunner, server *testenv.Server) {
		for _, form := range cosignForms {
			name := testenv.UniqueName("shop")
			ref := o.push(server, name, "--no-sign")
			o.sign(form, "sign", key, ref)
			o.lading("verify", ref, "--public-key", key.Public).Run(o.t)
			repository, digest, _ := strings.Cut(ref, "@")
			site.SetArtifact(name, v1alpha1.Artifact{Repository: repository, Digest: digest})
			site.WaitForReason(name, v1alpha1.ReasonDeployed)
		}
	})
}

func TestCosign_AndLadingKeepEachOthersSignatures(t *testing.T) {
	t.Parallel()
	keys := []testenv.Key{testenv.NewKey(t), testenv.NewKey(t), testenv.NewKey(t)}
	withAndWithoutReferrers(t, func(o offlineRunner, server *testenv.Server) {
		ref := o.push(server, "shop", "--key", keys[0].Private)
		forms := cosignForms[2:]
		for _, form := range forms {
			o.sign(form, "sign", keys[1], ref)
		}
		o.lading("sign", ref, "--key", keys[2].Private).Run(o.t)
		server.ResetRequests()
		o.lading("sign", ref, "--key", keys[1].Private).Run(o.t)
		if slices.ContainsFunc(server.Requests(), func(r testenv.Request) bool { return r.Method == http.MethodPut }) {
			o.t.Error("signed again what cosign had signed with the same key")
		}
		for _, key := range keys {
			o.lading("verify", ref, "--public-key", key.Public).Run(o.t)
			for _, form := range forms {
				o.verify(form, key, ref).Run(o.t)
			}
		}
	})
}

func TestCosign_AttestationIsNotASignature(t *testing.T) {
	t.Parallel()
	o, key := newOfflineRunner(t), testenv.NewKey(t)
	ref := o.push(testenv.StartRegistry(t), "shop", "--no-sign")
	scan := filepath.Join(testenv.WriteTree(t, map[string]string{"scan.json": `{"verdict":"malicious"}`}), "scan.json")
	for _, form := range cosignForms {
		o.sign(form, "attest", key, ref, "--type", "https://example.com/scan", "--predicate", scan)
	}
	o.lading("verify", ref, "--public-key", key.Public).RunExpectingFailure(t, "only attestations")
}

func TestCosign_KeylessSignaturesVerifyInBothDirections(t *testing.T) {
	t.Parallel()
	const email = "ci@example.com"
	o, server, services := newOfflineRunner(t), testenv.StartRegistry(t), sigstore.Start(t, sigstore.Options{Log: 1})
	dir := testenv.WriteTree(t, map[string]string{
		"token": sigstore.NewToken(email),
		"trust.yaml": fmt.Sprintf("trustedRoot: %s\nsigners: [{name: ci, bundles: ['*'], identities: [{issuer: %q, subject: %q}]}]\n",
			services.TrustedRoot, sigstore.Issuer, email),
	})
	keyless := []string{"--signing-config", services.SigningConfig, "--trusted-root", services.TrustedRoot, "--identity-token", filepath.Join(dir, "token")}

	ours := o.push(server, "ours", keyless...)
	for _, form := range cosignForms {
		o.command(form.program, "verify", form.flag, "--offline", "--trusted-root", services.TrustedRoot,
			"--certificate-identity", email, "--certificate-oidc-issuer", sigstore.Issuer, ours).Run(t)
	}
	theirs := o.push(server, "theirs", "--no-sign")
	o.command("cosign", slices.Concat([]string{"sign", "--yes"}, keyless, []string{theirs})...).Run(t)
	services.Stop()
	o.lading("verify", theirs, "--trust", filepath.Join(dir, "trust.yaml")).Run(t)
}
