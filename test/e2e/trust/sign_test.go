package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lading.dev/lading/test/testenv"
	hubenv "lading.dev/lading/test/testenv/hub"
)

func pushUnsigned(t *testing.T, server *testenv.Server, name string) string {
	return testenv.NewLadingCommand("push", testenv.WriteTree(t, map[string]string{"a.yaml": configMap(name, "1")}), server.Host+"/"+name, "--no-sign").Run(t)
}

func TestKeygen_ProtectsTheKeyAndOverwritesNone(t *testing.T) {
	t.Parallel()
	dir, password := t.TempDir(), []string{"COSIGN_PASSWORD=right"}
	keygen := testenv.Command{Args: []string{"keygen"}, Dir: dir, Env: password}
	keygen.Run(t)
	private := filepath.Join(dir, "cosign.key")
	before := readFile(t, private)
	keygen.RunExpectingFailure(t, "cosign.key already exists", "--output-key-prefix")
	if info, err := os.Stat(private); err != nil || info.Mode().Perm() != 0o600 || readFile(t, private) != before {
		t.Fatalf("the key was changed or is readable by others: %v, %v", info, err)
	}

	ref := pushUnsigned(t, testenv.StartRegistry(t), "shop")
	verify := testenv.NewLadingCommand("verify", ref, "--public-key", filepath.Join(dir, "cosign.pub"))
	verify.RunExpectingFailure(t, "the bundle has no signature")
	testenv.NewLadingCommand("sign", ref, "--key", private).RunExpectingFailure(t, "password is wrong", "COSIGN_PASSWORD")
	testenv.Command{Args: []string{"sign", ref, "--key", "env://RELEASE_KEY"}, Env: append(password, "RELEASE_KEY="+before)}.Run(t)
	testenv.Must(t, testenv.CheckContains(verify.Run(t), "shop", "signed by key "))
}

func TestSignAndVerify_ExplainKeyErrors(t *testing.T) {
	t.Parallel()
	key, server := testenv.SharedKey(), testenv.StartReferrersRegistry(t)
	ref := pushUnsigned(t, server, "shop")
	for expected, args := range map[string][]string{
		"no signing key is configured":    {"sign", ref},
		"the key is a public key":         {"sign", ref, "--key", key.Public},
		"KEY is empty or not set":         {"sign", ref, "--key", "env://KEY"},
		"--key holds the key itself":      {"sign", ref, "--key=" + readFile(t, key.Private)},
		"no provider for k8s://":          {"sign", ref, "--key", "k8s://ci/key"},
		"a tag is not accepted":           {"sign", server.Host + "/shop:v1", "--key", key.Private},
		"no trust is configured":          {"verify", ref},
		"the key is a private key":        {"verify", ref, "--public-key", key.Private},
		"the file is a key, not a policy": {"verify", ref, "--trust", key.Public},
		"none of the others can be":       {"verify", ref, "--trust", "a", "--public-key", "b"},
		"not a complete PEM public key":   {"verify", ref, "--public-key", newFile(t, "empty.pub", "")},
		"trusted-root] are set they must": {"sign", ref, "--signing-config", "a"},
	} {
		if result := testenv.NewLadingCommand(args...).RunExpectingFailure(t, expected); strings.Contains(result.Stderr, "BEGIN ENCRYPTED") {
			t.Errorf("the error repeats the key: %s", result.Stderr)
		}
	}
}

func TestSign_ConcurrentProcessesMeetAThreshold(t *testing.T) {
	t.Parallel()
	ref := pushUnsigned(t, testenv.StartRegistry(t), "shop")
	policy := "thresholds: [{bundles: [shop], signers: 4}]\nsigners:\n"
	var keys []testenv.Key
	for i := range 4 {
		keys = append(keys, testenv.NewKey(t))
		policy += fmt.Sprintf("- {name: s%d, keys: [%s], bundles: [shop]}\n", i, keys[i].Public)
	}
	var signers []*testenv.Process
	for _, key := range keys {
		signers = append(signers, testenv.NewLadingCommand("sign", ref, "--key", key.Private).Start(t))
	}
	for _, signer := range signers {
		<-signer.Done()
	}
	var results []struct{ Signers []string }
	testenv.Must(t, json.Unmarshal([]byte(testenv.NewLadingCommand("verify", ref, "--trust", newFile(t, "trust.yaml", policy), "-o", "json").Run(t)), &results))
	if actual := strings.Join(results[0].Signers, " "); actual != "s0 s1 s2 s3" {
		t.Fatalf("signed by %s", actual)
	}
}

// newKMSHandler answers the calls that Vault's transit engine and AWS KMS get for one key.
func newKMSHandler(key *ecdsa.PrivateKey, public []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Input, Message []byte }
		_ = json.NewDecoder(r.Body).Decode(&request)
		var digest [sha256.Size]byte
		copy(digest[:], slices.Concat(request.Input, request.Message))
		signature, _ := ecdsa.SignASN1(rand.Reader, key, digest[:])
		_ = json.NewEncoder(w).Encode(map[string]any{
			"data": map[string]any{
				"latest_version": 1, "signature": "vault:v1:" + base64.StdEncoding.EncodeToString(signature),
				"keys": map[string]any{"1": map[string]string{"public_key": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}))}},
			},
			"PublicKey": public, "Signature": signature,
			"KeyMetadata": map[string]any{"KeyId": "release", "SigningAlgorithms": []string{"ECDSA_SHA_256"}},
		})
	}
}

func TestSign_WorksWithKMSKeys(t *testing.T) {
	t.Parallel()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	testenv.Must(t, err)
	publicFile := newFile(t, "kms.pub", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	service, registry := "http://"+testenv.Serve(t, newKMSHandler(key, public)).Host, testenv.StartReferrersRegistry(t)
	env := []string{
		"VAULT_ADDR=" + service, "VAULT_TOKEN=lab", "AWS_ENDPOINT_URL=" + service, "AWS_REGION=lab", "AWS_ACCESS_KEY_ID=lab",
		"AWS_SECRET_ACCESS_KEY=lab", "AWS_EC2_METADATA_DISABLED=true", "HTTPS_PROXY=" + service, "HTTP_PROXY=" + service,
	}
	hub := hubenv.New(t, getSharedCluster())
	for _, uri := range []string{"hashivault://release", "awskms:///alias/release"} {
		ref := pushUnsigned(t, registry, testenv.UniqueName("shop"))
		testenv.Command{Args: []string{"sign", ref, "--key", uri}, Env: env}.Run(t)
		deploy := hub.Lading("deploy", ref, "--all-clusters", "--key", uri, "-o", "json")
		deploy.Env = append(deploy.Env, env...)
		var changes []struct{ Intent string }
		testenv.Must(t, json.Unmarshal([]byte(deploy.Run(t)), &changes))
		testenv.NewLadingCommand("verify", ref, changes[0].Intent, "--public-key", publicFile).Run(t)
	}
}
