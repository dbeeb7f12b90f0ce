package storage

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"

	"lading.dev/lading/pkg/redact"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/pkg/kube"
)

// The type and the data key of Helm's release Secrets.
const (
	releaseSecretType = "helm.sh/release.v1"
	releaseDataKey    = "release"
)

// Store reads and writes records as one identity.
type Store struct {
	client  *cluster.Client
	hmacKey []byte
}

// NewStore returns a Store that authenticates records with hmacKey, the result of LoadHMACKey.
func NewStore(client *cluster.Client, hmacKey []byte) *Store {
	return &Store{client: client, hmacKey: hmacKey}
}

// LoadHistory returns all revisions of the Helm release owner.
//
// If isExpected is not nil, it lists from the API server's cache first, and uses that result if isExpected accepts it.
// A consistent list makes some servers decode every Secret in the namespace.
func (s *Store) LoadHistory(ctx context.Context, owner cluster.Owner, isExpected func(History) bool) (History, error) {
	if isExpected != nil {
		cached, err := s.listRecords(ctx, owner, "0")
		if err != nil || isExpected(cached) {
			return cached, err
		}
	}
	return s.listRecords(ctx, owner, "")
}

func (s *Store) listRecords(ctx context.Context, owner cluster.Owner, resourceVersion string) (History, error) {
	selector := labels.Set{"owner": "helm", "name": owner.Name}.String()
	list, err := s.client.Core.Secrets(owner.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: resourceVersion})
	if err != nil {
		return nil, redact.Errorf("read the records of Helm release %s: %w", owner, err)
	}
	var history History
	for _, secret := range list.Items {
		version, _ := strconv.Atoi(secret.Labels["version"])
		record, err := decodeRecord(secret.Data[releaseDataKey], s.hmacKey)
		if err != nil || record.Owner() != owner || record.Version != version {
			record = newUnreadableRecord(owner, version)
		}
		if secret.Name == record.secretName() {
			record.Labels = secret.Labels
			record.uid = secret.UID
			history = append(history, record)
		}
	}
	slices.SortFunc(history, compareRevisions)
	return history, nil
}

// newUnreadableRecord returns a placeholder that reserves version, and is eventually pruned like any failed revision.
func newUnreadableRecord(owner cluster.Owner, version int) *Record {
	return &Record{Release: &release.Release{
		Name:      owner.Name,
		Namespace: owner.Namespace,
		Version:   version,
		Info:      &release.Info{Status: common.StatusFailed},
		Chart:     &chart.Chart{Metadata: &chart.Metadata{}},
	}}
}

// Create stores helmRelease as a new authenticated revision. It fails if another client has used the revision number.
func (s *Store) Create(ctx context.Context, helmRelease *release.Release, metadata Metadata) (*Record, error) {
	metadata.ContentHash = hashContent(helmRelease)
	metadata.PartCount = 0
	record := &Record{Release: helmRelease, Metadata: metadata, Authenticated: true}
	compressed, err := compressRecord(record, s.hmacKey)
	if err != nil {
		return nil, err
	}
	var parts [][]byte
	// Update adds the UIDs.
	if len(compressed)+len(metadata.Objects)*maxUIDBytes > maxUnsplitBytes {
		parts = slices.Collect(slices.Chunk(compressed, maxPartBytes))
		record.isStub = true
		record.Metadata.PartCount = len(parts)
		if record.Release, err = newStub(helmRelease); err != nil {
			return nil, err
		}
		if compressed, err = compressRecord(record, s.hmacKey); err != nil {
			return nil, err
		}
	}
	secret, err := s.client.Core.Secrets(record.Namespace).Create(ctx, newSecret(record, compressed), metav1.CreateOptions{})
	if err == nil {
		record.uid = secret.UID
		err = s.writeParts(ctx, record, parts)
	}
	if err != nil {
		return nil, redact.Errorf("record revision %d of Helm release %s: %w", record.Version, record.Owner(), err)
	}
	return record, nil
}

// Update stores the status and metadata of record. An unauthenticated record stays so, and keeps its chart's files.
func (s *Store) Update(ctx context.Context, record *Record) error {
	compressed, err := compressRecord(record, s.hmacKey)
	if err == nil {
		secret := newSecret(record, compressed)
		secret.UID = record.uid
		secret.ManagedFields = kube.EmptyManagedFields()
		_, err = s.client.Core.Secrets(record.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return redact.Errorf("update revision %d of Helm release %s: %w", record.Version, record.Owner(), err)
	}
	return nil
}

// Delete deletes record and its parts. It succeeds if they do not exist.
func (s *Store) Delete(ctx context.Context, record *Record) error {
	err := s.deleteParts(ctx, record)
	if err == nil {
		err = s.client.Core.Secrets(record.Namespace).Delete(ctx, record.secretName(), *metav1.NewPreconditionDeleteOptions(string(record.uid)))
	}
	if client.IgnoreNotFound(err) != nil {
		return redact.Errorf("delete revision %d of Helm release %s: %w", record.Version, record.Owner(), err)
	}
	return nil
}

func (r *Record) secretName() string {
	return fmt.Sprintf("%s.%s.v%d", storage.HelmStorageType, r.Name, r.Version)
}

func newSecret(record *Record, compressed []byte) *corev1.Secret {
	secretLabels := labels.Set{
		"owner":   "helm",
		"name":    record.Name,
		"version": strconv.Itoa(record.Version),
		"status":  record.Info.Status.String(),
	}
	if record.Authenticated {
		secretLabels = labels.Merge(secretLabels, kube.NewRecordLabels(record.Metadata.Agent, record.Metadata.Bundle))
	}
	return &corev1.Secret{
		Name: record.secretName(), Labels: labels.Merge(record.Labels, secretLabels),
		Type: releaseSecretType,
		Data: map[string][]byte{releaseDataKey: base64.StdEncoding.AppendEncode(nil, compressed)},
	}
}
