// Package registry is the OCI registry client: credentials, TLS, retries, and pushing and pulling bundles.
package registry

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"lading.dev/lading/pkg/text"
)

// Options configure a Client. The zero value uses the Docker config, the system's CAs and the proxy variables.
type Options struct {
	// PlainHTTP allows registries without TLS. Loopback registries are always allowed to use plain HTTP.
	PlainHTTP bool
	// CAFile holds PEM certificates that are trusted in addition to the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate.
	CertFile, KeyFile string
	// InsecureSkipVerify accepts any server certificate.
	InsecureSkipVerify bool
	// Keychain provides the credentials. The default is NewDockerKeychain().
	Keychain Keychain
	// FindIdentity, if set, provides the credential to try after those of Keychain. It is sent only over TLS.
	FindIdentity IdentityLookup
	// Attempts is the maximum number of attempts per request. The default is 6.
	Attempts int
	// MaxWait is the longest Retry-After that a request waits for; a longer one fails the request. The default is 2 minutes.
	MaxWait time.Duration
	// StallTimeout cancels a request that transfers no bytes for this long. The default is 2 minutes.
	StallTimeout time.Duration
	// Progress receives the number of blob bytes that Push and Pull transfer.
	Progress Progress
	// Received, if set, counts the bytes of every response body.
	Received *atomic.Int64
	// Transport, if set, handles every request in place of the network.
	Transport http.RoundTripper
}

// Client connects to any number of registries. It is safe for concurrent use.
type Client struct {
	options        Options
	baseTransport  *http.Transport
	retryTransport http.RoundTripper
	// originTransport is retryTransport for URLs whose scheme the user did not choose.
	originTransport http.RoundTripper
	uploads         singleflight.Group
	repositories    sync.Map
}

const maxIdleConnectionsPerHost = 64

// NewClient reads the TLS files and returns a Client. It makes no request.
func NewClient(o Options) (*Client, error) {
	o.Attempts = cmp.Or(o.Attempts, 6)
	o.MaxWait = cmp.Or(o.MaxWait, 2*time.Minute)
	o.StallTimeout = cmp.Or(o.StallTimeout, 2*time.Minute)
	if o.Keychain == nil {
		o.Keychain = NewDockerKeychain()
	}
	if o.FindIdentity == nil {
		o.FindIdentity = func(string) auth.CredentialFunc { return nil }
	}
	if o.Progress == nil {
		o.Progress = NoProgress{}
	}
	tlsConfig, err := o.buildTLSConfig()
	if err != nil {
		return nil, err
	}
	c := &Client{options: o, baseTransport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 20 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: maxIdleConnectionsPerHost,
		IdleConnTimeout:     90 * time.Second,
		DisableCompression:  true,
	}}
	stallDetector := &stallTransport{next: cmp.Or[http.RoundTripper](o.Transport, c.baseTransport), timeout: o.StallTimeout, received: cmp.Or(o.Received, new(atomic.Int64))}
	c.retryTransport = newRetryTransport(stallDetector, o.Attempts, o.MaxWait)
	c.originTransport = &schemeTransport{next: c.retryTransport, allowPlain: c.allowsPlainHTTP}
	return c, nil
}

func (o Options) buildTLSConfig() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: o.InsecureSkipVerify, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read the registry's CA: %w", err)
		}
		config.RootCAs, err = x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("read the system's CAs: %w", err)
		}
		if !config.RootCAs.AppendCertsFromPEM(text.TrimBOM(pem)) {
			return nil, fmt.Errorf("%s contains no PEM certificate; give the CA's certificate, starting with -----BEGIN CERTIFICATE-----", o.CAFile)
		}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("read the client certificate %q and its key %q: %w", o.CertFile, o.KeyFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Repository returns the repository HOST/PATH. The result is cached by name, because it records
// the accepted credential and its tokens.
func (c *Client) Repository(name string) (*remote.Repository, error) {
	if cached, ok := c.repositories.Load(name); ok {
		return cached.(*remote.Repository), nil
	}
	repo, err := newRepository(name)
	if err != nil {
		return nil, err
	}
	repo.Client = &missingTagClient{next: c.newAuthenticator(c.originTransport, repo.Reference.Repository), repo: repo}
	repo.PlainHTTP = c.allowsPlainHTTP(repo.Reference.Registry)
	cached, _ := c.repositories.LoadOrStore(name, repo)
	return cached.(*remote.Repository), nil
}

// newRepository returns a repository whose Client the caller must set.
func newRepository(name string) (*remote.Repository, error) {
	name, err := ParseRepository(name)
	if err != nil {
		return nil, err
	}
	repo, err := remote.NewRepository(name)
	if err != nil {
		return nil, err
	}
	// Many registries refuse to delete a replaced referrers index.
	repo.SkipReferrersGC = true
	repo.ReferrerListMaxPages = 20
	// A registry without pagination returns all tags in one response.
	repo.MaxMetadataBytes = 32 << 20
	return repo, nil
}

// Progress returns the Client's progress receiver. It is never nil.
func (c *Client) Progress() Progress { return c.options.Progress }

// Close closes idle connections. The Client remains usable.
func (c *Client) Close() { c.baseTransport.CloseIdleConnections() }

func (c *Client) allowsPlainHTTP(hostport string) bool {
	if c.options.FindIdentity(hostport) != nil {
		return false
	}
	host, _, err := net.SplitHostPort(hostport)
	if err != nil {
		host = strings.Trim(hostport, "[]")
	}
	return c.options.PlainHTTP || IsLoopback(host)
}

// IsLoopback reports whether hostname, which has no port, is localhost or a loopback address.
func IsLoopback(hostname string) bool {
	return hostname == "localhost" || net.ParseIP(hostname).IsLoopback()
}
