package channel

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

// maxMessageBytes limits each message, so that the status takes less than 150 KB.
const maxMessageBytes = 1024

// statusWriter publishes the result of each poll in a ConfigMap and as metrics.
type statusWriter struct {
	configMaps typedcorev1.ConfigMapInterface
	status     v1alpha1.ChannelStatus
	// malformedCount is that of the last index.
	malformedCount int
	lastRead       prometheus.Gauge
	refusedEntries prometheus.Gauge
}

func newStatusWriter(configMaps typedcorev1.ConfigMapInterface, options Options) *statusWriter {
	factory := promauto.With(options.Registerer)
	return &statusWriter{
		configMaps: configMaps,
		status:     v1alpha1.ChannelStatus{Reference: options.Repository + ":" + options.Name, Cluster: options.Cluster, AgentVersion: options.Version},
		lastRead: factory.NewGauge(prometheus.GaugeOpts{
			Name: "lading_channel_last_read_timestamp_seconds", Help: "When the agent last read its channel, or 0.",
		}),
		refusedEntries: factory.NewGauge(prometheus.GaugeOpts{
			Name: "lading_channel_refused_entries", Help: "The number of names whose entry in the channel the agent has not applied.",
		}),
	}
}

func (w *statusWriter) recordPoll(polled *source.PolledChannel, now time.Time) {
	w.status.Digest = polled.Digest.String()
	w.status.ReadAt = now.UTC().Truncate(time.Second)
	w.malformedCount = polled.MalformedCount
	w.lastRead.Set(float64(now.Unix()))
}

// write stores the refusals of results, and pollErr, which may be nil. It logs only the first error of an outage.
func (w *statusWriter) write(ctx context.Context, results map[string]*result, pollErr error) error {
	if pollErr == nil && w.malformedCount > 0 {
		pollErr = fmt.Errorf("ignored the index's malformed entries (%d); the next publish drops them", w.malformedCount)
	}
	if pollErr != nil && w.status.Error == "" {
		slog.Warn("Failed to follow the channel; what runs is unaffected", "error", pollErr)
	}
	w.status.Error = ""
	if pollErr != nil {
		w.status.Error = text.Truncate(pollErr.Error(), maxMessageBytes)
	}
	refusals := listRefusals(results)
	w.status.RefusalCount = len(refusals)
	w.status.Refusals = refusals[:min(len(refusals), v1alpha1.MaxChannelRefusals)]
	w.refusedEntries.Set(float64(len(refusals)))
	encoded, err := json.MarshalIndent(w.status, "", "  ")
	if err != nil {
		return err
	}
	configMap := &corev1.ConfigMap{Name: v1alpha1.ChannelConfigMapName, Data: map[string]string{v1alpha1.ChannelStatusKey: string(encoded)}}
	// The agent's Lease allows only one writer, so the update needs no precondition.
	_, err = w.configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = w.configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	}
	return err
}

// ClearStatus empties the status of a channel that the agent in namespace no longer follows, if there is one.
func ClearStatus(ctx context.Context, config *rest.Config, namespace string) error {
	coreClient, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return err
	}
	_, err = coreClient.ConfigMaps(namespace).Update(ctx, &corev1.ConfigMap{Name: v1alpha1.ChannelConfigMapName}, metav1.UpdateOptions{})
	// An account that may not update the ConfigMap has never written it.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// listRefusals returns the refusals of results, sorted by name.
func listRefusals(results map[string]*result) []v1alpha1.ChannelRefusal {
	var refusals []v1alpha1.ChannelRefusal
	for _, name := range slices.Sorted(maps.Keys(results)) {
		if r := results[name]; r.refusal != nil {
			refusals = append(refusals, v1alpha1.ChannelRefusal{
				Name: name, Intent: r.refusedIntent, Reason: r.refusal.Reason, Message: text.Truncate(r.refusal.Message, maxMessageBytes),
			})
		}
	}
	return refusals
}
