package agent

import (
	"strconv"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

func newLease(holder, labelOwner, contact string, version int) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ResourceVersion: strconv.Itoa(version), Labels: map[string]string{hubContactLabel: contact, holderLabel: hashIdentity(labelOwner)},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder},
	}
}

func TestPredecessor_AllowsOnlyWhatLosesNoHub(t *testing.T) {
	for _, c := range []struct {
		name     string
		hasHub   bool
		labels   []string
		expected bool
	}{
		{"the holder is connected", true, []string{"100", "100", "100"}, false},
		{"the holder is starting", true, []string{contactPending}, false},
		{"the site is offline", true, []string{contactFailed}, true},
		{"the holder notices an earlier outage", true, []string{"100", "100", contactFailed}, true},
		{"the holder starts offline", true, []string{contactPending, contactFailed}, true},
		{"an outage follows a contact", true, []string{"100", "200", contactFailed}, false},
		{"the holder has no hub", true, []string{contactNoHub}, true},
		{"the upgrade drops the hub", false, []string{"100"}, false},
		{"the holder has no label", true, []string{""}, false},
		{"the holder has no label, and the new replica has no hub", false, []string{""}, true},
	} {
		holder := predecessor{identity: "new", hasHub: c.hasHub}
		var actual bool
		for i, label := range c.labels {
			actual = holder.observe(newLease("old", "old", label, i), time.Unix(int64(i), 0).Add(time.Duration(i)*holderTimeout))
		}
		if actual != c.expected {
			t.Errorf("%s: observe returned %t, expected %t", c.name, actual, c.expected)
		}
	}
}

func TestPredecessor_WaitsForAStoppedHolderUntilTheTimeout(t *testing.T) {
	for _, c := range []struct {
		name     string
		lease    *coordinationv1.Lease
		expected bool
	}{
		{"the first start", nil, true},
		{"a restart after a crash", newLease("new", "new", "100", 1), true},
		{"a restart after a shutdown", newLease("", "new", "100", 1), true},
		{"the holder has shut down", newLease("", "old", "100", 1), false},
		{"the labels are from an earlier holder", newLease("old", "earlier", contactFailed, 1), false},
	} {
		holder, start := predecessor{identity: "new", hasHub: true}, time.Unix(0, 0)
		if actual := holder.observe(c.lease, start); actual != c.expected {
			t.Errorf("%s: observe returned %t, expected %t", c.name, actual, c.expected)
		}
		if !holder.observe(c.lease, start.Add(holderTimeout+time.Second)) {
			t.Errorf("%s: observe returned false after the timeout, expected true", c.name)
		}
	}
}
