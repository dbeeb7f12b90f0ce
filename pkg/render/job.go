package render

import (
	"bytes"
	"encoding/gob"
	"encoding/json"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/manifest"
	"lading.dev/lading/pkg/render/worker"
)

// job is the request to a worker, which builds its own Plan from it.
// Messages are encoded with gob, which copies bytes as they are. Fields in which nil differs from empty are JSON.
type job struct {
	Config format.Config
	// Files describes the bundle's files, whose contents follow the encoded job in this order.
	Files []jobFile
	// Settings is a jobSettings.
	Settings json.RawMessage
}

type jobFile struct {
	Name string
	Size int
}

type jobSettings struct {
	Input planInput
	// Options has no functions. The worker calls the parent for those that the Has fields say are set.
	Options                                Options
	HasDecrypt, HasRewriteImage, HasLookup bool
	// Request is nil if the job only resolves the values.
	Request *Request
	// IsKubeVersionParsed is set if the KubeVersion of Request has a normalized form, which JSON omits.
	IsKubeVersionParsed bool
	IncludeObjects      bool
	MaxOutputBytes      int
}

// call is a worker's request to the parent. One field is set.
type call struct {
	DecryptFile, RewriteImage, CRDHash string
	Lookup                             *lookupArguments
}

type lookupArguments struct{ APIVersion, Kind, Namespace, Name string }

// jobResult is a worker's response.
type jobResult struct {
	Err                             *encodedError
	ExceedsOutputLimit              bool
	HasReadEncryptedFile, UsesFacts bool
	// Values is Plan.Values, for a job without a Request.
	Values json.RawMessage

	// The other fields are those of Output. Record is a recordFields.
	Manifest, Notes string
	Converted       ConvertedDocuments
	Record          json.RawMessage
	CRDFiles        []chart.CRD
	CRDs            crdSummary
	Objects         []*manifest.Object
	Skipped         []*encodedError
	Charts          []ChartVersion
	IsTemplated     bool
}

type recordFields struct {
	Chart *chart.Chart
	Hooks []*release.Hook
}

func (p *Plan) encodeJob(request *Request, includeObjects bool) (worker.Job, error) {
	settings := jobSettings{
		Input:           p.input,
		Options:         p.renderOptions,
		HasDecrypt:      p.renderOptions.Decrypt != nil,
		HasRewriteImage: p.renderOptions.RewriteImage != nil,
		HasLookup:       request != nil && request.Lookup != nil,
		Request:         request,
		IncludeObjects:  includeObjects,
		MaxOutputBytes:  Workers.Limits().OutputMiB() << 20,
	}
	if request != nil && request.Capabilities != nil {
		settings.IsKubeVersionParsed = isNormalized(request.Capabilities.KubeVersion)
	}
	encoded, err := json.Marshal(settings)
	if err != nil {
		return worker.Job{}, err
	}
	header := job{Config: p.bundle.Config, Settings: encoded}
	var contents [][]byte
	for name, data := range p.bundle.Files {
		header.Files = append(header.Files, jobFile{Name: name, Size: len(data)})
		contents = append(contents, data)
	}
	encoded, err = encodeGob(header)
	return worker.Job{Request: encoded, Attachments: contents}, err
}

func isNormalized(version common.KubeVersion) bool { return version.String() != version.Version }

// setOutput stores output in r.
func (r *jobResult) setOutput(output *Output, settings *jobSettings) (err error) {
	r.Manifest = output.Manifest
	r.Notes = output.Notes
	r.CRDFiles = output.CRDFiles
	r.CRDs = output.crds
	r.Charts = output.Charts
	r.IsTemplated = output.IsTemplated
	switch {
	case settings.IncludeObjects:
		r.Objects = output.Objects
	case output.getTextBytes()+output.Converted.getJSONBytes() <= settings.MaxOutputBytes/2:
		// A larger result omits the JSON, which must not make it exceed the output limit.
		r.Converted = output.Converted
	}
	for _, skipped := range output.Skipped {
		r.Skipped = append(r.Skipped, encodeError(skipped))
	}
	r.Record, err = json.Marshal(recordFields{Chart: output.Chart, Hooks: output.Hooks})
	return err
}

// decodeOutput is the inverse of setOutput.
func (r *jobResult) decodeOutput() (*Output, error) {
	var record recordFields
	if err := json.Unmarshal(r.Record, &record); err != nil {
		return nil, err
	}
	output := &Output{
		Manifest: r.Manifest, Converted: r.Converted, Hooks: record.Hooks, Notes: r.Notes, Chart: record.Chart,
		CRDFiles: r.CRDFiles, Objects: r.Objects, Charts: r.Charts, IsTemplated: r.IsTemplated,
	}
	for _, skipped := range r.Skipped {
		output.Skipped = append(output.Skipped, skipped.decode())
	}
	return output, nil
}

func encodeGob(value any) ([]byte, error) {
	var buffer bytes.Buffer
	err := gob.NewEncoder(&buffer).Encode(value)
	return buffer.Bytes(), err
}

func decodeGob(data []byte, value any) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(value)
}
