// Package issuer is the protocol between an agent and lading issuer, and its client.
//
// The agent sends its key, and receives a service account token for the hub. The hub stores only the hash of the key, so
// the same request works after the token has expired, and after the hub was restored to an API server that rejects it.
package issuer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

const (
	// Name is the name of the issuer's Secret and ConfigMap in each environment, and of its cluster entry in a kubeconfig.
	Name = "lading-issuer"
	// Path is the URL path of a Request.
	Path = "/v1/credentials"
	// MaxMessageBytes limits a Request and a Response.
	MaxMessageBytes = 256 << 10
	// AccountPrefix precedes a cluster's name in the name of that cluster's service account.
	AccountPrefix = "lading-cluster-"

	urlKey            = "url"
	fingerprintLength = 16
)

// Request asks for a token.
type Request struct {
	Namespace string `json:"namespace"`
	Cluster   string `json:"cluster"`
	// Key is the token that lading cluster add issued, or a random string that the agent generated before it enrolled.
	Key string `json:"key"`
	// EnrollmentToken, if set, enrolls Cluster unless Key is registered already.
	EnrollmentToken string `json:"enrollmentToken,omitempty"`
}

// Response is a token, and the API server that accepts it.
type Response struct {
	Token           string   `json:"token"`
	LifetimeSeconds int64    `json:"lifetimeSeconds"`
	Hub             Endpoint `json:"hub"`
}

// RejectedError is the issuer's answer to a Request for which it issues no token.
type RejectedError struct {
	Message string `json:"message"`
}

func (e *RejectedError) Error() string { return e.Message }

// Endpoint is the URL and CA of a server.
type Endpoint struct {
	URL        string `json:"url,omitempty"`
	CA         string `json:"ca,omitempty"`
	ServerName string `json:"serverName,omitempty"`
}

// ReadEndpoint returns the endpoint in the issuer's ConfigMap.
func ReadEndpoint(configMap *corev1.ConfigMap) Endpoint {
	return Endpoint{URL: configMap.Data[urlKey], CA: configMap.Data[corev1.ServiceAccountRootCAKey]}
}

// ToConfigMapData is the inverse of ReadEndpoint.
func (e Endpoint) ToConfigMapData() map[string]string {
	return map[string]string{urlKey: e.URL, corev1.ServiceAccountRootCAKey: e.CA}
}

// NewConfig returns a configuration for e with token, which may be empty, and with the proxy and timeouts of base.
func (e Endpoint) NewConfig(base *rest.Config, token string) *rest.Config {
	config := rest.AnonymousClientConfig(base)
	config.WrapTransport = base.WrapTransport
	config.Host = e.URL
	config.TLSClientConfig = rest.TLSClientConfig{CAData: []byte(e.CA), ServerName: e.ServerName}
	config.BearerToken = token
	return config
}

// HashKey returns the SHA-256 hash of key, in hexadecimal.
func HashKey(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

// ComputeFingerprint returns the short form of HashKey that identifies key to an operator.
func ComputeFingerprint(key string) string { return HashKey(key)[:fingerprintLength] }

// FindSecretName returns the Secret to which a service account token is bound, or "". It does not verify token.
func FindSecretName(token string) string {
	var claims struct {
		jwt.RegisteredClaims
		Bound struct {
			Secret struct {
				Name string `json:"name"`
			} `json:"secret"`
		} `json:"kubernetes.io"`
		// LongLived is set in a token that the token controller wrote to its Secret.
		LongLived string `json:"kubernetes.io/serviceaccount/secret.name"`
	}
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return ""
	}
	if claims.LongLived != "" {
		return claims.LongLived
	}
	return claims.Bound.Secret.Name
}

// RequestToken sends request to the issuer at config. A refusal is a *RejectedError.
func RequestToken(ctx context.Context, config *rest.Config, request Request) (*Response, error) {
	address, err := url.Parse(config.Host)
	if err != nil || address.Scheme != "https" {
		return nil, fmt.Errorf("the issuer's URL is %q, expected an https URL", config.Host)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("create a client for %s: %w", config.Host, err)
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	httpRequest, err := http.NewRequestWithContext(ctx, http.MethodPost, address.JoinPath(Path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	httpRequest.Close = true
	// Unlike an http.Client, the transport follows no redirect, so the key is sent only to the issuer.
	httpResponse, err := transport.RoundTrip(httpRequest)
	if err != nil {
		return nil, fmt.Errorf("connect to the issuer at %s: %w", config.Host, err)
	}
	defer httpResponse.Body.Close()
	return decodeResponse(httpResponse)
}

func decodeResponse(httpResponse *http.Response) (*Response, error) {
	var message struct {
		Response
		Rejection *RejectedError `json:"error"`
	}
	if err := json.NewDecoder(io.LimitReader(httpResponse.Body, MaxMessageBytes)).Decode(&message); err != nil {
		return nil, fmt.Errorf("read the issuer's response (%s): %w", httpResponse.Status, err)
	}
	if message.Rejection != nil {
		return nil, message.Rejection
	}
	if message.Token == "" || message.LifetimeSeconds <= 0 {
		return nil, errors.New("the issuer's response has no token")
	}
	return &message.Response, nil
}
