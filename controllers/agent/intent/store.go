package intent

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The watermarks are in shardCount ConfigMaps, whose names the agent's Role lists. None is ever evicted, because that
// would let a hub replay its name.
const (
	configMapPrefix = "lading-agent-intents-"
	shardCount      = 16
)

// watermarkStore keeps the watermarks of each name as JSON, in the agent's namespace.
type watermarkStore struct {
	configMaps typedcorev1.ConfigMapInterface
	locks      [shardCount]sync.Mutex
}

func getShard(name string) int { return int(sha256.Sum256([]byte(name))[0]) % shardCount }

// getConfigMap returns the ConfigMap of shard. It has no resource version if it does not exist yet.
func (s *watermarkStore) getConfigMap(ctx context.Context, shard int) (*corev1.ConfigMap, error) {
	name := fmt.Sprint(configMapPrefix, shard)
	configMap, err := s.configMaps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		configMap = &corev1.ConfigMap{Name: name}
	} else if err != nil {
		return nil, fmt.Errorf("get ConfigMap %s: %w", name, err)
	}
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	return configMap, nil
}

func decodeWatermarks(configMap *corev1.ConfigMap, name string) (watermarks, error) {
	var stored watermarks
	if value, found := configMap.Data[name]; found {
		if err := json.Unmarshal([]byte(value), &stored); err != nil {
			return nil, fmt.Errorf("%w: %w; delete the key %s of ConfigMap %s", errUnreadable, err, name, configMap.Name)
		}
	}
	return stored, nil
}

func groupByShard(names []string) map[int][]string {
	namesByShard := map[int][]string{}
	for _, name := range names {
		shard := getShard(name)
		namesByShard[shard] = append(namesByShard[shard], name)
	}
	return namesByShard
}

// load returns the watermarks of each of names.
func (s *watermarkStore) load(ctx context.Context, names ...string) (map[string]watermarks, error) {
	stored := map[string]watermarks{}
	for shard, names := range groupByShard(names) {
		configMap, err := s.getConfigMap(ctx, shard)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			stored[name], err = decodeWatermarks(configMap, name)
			if err != nil {
				return nil, err
			}
		}
	}
	return stored, nil
}

// update replaces the watermarks of each of names with the result of mutate. It stops at the first error.
func (s *watermarkStore) update(ctx context.Context, names []string, mutate func(watermarks) (watermarks, error)) error {
	for shard, names := range groupByShard(names) {
		if err := s.updateShard(ctx, shard, names, mutate); err != nil {
			return err
		}
	}
	return nil
}

func (s *watermarkStore) updateShard(ctx context.Context, shard int, names []string, mutate func(watermarks) (watermarks, error)) error {
	s.locks[shard].Lock()
	defer s.locks[shard].Unlock()
	configMap, err := s.getConfigMap(ctx, shard)
	if err != nil {
		return err
	}
	isChanged := false
	for _, name := range names {
		stored, err := decodeWatermarks(configMap, name)
		if err != nil {
			return err
		}
		updated, err := mutate(stored)
		if err != nil {
			return err
		}
		value, _ := json.Marshal(updated) // Encoding this type cannot fail.
		configMap.Data[name] = string(value)
		isChanged = isChanged || !slices.Equal(stored, updated)
	}
	switch {
	case !isChanged:
	case configMap.ResourceVersion == "":
		_, err = s.configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	default:
		_, err = s.configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write ConfigMap %s: %w", configMap.Name, err)
	}
	return nil
}
