package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/internal/leader"
	"lading.dev/lading/pkg/parallel"
)

// The labels that the holder publishes in the agent's Lease. They stay after it releases the Lease.
const (
	// hubContactLabel is one of the contact values, or the time of a successful request to the hub in Unix milliseconds.
	hubContactLabel = "lading.dev/hub-contact"
	// holderLabel is the hash of the identity that hubContactLabel belongs to.
	holderLabel = "lading.dev/holder"
)

const (
	contactNoHub   = "no-hub"
	contactPending = "pending"
	contactFailed  = "failed"

	handoverInterval = time.Second
	// holderTimeout is how long a holder that has stopped gets to return, as after a reboot.
	holderTimeout = time.Minute
)

var (
	errHandoverPending = errors.New("checking the connection to the hub")
	errNoHub           = errors.New("it is not configured with a hub")
)

// handover keeps a new replica unready, and out of the election, while it cannot reach a hub that the holder of the
// Lease reaches. A rolling update stops the old pod only when the new one is ready, and only the hub could undo an
// upgrade that loses the hub.
type handover struct {
	identity string
	// stateDir keeps predecessor.isHubReachable across a restart of this pod.
	stateDir string
	// checkHub is nil if this replica has no hub.
	checkHub func(context.Context) error

	mutex sync.Mutex
	// contact is this replica's value of hubContactLabel.
	contact string
	// err is why this replica must not replace the holder. Once it is nil, it stays nil.
	err error
}

func hashIdentity(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%x", sum[:8])
}

func (h *handover) setContact(contact string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.contact = contact
}

// recordContact records the result of a request to the hub.
func (h *handover) recordContact(err error) {
	if err != nil {
		h.setContact(contactFailed)
		return
	}
	h.setContact(strconv.FormatInt(time.Now().UnixMilli(), 10))
}

func (h *handover) getLeaseLabels() map[string]string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return map[string]string{hubContactLabel: h.contact, holderLabel: hashIdentity(h.identity)}
}

// checkReady returns why this replica must not replace the holder, or nil.
func (h *handover) checkReady() error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.err
}

func (h *handover) setError(err error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.err = err
}

// wait returns when this replica may replace the holder of lease, or when ctx is done.
func (h *handover) wait(ctx context.Context, lease *leader.Lease) {
	// The host name is the pod's, and two pods may share stateDir.
	host, _ := os.Hostname()
	markerFile := filepath.Join(h.stateDir, "handover."+host)
	_, statErr := os.Stat(markerFile)
	holder := predecessor{identity: h.identity, hasHub: h.checkHub != nil, isHubReachable: statErr == nil}
	isLogged := false
	for ; ctx.Err() == nil; parallel.Sleep(ctx, handoverInterval) {
		object, err := lease.Read(ctx)
		if err != nil {
			// lease.Err reports it.
			continue
		}
		if !holder.observe(object, time.Now()) {
			err = errNoHub
			if h.checkHub != nil {
				err = h.checkHub(ctx)
			}
		}
		if err == nil {
			_ = os.Remove(markerFile) // It usually does not exist.
			h.setError(nil)
			return
		}
		if holder.isHubReachable {
			_ = os.WriteFile(markerFile, nil, 0o600) // Without it, only a restart during an outage is unprotected.
		}
		err = fmt.Errorf("this agent does not replace the previous one, because it cannot reach the hub: %w; "+
			"roll back or correct the upgrade, or delete the previous agent's ReplicaSet to proceed anyway", err)
		h.setError(err)
		if !isLogged && ctx.Err() == nil {
			isLogged = true
			slog.Error("Not ready", "error", err)
		}
	}
}

// predecessor follows the Lease while a new replica's own requests to the hub fail.
type predecessor struct {
	// identity and hasHub describe the new replica.
	identity string
	hasHub   bool

	// version and contact are from the last observation, and renewedAt is when version changed.
	version, contact string
	renewedAt        time.Time
	// isHubReachable means that the holder has reached the hub meanwhile, so an outage is not the cause.
	isHubReachable bool
}

// observe records lease, which is nil if it does not exist, and reports whether the new replica may proceed without
// reaching the hub.
func (p *predecessor) observe(lease *coordinationv1.Lease, now time.Time) bool {
	if lease == nil {
		return true
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if holder == p.identity || (holder == "" && lease.Labels[holderLabel] == hashIdentity(p.identity)) {
		return true
	}
	if lease.ResourceVersion != p.version {
		p.version = lease.ResourceVersion
		p.renewedAt = now
	}
	if now.Sub(p.renewedAt) > holderTimeout {
		return true
	}
	contact := lease.Labels[hubContactLabel]
	if holder != "" && lease.Labels[holderLabel] != hashIdentity(holder) {
		contact = ""
	}
	_, err := strconv.ParseInt(contact, 10, 64)
	if err == nil && p.contact != "" && contact != p.contact {
		p.isHubReachable = true
	}
	p.contact = contact
	switch contact {
	case contactNoHub:
		return true
	case contactFailed:
		// An outage that starts later must not let a faulty agent in.
		return !p.isHubReachable
	case "":
		// An agent that publishes no label may be connected.
		return !p.hasHub
	}
	return false
}
