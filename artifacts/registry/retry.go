package registry

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"

	"lading.dev/lading/pkg/parallel"
)

// maxRetryAfter caps a Retry-After header, so that one excessive value cannot block a registry indefinitely.
const maxRetryAfter = 15 * time.Minute

// retryBackoff is the delay between the attempts of a request, an upload or a download.
var retryBackoff = parallel.Backoff{Initial: 100 * time.Millisecond, Max: 6400 * time.Millisecond, Jitter: 0.5}

// retryTransport retries requests that fail with a transient error.
type retryTransport struct {
	next *retry.Transport
	// optional sends the requests that have a fallback, with fewer attempts.
	optional *retry.Transport
	// manifestWrites sends the requests that write a manifest.
	manifestWrites *writeQueue
}

// maxOptionalAttempts is the number of attempts for a Range or referrers request. Some registries fail every one.
const maxOptionalAttempts = 2

// newRetryTransport returns a transport that sends a request at most attempts times. A request fails if it would
// have to wait for a Retry-After that is longer than maxWait.
func newRetryTransport(next http.RoundTripper, attempts int, maxWait time.Duration) *retryTransport {
	base := &retryAfterTransport{next: next, maxWait: maxWait}
	retrying := limitAttempts(base, attempts)
	return &retryTransport{next: retrying, optional: limitAttempts(base, min(attempts, maxOptionalAttempts)), manifestWrites: newWriteQueue(retrying)}
}

func limitAttempts(base http.RoundTripper, attempts int) *retry.Transport {
	policy := &retry.GenericPolicy{
		Retryable: isRetryable,
		Backoff:   func(retryCount int, _ *http.Response) time.Duration { return retryBackoff.Delay(retryCount) },
		MaxWait:   math.MaxInt64, // retryBackoff has its own maximum.
		MaxRetry:  attempts - 1,
	}
	return &retry.Transport{Base: base, Policy: func() retry.Policy { return policy }}
}

// RoundTrip passes a copy of req to oras, which modifies the request and does not retry one with http.NoBody.
func (t *retryTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.WithContext(req.Context())
	if req.Body == http.NoBody {
		req.Body = nil
	}
	if req.Header.Get("Range") != "" || isReferrersURL(req.URL) {
		return t.optional.RoundTrip(req)
	}
	if isManifestWrite(req) {
		return t.manifestWrites.RoundTrip(req)
	}
	return t.next.RoundTrip(req)
}

// isRetryable excludes refused and timed-out connections, so that the caller can try a mirror immediately.
func isRetryable(resp *http.Response, err error) (bool, error) {
	if err == nil {
		return isRetryableStatus(resp.StatusCode), nil
	}
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF), nil
}

func isRetryableStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// retryAfterTransport applies a Retry-After header to every request to that host. oras applies it only to the
// request that received it, and does not parse the date form.
type retryAfterTransport struct {
	next    http.RoundTripper
	maxWait time.Duration
	// notBefore maps a host to the time.Time before which no request is sent.
	notBefore sync.Map
}

func (t *retryAfterTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.waitForHost(req); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	// oras replaces req.Body for the next attempt, while net/http may still read this attempt's request.
	resp, err := t.next.RoundTrip(req.WithContext(req.Context()))
	if err != nil {
		return nil, err
	}
	delay := parseRetryAfter(resp.Header.Get("Retry-After"))
	if delay > 0 && isRetryableStatus(resp.StatusCode) {
		t.notBefore.Store(req.URL.Host, time.Now().Add(min(delay, maxRetryAfter)))
	}
	return resp, nil
}

func (t *retryAfterTransport) waitForHost(req *http.Request) error {
	value, found := t.notBefore.Load(req.URL.Host)
	if !found {
		return nil
	}
	notBefore := value.(time.Time)
	delay := time.Until(notBefore)
	if delay > t.maxWait {
		return fmt.Errorf("%s asks for no requests until %s (Retry-After)", req.URL.Host, notBefore.UTC().Format(time.RFC3339))
	}
	if delay > 0 && !parallel.Sleep(req.Context(), delay) {
		return req.Context().Err()
	}
	return nil
}

// parseRetryAfter parses both forms of the header, seconds and a date. It returns 0 for any other value.
func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}
