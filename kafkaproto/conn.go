package kafkaproto

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/batch"
	"example.com/seqstream/internal/limits"
)

// conn is one client's connection. Requests are answered one at a time, so
// responses leave in order.
type conn struct {
	*Server
	socket net.Conn
	client Client
	session
	// software is the client's library, if it has said.
	software string
	// group is the last that the client joined on this connection.
	group string
	// fetches counts Fetch requests, to give each partition its turn to go first.
	fetches  int
	produces int
	owed     map[stream]debt
	// intake is that of the latest Produce.
	intake batch.Intake
	// confirmed holds the epoch in which each shard's lead was confirmed during this request.
	confirmed map[int]int32
	out       []byte
}

var (
	errBadRequest = errors.New("bad Kafka request")
	// errNoResponse is the success of a request that has none.
	errNoResponse = errors.New("no response")
)

func (s *Server) newConn(socket net.Conn) *conn {
	host, _, _ := net.SplitHostPort(socket.RemoteAddr().String())
	return &conn{Server: s, socket: socket, client: Client{Host: "/" + host}, session: session{login: s.cluster.Guard().Anonymous()}, owed: make(map[stream]debt), confirmed: make(map[int]int32)}
}

func (c *conn) serve(ctx context.Context) {
	ctx, hangUp := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	// Reading ahead is what ends a parked fetch when its client goes away.
	frames := make(chan []byte)
	go func() {
		defer close(frames)
		hangUp(readFrames(bufio.NewReader(c.socket), frames))
	}()
	// A frame that arrived whole is served even if the client has since hung up.
	var failure error
	for frame := range frames {
		if failure == nil {
			failure = c.answer(ctx, frame)
		}
		if failure != nil {
			hangUp(failure)
		}
	}
	if err := cmp.Or(failure, context.Cause(ctx)); errors.Is(err, errBadRequest) {
		c.options.Log.Warn("closed a Kafka connection", "client", c.socket.RemoteAddr().String(), "error", err)
	}
}

func readFrames(in io.Reader, frames chan<- []byte) error {
	for {
		var size uint32
		if err := binary.Read(in, binary.BigEndian, &size); err != nil {
			return err
		}
		if size > limits.RequestBytes {
			return fmt.Errorf("%w: it claims %d bytes, and the limit is %d; is the client speaking HTTP or TLS?", errBadRequest, size, limits.RequestBytes)
		}
		// Memory follows the bytes that arrive, not the size that was claimed.
		frame := bytes.NewBuffer(make([]byte, 0, min(size, 256<<10)+bytes.MinRead))
		if _, err := io.CopyN(frame, in, int64(size)); err != nil {
			return err
		}
		frames <- frame.Bytes()
	}
}

func (c *conn) answer(ctx context.Context, frame []byte) error {
	if c.bare {
		return c.answerBare(ctx, frame)
	}
	in := kbin.Reader{Src: frame}
	key, version, correlation := kmsg.Key(in.Int16()), in.Int16(), in.Int32()
	if id := in.NullableString(); id != nil {
		c.client.ID = *id
	}
	at := slices.IndexFunc(c.apis, func(a endpoint) bool { return a.key == key && a.min <= version && version <= a.max })
	switch {
	case !in.Ok():
		return fmt.Errorf("%w: its header is cut short", errBadRequest)
	case at < 0 && key == kmsg.ApiVersions:
		return c.send(correlation, c.unsupportedVersion())
	case at < 0:
		return fmt.Errorf("%w: version %d of API %d (%s) is not supported", errBadRequest, version, key, key.Name())
	}
	if err := c.admit(ctx, key); err != nil {
		return err
	}
	req := key.Request()
	if req.SetVersion(version); req.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if err := errors.Join(in.Complete(), req.ReadFrom(in.Src)); err != nil {
		return fmt.Errorf("%w: %s version %d: %w", errBadRequest, key.Name(), version, err)
	}
	clear(c.confirmed)
	resp, err := c.apis[at].handle(c, ctx, req)
	if errors.Is(err, errNoResponse) {
		return nil
	} else if err != nil {
		return err
	}
	return c.send(correlation, resp)
}

func (c *conn) send(correlation int32, resp kmsg.Response) error {
	out := kbin.AppendInt32(append(c.out[:0], 0, 0, 0, 0), correlation)
	// A client reads ApiVersions before it knows whether headers have tags.
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		out = append(out, 0)
	}
	out = resp.AppendTo(out)
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	if cap(out) <= 256<<10 {
		c.out = out
	}
	_, err := c.socket.Write(out)
	return err
}

// distinct drops a request's repeats, each of which could cost a large answer.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := make(map[K]bool)
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}
