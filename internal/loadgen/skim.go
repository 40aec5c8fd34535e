package loadgen

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"
)

// Reading a chunk costs the kernel more than all else that is done with it.
// So under a heavy load only a sample of the streams is read chunk by chunk,
// and gives the ITL. The rest are skimmed: read at once up to their first
// token, and from there in bulk. They ask the server to hang up when it is
// done, which wakes the reader, and the kernel's timestamp says when that was.
const (
	sampledStreams   = 64
	shortestSkim     = 16 // tokens
	longestBatchWait = 2 * time.Second
)

// weight returns how many requests the gaps of this one stand for: 0 if it is
// skimmed.
func (l *load) weight(index int, r request) int {
	streams := min(l.cfg.Concurrency, l.total)
	if l.due != nil {
		_, streams = l.tally.counts()
	}
	every := streams / sampledStreams
	if !l.session.hangsUp || every < 2 || r.osl < shortestSkim {
		return 1
	}
	// One of each block, at random, since a router may deal requests out in turn.
	if uint64(index%every) == rand.NewPCG(uint64(index/every), 1).Uint64()%uint64(every) {
		return every
	}
	return 0
}

// maySkim reports whether the load could ever be heavy enough.
func (c Config) maySkim() bool {
	streams := c.Requests()
	if c.Concurrency > 0 {
		streams = min(streams, c.Concurrency)
	}
	return canBatchReads && !c.EveryChunk && streams >= 2*sampledStreams
}

// checkHangUp finds out whether the server closes a stream's connection at
// once when it is asked to. A busy machine can make one try look like a no.
func (s *session) checkHangUp(ctx context.Context) error {
	const tries, atOnce = 3, 50 * time.Millisecond
	l := connection{client: s.client}
	wire := s.wire(request{prompt: s.prompt(words[1]), osl: 1, hangUp: true})
	patience := min(s.Stall, s.Timeout)
	for try := 0; try < tries && !s.hangsUp; try++ {
		resp, err := l.send(ctx, wire, patience) //nolint:bodyclose // the connection is closed
		if err == nil {
			err = new(stream).read(resp.Body, nil, l.socket)
		}
		if (err == nil || errors.Is(err, errTokenless)) && l.socket.SetDeadline(time.Now().Add(atOnce)) == nil {
			_, open := io.Copy(io.Discard, l.reader)
			s.hangsUp = open == nil
		}
		l.close()
		if err = classify(ctx, err, patience); fatal(ctx, err) {
			return err
		}
	}
	return nil
}
