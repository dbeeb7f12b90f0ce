package helm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"slices"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/controllers/agent/internal/apply"
	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/redact"
)

// crdOwnerAnnotation names the release that updates a CRD from a crds directory.
// Helm's ownership annotations are not used, since many releases of one chart share such a CRD.
const crdOwnerAnnotation = "lading.dev/defined-by"

// chartCRD is an object of a chart's crds directory.
type chartCRD struct {
	*Object
	// live has the metadata of the existing object, or is nil.
	live *unstructured.Unstructured
	// otherOwner is the release that keeps this one from applying the object, or the zero value.
	otherOwner cluster.Owner
}

func newCRDRef(name string) cluster.ObjectRef {
	return cluster.ObjectRef{Group: cluster.KindCRD.Group, Kind: cluster.KindCRD.Kind, Name: name}
}

// parseCRDs parses the files of the chart's crds directories, unless the deployed revision has the same files.
func (op *operation) parseCRDs(files []chart.CRD) error {
	if len(files) == 0 {
		return nil
	}
	hash := sha256.New()
	for _, file := range files {
		hash.Write(file.File.Data)
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	if latest := op.History.Latest(); latest.IsCurrent() && !op.ForceApply && latest.Metadata.CRDs.Hash == sum &&
		op.discovery.HasKinds(parseKinds(latest.Metadata.CRDs)...) {
		op.Metadata.CRDs = latest.Metadata.CRDs
		return nil
	}

	definitions := &op.Metadata.CRDs
	definitions.Hash = sum
	parsed, err := parallel.MapCPU(files, parseCRDFile)
	for _, object := range slices.Concat(parsed...) {
		op.crds = append(op.crds, &chartCRD{Object: &Object{Declared: object}})
		if object.GroupVersionKind().GroupKind() == cluster.KindCRD {
			definitions.Names = append(definitions.Names, object.GetName())
		}
		for _, kind := range cluster.ListCRDKinds(object.Unstructured) {
			definitions.Kinds = append(definitions.Kinds, kind.Kind+"."+kind.Version+"."+kind.Group)
		}
	}
	return err
}

func parseCRDFile(file chart.CRD) (objects []Declared, err error) {
	err = RecoverPanic(func() (err error) {
		objects, err = newParser().parse(string(file.File.Data))
		return err
	})
	if err != nil {
		return nil, redact.Errorf("%s: %w", file.Filename, err)
	}
	return objects, nil
}

func parseKinds(definitions storage.CRDSet) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for _, text := range definitions.Kinds {
		if kind, _ := schema.ParseKindArg(text); kind != nil {
			kinds = append(kinds, *kind)
		}
	}
	return kinds
}

// observeCRDs sets the live and otherOwner of each of op.crds.
func (op *operation) observeCRDs(ctx context.Context) error {
	policy := op.getAdoptionPolicy()
	return runInParallel(op.crds, func(crd *chartCRD) error {
		if crd.notServedErr != nil {
			return &unservedKindError{object: crd.Object}
		}
		live, err := op.Client.GetMetadata(ctx, crd.Resource)
		if client.IgnoreNotFound(err) != nil {
			return redact.Errorf("read %s: %w", crd.Resource, err)
		}
		crd.live = live
		crd.otherOwner = cluster.Owner{}
		if live == nil || live.GetDeletionTimestamp() != nil || policy.takeOwnership {
			return nil
		}
		if owner := getPresentOwner(live, false); !policy.isOwnRelease(owner) {
			crd.otherOwner = owner
		}
		return nil
	})
}

// applyCRDs creates and upgrades the CRDs of the crds directories. It does not change a CRD that another release owns,
// since applying an older version would drop stored fields.
func (op *operation) applyCRDs(ctx context.Context) error {
	var needed []schema.GroupVersionKind
	for _, crd := range op.crds {
		kinds := cluster.ListCRDKinds(crd.Unstructured)
		if crd.otherOwner != (cluster.Owner{}) {
			slog.Info("Skipping a CRD that another release owns", "release", op.Metadata.Bundle, "crd", crd.Resource.Name, "owner", crd.otherOwner.String())
			// The next revision checks again, since the other release may be uninstalled by then.
			op.Metadata.CRDs.Hash = ""
			// The other release may have just created the CRD, and with other versions.
			for i := range kinds {
				kinds[i].Version = ""
			}
		}
		needed = append(needed, kinds...)
	}
	if err := runInParallel(op.crds, func(crd *chartCRD) error { return op.applyCRD(ctx, crd) }); err != nil {
		return err
	}
	for _, crd := range op.crds {
		if crd.entry.IsNew {
			op.createdCRDs = append(op.createdCRDs, crd.Resource.Name)
		}
	}
	// CRDs are large, and the deploy may wait for a long time.
	op.crds = nil
	return op.waitForDefinedKinds(ctx, needed)
}

func (op *operation) applyCRD(ctx context.Context, crd *chartCRD) error {
	if crd.otherOwner != (cluster.Owner{}) {
		return nil
	}
	if crd.live != nil && crd.live.GetDeletionTimestamp() != nil {
		if err := op.waitForDeletion(ctx, crd.Resource, crd.live, op.getTimeout()); err != nil {
			return err
		}
	}
	cluster.SetMetadata(crd.Unstructured, "annotations", crdOwnerAnnotation, op.formatOwner())
	// The metadata-only response avoids encoding and decoding a large schema. Any refusal takes the general path.
	if _, err := op.Client.Apply(ctx, crd.Resource, crd.Unstructured, cluster.ApplyMetadataOnly); err != nil {
		if _, err := apply.Update(ctx, op.Client, apply.Request{Ref: crd.Resource, Desired: crd.Unstructured}); err != nil {
			return err
		}
	}
	crd.entry.IsNew = crd.live == nil
	return nil
}

// addCRDOwner returns failure, an error about resource. If another release owns the CRD of its kind, the message names that release.
func (op *operation) addCRDOwner(ctx context.Context, resource cluster.ResourceRef, failure error) error {
	if !isCustomKind(resource.GroupKind()) {
		return failure
	}
	definition, err := resolveAnyVersion(op.discovery, newCRDRef(resource.Resource+"."+resource.Group))
	if err != nil {
		return failure
	}
	live, err := op.Client.GetMetadata(ctx, definition)
	if err != nil {
		return failure
	}
	owner := cmp.Or(getPresentOwner(live, false), getAnnotatedOwner(live, hookOwnerAnnotation))
	if owner == (cluster.Owner{}) || owner == op.Owner {
		return failure
	}
	return redact.Errorf("%w; the CRD %s belongs to Helm release %s: if it is too old, upgrade that release, or ship it here with helm.takeOwnership",
		failure, definition.Name, owner)
}
