package issuer

import (
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
)

func encodeToken(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode([]byte(claims)) + ".c2ln"
}

func TestFindSecretName_ReadsBothTokenTypes(t *testing.T) {
	for token, expected := range map[string]string{
		encodeToken(`{"exp": 1, "kubernetes.io": {"secret": {"name": "bound"}}}`): "bound",
		encodeToken(`{"kubernetes.io/serviceaccount/secret.name": "long-lived"}`): "long-lived",
		encodeToken(`{"kubernetes.io": {"pod": {"name": "agent"}}}`):              "",
		"id.secret": "",
	} {
		if actual := FindSecretName(token); actual != expected {
			t.Errorf("the Secret of %s is %q, expected %q", token, actual, expected)
		}
	}
}

func FuzzDecodeResponse(f *testing.F) {
	for _, body := range []string{`{"token": "t", "lifetimeSeconds": 600}`, `{"error": {"message": "revoked"}}`, `{"token": "t"}`, "<html>"} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		response, err := decodeResponse(&http.Response{Body: io.NopCloser(strings.NewReader(body))})
		if err == nil && (response.Token == "" || response.LifetimeSeconds <= 0) {
			t.Errorf("%q decodes to %+v, expected a token with a lifetime or an error", body, response)
		}
	})
}
