package main

import (
	"net"
	"sync/atomic"
	"time"

	"lading.dev/lading/test/testenv"
)

// linkShape is a network link's delay and speed. The zero value is loopback's.
type linkShape struct {
	roundTrip     time.Duration
	bitsPerSecond float64
	// byteCount, if set, counts the TCP payload in both directions.
	byteCount *atomic.Int64
	// isDelayOff, if set, suspends roundTrip while it is true.
	isDelayOff *atomic.Bool
}

// shaper forwards TCP connections over a linkShape. It works below TLS and HTTP/2, so clients behave as they would.
type shaper struct {
	linkShape
	// freeAt is when each direction has sent all that it was given, in Unix nanoseconds. Connections share the link.
	freeAt [2]atomic.Int64
}

// startProxy returns an address that reaches upstream over the link.
func (shape linkShape) startProxy(t testenv.T, upstream string) string {
	if shape == (linkShape{}) {
		return upstream
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &shaper{linkShape: shape}
	go func() {
		for {
			downstream, err := listener.Accept()
			if err != nil {
				return
			}
			upstreamConn, err := new(net.Dialer).DialContext(t.Context(), "tcp", upstream)
			if err != nil {
				_ = downstream.Close()
				continue
			}
			go s.forward(downstream, upstreamConn, &s.freeAt[0])
			go s.forward(upstreamConn, downstream, &s.freeAt[1])
		}
	}()
	return listener.Addr().String()
}

func (s *shaper) forward(from, to net.Conn, freeAt *atomic.Int64) {
	type packet struct {
		data    []byte
		arrives time.Time
	}
	inFlight := make(chan packet, 4096)
	go func() {
		defer to.Close()
		for p := range inFlight {
			time.Sleep(time.Until(p.arrives))
			_, _ = to.Write(p.data) // A closed peer ends the other direction's read.
		}
	}()
	defer close(inFlight)
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if s.byteCount != nil {
			s.byteCount.Add(int64(n))
		}
		delay := s.roundTrip / 2
		if s.isDelayOff != nil && s.isDelayOff.Load() {
			delay = 0
		}
		inFlight <- packet{append([]byte(nil), buffer[:n]...), s.reserveBandwidth(freeAt, n).Add(delay)}
	}
}

// reserveBandwidth reserves the link for size bytes and returns when the last of them leaves.
func (s *shaper) reserveBandwidth(freeAt *atomic.Int64, size int) time.Time {
	if s.bitsPerSecond == 0 {
		return time.Now()
	}
	for {
		before := freeAt.Load()
		after := max(before, time.Now().UnixNano()) + int64(float64(size*8)/s.bitsPerSecond*float64(time.Second))
		if freeAt.CompareAndSwap(before, after) {
			return time.Unix(0, after)
		}
	}
}
