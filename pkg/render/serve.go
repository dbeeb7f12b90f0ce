package render

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/render/worker"
	"lading.dev/lading/pkg/render/worker/spawn"
)

// Every program that renders imports this package, so each can be its own worker, including a test binary.
func init() { worker.ServeIfWorker(spawn.RenderWorkerName, handleJob) }

// handleJob is the worker.Handler.
func handleJob(request []byte, callParent func([]byte) []byte) []byte {
	var result jobResult
	if err := evaluateJob(context.Background(), request, parentClient(callParent), &result); err != nil {
		result = jobResult{Err: encodeError(err), HasReadEncryptedFile: result.HasReadEncryptedFile, UsesFacts: result.UsesFacts}
	}
	encoded, err := encodeGob(result)
	if err != nil {
		// An encodedError has only strings and numbers, so this cannot fail.
		encoded, _ = encodeGob(jobResult{Err: encodeError(err)})
	}
	return encoded
}

func evaluateJob(ctx context.Context, request []byte, parent parentClient, result *jobResult) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	p, settings, err := decodeJob(request, parent)
	if err != nil {
		return err
	}
	defer func() {
		result.HasReadEncryptedFile = p.decryptor.hasReadEncryptedFile()
		result.UsesFacts = p.usesFacts
	}()
	if err := p.evaluateValues(); err != nil {
		return err
	}
	if settings.Request == nil {
		if err := p.checkTemplateInjection(ctx, p.input.Facts); err != nil {
			return wrapError(ErrTemplate, err)
		}
		result.ExceedsOutputLimit = estimateSize(p.Values) > settings.MaxOutputBytes
		if !result.ExceedsOutputLimit {
			result.Values, err = json.Marshal(p.Values)
		}
		return err
	}
	output, err := p.evaluate(ctx, *settings.Request)
	if err != nil {
		return err
	}
	result.ExceedsOutputLimit = output.estimateSize() > settings.MaxOutputBytes
	if result.ExceedsOutputLimit {
		return nil
	}
	return result.setOutput(output, settings)
}

// decodeJob is the inverse of Plan.encodeJob. The plan has no values yet.
func decodeJob(request []byte, parent parentClient) (*Plan, *jobSettings, error) {
	var decoded job
	// gob does not read ahead in an io.ByteReader, so the contents of the files remain.
	remaining := bytes.NewBuffer(request)
	if err := gob.NewDecoder(remaining).Decode(&decoded); err != nil {
		return nil, nil, err
	}
	bundle := &format.Bundle{Config: decoded.Config, Files: make(map[string][]byte, len(decoded.Files))}
	for _, file := range decoded.Files {
		// An empty file is nil, since Helm rejects an empty values schema that is not.
		var data []byte
		if file.Size > 0 {
			data = slices.Clip(remaining.Next(file.Size))
		}
		bundle.Files[file.Name] = data
	}
	settings := &jobSettings{}
	if err := json.Unmarshal(decoded.Settings, settings); err != nil {
		return nil, nil, err
	}
	if settings.HasDecrypt {
		settings.Options.Decrypt = parent.decryptFile
	}
	if settings.HasRewriteImage {
		settings.Options.RewriteImage = parent.rewriteImage
	}
	if settings.HasLookup {
		settings.Request.Lookup = parent.lookUpObject
	}
	if settings.IsKubeVersionParsed {
		version, err := common.ParseKubeVersion(settings.Request.Capabilities.KubeVersion.Version)
		if err != nil {
			return nil, nil, err
		}
		version.Major = settings.Request.Capabilities.KubeVersion.Major
		version.Minor = settings.Request.Capabilities.KubeVersion.Minor
		settings.Request.Capabilities.KubeVersion = *version
	}
	bundleSpec, err := decodeSpec(bundle)
	if err != nil {
		return nil, nil, err
	}
	p, err := newPlan(bundle, bundleSpec, settings.Input, settings.Options)
	if err != nil {
		return nil, nil, err
	}
	p.parent = parent
	p.omitsObjects = !settings.IncludeObjects
	return p, settings, nil
}

// parentClient sends a call to the parent's callHandler. If a call fails, the parent kills the worker.
type parentClient func(call []byte) (reply []byte)

func (send parentClient) sendCall(c call) []byte {
	// A call has only strings, so encoding cannot fail.
	encoded, _ := json.Marshal(c)
	return send(encoded)
}

func (send parentClient) decryptFile(name string, _ []byte) ([]byte, error) {
	return send.sendCall(call{DecryptFile: name}), nil
}

func (send parentClient) rewriteImage(image string) string {
	return string(send.sendCall(call{RewriteImage: image}))
}

// getCRDSummary returns nil if the parent does not have the summary with hash.
func (send parentClient) getCRDSummary(hash string) *crdSummary {
	var summary *crdSummary
	// The parent encoded a *crdSummary, so decoding cannot fail.
	_ = json.Unmarshal(send.sendCall(call{CRDHash: hash}), &summary)
	return summary
}

func (send parentClient) lookUpObject(_ context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	reply := send.sendCall(call{Lookup: &lookupArguments{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}})
	var found map[string]any
	// Like client-go, this decodes integers as int64.
	err := kubejson.Unmarshal(reply, &found)
	return found, err
}
