package testenv

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
)

// The sizes are those of a hosted registry: a chain of about 3.5 KB, and a token of 2,600 characters.
const (
	chainCertificateCount = 4
	tokenRepeatCount      = 100
)

// TokenRegistry serves a registry as a hosted one does: over TLS and HTTP/2, with bearer tokens from a second server.
// It counts the TCP payload of both servers, in both directions.
type TokenRegistry struct {
	// Host is the registry's address. CAFile verifies both servers.
	Host, CAFile string
	// ByteCount is the payload so far. ConnectionCount is the number of open connections.
	ByteCount, ConnectionCount atomic.Int64

	token   atomic.Value
	servers []*httptest.Server
}

// StartTokenRegistry starts a TokenRegistry in front of registry, which stops with t.
func StartTokenRegistry(t T, registry http.Handler) *TokenRegistry {
	t.Helper()
	r := &TokenRegistry{CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	r.ExpireToken()
	issuer := r.startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"token": r.token.Load(), "access_token": r.token.Load(), "expires_in": 300})
	})
	front := r.startServer(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != fmt.Sprint("Bearer ", r.token.Load()) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="registry"`, issuer.URL))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, request)
	})
	r.Host = front.Listener.Addr().String()
	ReplaceFile(t, r.CAFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
	return r
}

// ExpireToken makes the registry refuse every token that was issued so far.
func (r *TokenRegistry) ExpireToken() { r.token.Store(strings.Repeat(rand.Text(), tokenRepeatCount)) }

// CloseConnections closes the open connections of both servers.
func (r *TokenRegistry) CloseConnections() {
	for _, server := range r.servers {
		server.CloseClientConnections()
	}
}

func (r *TokenRegistry) startServer(t T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Listener = meteredListener{Listener: server.Listener, byteCount: &r.ByteCount}
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			r.ConnectionCount.Add(1)
		}
		if state == http.StateClosed {
			r.ConnectionCount.Add(-1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	chain := &server.TLS.Certificates[0].Certificate
	*chain = slices.Repeat(*chain, chainCertificateCount)
	r.servers = append(r.servers, server)
	return server
}

// meteredListener adds the bytes that its connections read and write to byteCount.
type meteredListener struct {
	net.Listener
	byteCount *atomic.Int64
}

func (l meteredListener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	return meteredConnection{Conn: connection, byteCount: l.byteCount}, err
}

type meteredConnection struct {
	net.Conn
	byteCount *atomic.Int64
}

func (c meteredConnection) countBytes(size int, err error) (int, error) {
	c.byteCount.Add(int64(size))
	return size, err
}

func (c meteredConnection) Read(data []byte) (int, error)  { return c.countBytes(c.Conn.Read(data)) }
func (c meteredConnection) Write(data []byte) (int, error) { return c.countBytes(c.Conn.Write(data)) }
