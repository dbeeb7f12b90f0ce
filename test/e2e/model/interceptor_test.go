package model_test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"lading.dev/lading/test/testenv"
)

// interceptor is the middleware between one agent process and the API server.
type interceptor struct {
	// gate is read-locked during each request, so its write lock suspends the agent.
	gate *sync.RWMutex
	// checkDeletion is called before each DELETE, with the live object and whether the request requires its UID.
	// recordDeletion is called with the violation, or nil, if the API server accepts the request.
	checkDeletion  func(target object, hasUIDPrecondition bool) error
	recordDeletion func(target object, violation error)
	process        *testenv.Process

	// writesUntilKill is decremented by each write, and the write that brings it to 0 kills the process.
	writesUntilKill atomic.Int64
	killAfterWrite  atomic.Bool
	isKilled        atomic.Bool
	// hasStatusChanged is set after each write to the status of a Release.
	hasStatusChanged atomic.Bool
}

// killAgent sends SIGKILL. Requests of the process that have not been forwarded yet are dropped.
func (i *interceptor) killAgent() {
	i.isKilled.Store(true)
	i.process.Kill()
}

func (i *interceptor) wrapHandler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") || strings.Contains(r.URL.Path, "/leases") {
			next.ServeHTTP(w, r)
			return
		}
		i.gate.RLock()
		defer i.gate.RUnlock()
		switch {
		case i.isKilled.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Method == http.MethodGet:
			next.ServeHTTP(w, r)
		default:
			i.forwardWrite(next, w, r)
		}
	})
}

func (i *interceptor) forwardWrite(next http.Handler, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	// The write must finish before the gate is unlocked, even if the agent is killed meanwhile.
	r = r.WithContext(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	isDryRun := r.URL.Query().Has("dryRun") || r.Method == http.MethodDelete && bytes.Contains(body, []byte(`"dryRun"`))
	isLastWrite := !isDryRun && !strings.HasSuffix(r.URL.Path, "/events") && i.writesUntilKill.Add(-1) == 0
	if isLastWrite && !i.killAfterWrite.Load() {
		i.killAgent()
		return
	}
	response := httptest.NewRecorder()
	if r.Method == http.MethodDelete && !isDryRun {
		i.forwardDeletion(next, response, r, body)
	} else {
		next.ServeHTTP(response, r)
	}
	if strings.HasSuffix(r.URL.Path, "/status") {
		i.hasStatusChanged.Store(true)
	}
	if isLastWrite {
		i.killAgent()
		return
	}
	maps.Copy(w.Header(), response.Header())
	w.WriteHeader(response.Code)
	_, _ = response.Body.WriteTo(w)
}

func (i *interceptor) forwardDeletion(next http.Handler, response *httptest.ResponseRecorder, r *http.Request, body []byte) {
	target, exists := getTarget(next, r)
	// Release records and hooks are deleted by Helm's own policies.
	isUntracked := target.isAgentRecord() || target.kind == "Job"
	if !exists || isUntracked || target.isTerminating {
		next.ServeHTTP(response, r)
		return
	}
	violation := i.checkDeletion(target, bytes.Contains(body, []byte(target.uid)))
	next.ServeHTTP(response, r)
	if response.Code < http.StatusMultipleChoices {
		i.recordDeletion(target, violation)
	}
}

// getTarget returns the live object at the path of r.
func getTarget(next http.Handler, r *http.Request) (target object, exists bool) {
	response := httptest.NewRecorder()
	next.ServeHTTP(response, httptest.NewRequestWithContext(r.Context(), http.MethodGet, r.URL.Path, nil))
	content := &unstructured.Unstructured{}
	if response.Code != http.StatusOK || content.UnmarshalJSON(response.Body.Bytes()) != nil {
		return object{}, false
	}
	return newObject(content), true
}
