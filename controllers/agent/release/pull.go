package release

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/ptr"

	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/controllers/agent/application"
	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/pkg/api/v1alpha1"
)

const (
	// pullWaitTimeout is how long a reconcile waits for an artifact. The pull then continues in the background,
	// so that a slow or unresponsive registry delays neither other Releases nor this one's drift correction.
	pullWaitTimeout = 2 * time.Second
	// slowHostWaitTimeout replaces pullWaitTimeout for a slow registry, so that its Releases do not occupy every worker.
	slowHostWaitTimeout = 100 * time.Millisecond
	// verifyTimeout limits the verification of a running artifact, whose signatures may no longer be cached.
	verifyTimeout = 5 * time.Second
)

var errPullInProgress = errors.New("the artifact is being pulled")

// puller pulls and verifies artifacts, and pins them in the cache.
type puller struct {
	source   *source.Source
	tracker  *application.Tracker
	facts    FactsOptions
	metrics  *metrics
	stopping <-chan struct{}
	enqueue  func(name string)
	// slowHosts is the set of registries whose last pull failed or exceeded its wait timeout.
	slowHosts sync.Map
}

// pull is one call of fetchContent. content and err are set before done is closed.
type pull struct {
	artifact    v1alpha1.Artifact
	isMember    bool
	configEpoch int64
	cancel      context.CancelFunc
	done        chan struct{}
	content     content
	err         error
}

// getContent returns the verified artifact that the Release's spec names.
// If it returns errPullInProgress, the pull continues under ctx and enqueues the Release when it ends.
func (p *puller) getContent(ctx context.Context, state *releaseState) (content, error) {
	release := state.release
	configEpoch := state.attempt.configEpoch
	isMember := release.Spec.Application != nil
	if state.pull == nil || state.pull.artifact != release.Spec.Artifact || state.pull.configEpoch != configEpoch || state.pull.isMember != isMember {
		state.cancelPull()
		state.pull = p.startPull(ctx, release, configEpoch)
		p.waitForPull(state.pull, release.Name)
	}
	current := state.pull
	select {
	case <-current.done:
	default:
		return content{}, errPullInProgress
	}
	state.pull = nil
	p.metrics.recordVerification(current.err)
	if current.artifact.Digest == state.status.AppliedDigest {
		grant := ptr.Deref(current.content.bundle, source.Verified{}).Grant
		state.trust = state.trust.withResult(grant, current.err, configEpoch)
	}
	return current.content, current.err
}

func (p *puller) startPull(ctx context.Context, release *v1alpha1.Release, configEpoch int64) *pull {
	ctx, cancel := context.WithCancel(ctx)
	started := &pull{artifact: release.Spec.Artifact, isMember: release.Spec.Application != nil, configEpoch: configEpoch, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer cancel()
		defer close(started.done)
		started.err = helm.RecoverPanic(func() (err error) {
			started.content, err = p.fetchContent(ctx, release)
			return err
		})
	}()
	return started
}

// waitForPull waits until current is done, for at most the wait timeout of its registry.
// After a timeout, it enqueues the named Release when the pull ends.
func (p *puller) waitForPull(current *pull, name string) {
	host, _, _ := strings.Cut(current.artifact.Repository, "/")
	timeout := pullWaitTimeout
	if _, isSlow := p.slowHosts.Load(host); isSlow {
		timeout = slowHostWaitTimeout
	}
	select {
	case <-current.done:
		if errors.Is(current.err, source.ErrUnavailable) {
			p.slowHosts.Store(host, true)
		} else {
			p.slowHosts.Delete(host)
		}
	case <-p.stopping:
	case <-time.After(timeout):
		p.slowHosts.Store(host, true)
		go func() {
			<-current.done
			if current.err == nil {
				p.slowHosts.Delete(host)
			}
			p.enqueue(name)
		}()
	}
}

// verifyRunningDigest verifies the deployed artifact, once per config epoch, while the spec names another that failed to deploy.
func (p *puller) verifyRunningDigest(ctx context.Context, state *releaseState) {
	configEpoch := state.attempt.configEpoch
	if state.monitor == nil || state.trust.isCurrent(configEpoch) {
		return
	}
	running := state.monitor.Metadata
	if running.Digest == state.release.Spec.Digest {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	grant, err := p.verifyDeployed(ctx, state, running.Repository, running.Digest)
	if err != nil && ctx.Err() != nil {
		err = source.ErrUnavailable
	}
	p.metrics.recordVerification(err)
	state.trust = state.trust.withResult(grant, err, configEpoch)
}

// pinDigests keeps the Release's desired and applied artifacts from being evicted from the cache.
func (p *puller) pinDigests(state *releaseState) {
	release := state.release
	if release.Spec.Remove {
		p.unpinDigests(release.Name)
		return
	}
	// Pin ignores empty and repeated digests.
	p.source.Pin(release.Name, append(listIndexDigests(state), release.Spec.Digest, state.status.AppliedDigest)...)
}

func (p *puller) unpinDigests(name string) {
	p.source.Pin(name)
	p.unpinMembers(name)
}
