package render

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"time"

	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/render/worker"
	"lading.dev/lading/pkg/render/worker/spawn"
)

// The number of small workers is the number of cores, within these bounds.
const (
	minWorkerCount = 2
	maxWorkerCount = 3
)

// Workers runs all evaluation of bundle content. There is one pool, because its limits protect the whole process.
var Workers = worker.NewPool(spawn.RenderWorkerName, min(max(runtime.GOMAXPROCS(0), minWorkerCount), maxWorkerCount))

// runJob evaluates p in a worker. If request is nil, the worker only resolves the values.
// The result is not nil if the error is nil.
func (p *Plan) runJob(ctx context.Context, request *Request, includeObjects bool) (*jobResult, error) {
	workerJob, err := p.encodeJob(request, includeObjects)
	if err != nil {
		return nil, wrapError(ErrRender, err)
	}
	handler := &callHandler{plan: p}
	if request != nil {
		handler.lookup = request.Lookup
	}
	workerJob.HandleCall = handler.handleCall
	payload, err := Workers.Run(ctx, workerJob)
	var result jobResult
	if err == nil {
		err = decodeGob(payload, &result)
	}
	if err == nil && result.ExceedsOutputLimit {
		err = &worker.LimitError{Resource: worker.Output, Limits: Workers.Limits()}
	}
	switch {
	case errors.Is(err, ErrLimitExceeded) && handler.lookupTimeout != nil:
		return nil, wrapError(ErrRender, handler.lookupTimeout)
	case errors.Is(err, ErrLimitExceeded):
		return nil, wrapError(ErrRender, redact.Errorf("bundle %q %w", p.Name, err))
	case err != nil:
		return nil, wrapError(ErrRender, err)
	}
	if request == nil {
		p.usesFacts = result.UsesFacts
	}
	if result.HasReadEncryptedFile {
		p.hasReadEncryptedFile.Store(true)
	}
	if result.Err != nil {
		err := result.Err.decode()
		if errors.Is(err, ErrTemplate) {
			return nil, wrapError(ErrTemplate, err)
		}
		return nil, wrapError(ErrRender, err)
	}
	return &result, nil
}

// callHandler answers the calls of one job, which need keys, credentials or configuration that a worker does not have.
type callHandler struct {
	plan   *Plan
	lookup LookupFunc
	// lookupTimeout is set if one lookup took most of the job's time. Then the API server is at fault, not the bundle.
	lookupTimeout error
}

func (h *callHandler) handleCall(ctx context.Context, payload []byte) ([]byte, error) {
	var c call
	if err := json.Unmarshal(payload, &c); err != nil {
		return nil, err
	}
	switch {
	case c.Lookup != nil:
		return h.runLookup(ctx, *c.Lookup)
	case c.CRDHash != "":
		return json.Marshal(getCachedSummary(c.CRDHash))
	case c.DecryptFile != "":
		h.plan.isConfidential.Store(true)
		return h.plan.decryptor.readFile(c.DecryptFile)
	}
	return []byte(h.plan.renderOptions.RewriteImage(c.RewriteImage)), nil
}

func (h *callHandler) runLookup(ctx context.Context, arguments lookupArguments) ([]byte, error) {
	startedAt := time.Now()
	found, err := h.lookup(ctx, arguments.APIVersion, arguments.Kind, arguments.Namespace, arguments.Name)
	if err != nil {
		if ctx.Err() != nil && time.Since(startedAt) > Workers.Limits().Timeout/2 {
			h.lookupTimeout = redact.Errorf("%w: %w", ErrLookup, context.DeadlineExceeded)
		}
		return nil, redact.Errorf("%w of %s %q: %w", ErrLookup, redact.Text(arguments.Kind), redact.Text(arguments.Name), err)
	}
	if arguments.Kind == "Secret" && len(found) > 0 {
		h.plan.isConfidential.Store(true)
	}
	return json.Marshal(found)
}
