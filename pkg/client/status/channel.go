package status

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
)

// ReadChannelStatus returns the status of the channel that the agent in namespace follows, or nil if it follows none.
func ReadChannelStatus(ctx context.Context, c client.Reader, namespace string) (*v1alpha1.ChannelStatus, error) {
	var configMap corev1.ConfigMap
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: v1alpha1.ChannelConfigMapName}, &configMap); err != nil || len(configMap.Data) == 0 {
		return nil, client.IgnoreNotFound(err)
	}
	var channel v1alpha1.ChannelStatus
	if err := json.Unmarshal([]byte(configMap.Data[v1alpha1.ChannelStatusKey]), &channel); err != nil {
		return nil, fmt.Errorf("the key %s of ConfigMap %s is invalid: %w", v1alpha1.ChannelStatusKey, v1alpha1.ChannelConfigMapName, err)
	}
	return &channel, nil
}

// loadChannel sets s.Channel if an agent runs in the namespace. A status that cannot be read becomes the channel's error.
func (s *Snapshot) loadChannel(ctx context.Context, c client.Reader) {
	if s.Agent == nil || !s.Agent.HasLease {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, renewalTimeout)
	defer cancel()
	var err error
	s.Channel, err = ReadChannelStatus(ctx, c, s.Namespace)
	// An account that may not read ConfigMaps cannot tell whether there is a channel.
	if err != nil && !isKindUnavailable(err) {
		s.Channel = &v1alpha1.ChannelStatus{Error: err.Error()}
	}
}
