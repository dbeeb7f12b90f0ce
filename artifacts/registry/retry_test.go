package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"lading.dev/lading/pkg/parallel"
)

func TestRetryTransport_RetriesOnlyTransientFailures(t *testing.T) {
	const maxAttempts = 3
	for name, test := range map[string]struct {
		status           int
		err              error
		body             io.Reader
		expectedAttempts int
	}{
		"408":                {status: http.StatusRequestTimeout, expectedAttempts: maxAttempts},
		"429":                {status: http.StatusTooManyRequests, expectedAttempts: maxAttempts},
		"500":                {status: http.StatusInternalServerError, expectedAttempts: maxAttempts},
		"404":                {status: http.StatusNotFound, expectedAttempts: 1},
		"501":                {status: http.StatusNotImplemented, expectedAttempts: 1},
		"connection reset":   {err: syscall.ECONNRESET, expectedAttempts: maxAttempts},
		"broken pipe":        {err: syscall.EPIPE, expectedAttempts: maxAttempts},
		"EOF":                {err: io.EOF, expectedAttempts: maxAttempts},
		"unexpected EOF":     {err: io.ErrUnexpectedEOF, expectedAttempts: maxAttempts},
		"connection refused": {err: syscall.ECONNREFUSED, expectedAttempts: 1},
		"timeout":            {err: os.ErrDeadlineExceeded, expectedAttempts: 1},
		"stall":              {err: errStalled, expectedAttempts: 1},
		"replayable body":    {status: http.StatusBadGateway, body: strings.NewReader("body"), expectedAttempts: maxAttempts},
		"http.NoBody":        {status: http.StatusBadGateway, body: http.NoBody, expectedAttempts: maxAttempts},
		"streamed body":      {status: http.StatusBadGateway, body: io.MultiReader(strings.NewReader("body")), expectedAttempts: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var attempts int
			transport := newRetryTransport(transportFunc(func(r *http.Request) (*http.Response, error) {
				attempts++
				if r.Body != nil && string(must(io.ReadAll(r.Body))) != "body" {
					t.Errorf("%s: attempt %d has an incomplete body", name, attempts)
				}
				if test.err != nil {
					return nil, test.err
				}
				recorder := httptest.NewRecorder()
				recorder.WriteHeader(test.status)
				return recorder.Result(), nil
			}), maxAttempts, time.Minute)
			resp, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodPut, "http://127.0.0.1/v2/", test.body)))
			if err == nil {
				resp.Body.Close()
			}
			if attempts != test.expectedAttempts || (err == nil) != (test.err == nil) {
				t.Errorf("%s: %d attempts, expected %d; error = %v", name, attempts, test.expectedAttempts, err)
			}
		})
	}
}

func TestRetryTransport_FinishesConcurrentManifestWritesUnderARateLimit(t *testing.T) {
	const writesPerSecond, writerCount, writeCount = 10, 48, 1500
	synctest.Test(t, func(t *testing.T) {
		limiter := rate.NewLimiter(writesPerSecond, writesPerSecond)
		transport := newRetryTransport(transportFunc(func(*http.Request) (*http.Response, error) {
			time.Sleep(20 * time.Millisecond)
			recorder := httptest.NewRecorder()
			if !limiter.Allow() {
				recorder.WriteHeader(http.StatusTooManyRequests)
			}
			return recorder.Result(), nil
		}), 6, time.Minute)
		startedAt := time.Now()
		err := parallel.ForEach(t.Context(), writerCount, make([]struct{}, writeCount), func(ctx context.Context, _ struct{}) error {
			resp, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodPut, "http://127.0.0.1/v2/shop/manifests/tag", strings.NewReader("{}"))))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				return errors.New(resp.Status)
			}
			return nil
		})
		// The clock is synctest's, so this bounds the pauses, and not the speed of the machine.
		if elapsed, limit := time.Since(startedAt), 2*writeCount/writesPerSecond*time.Second; err != nil || elapsed > limit {
			t.Errorf("the writes ended with %v after %s, expected success within %s", err, elapsed, limit)
		}
	})
}
