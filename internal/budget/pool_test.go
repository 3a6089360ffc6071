package budget

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/testkit"
)

const mib = 1 << 20

// fill leaves a pool with an eldest hold of one byte, and no room beside it.
func fill(t *testing.T, p *Pool) (eldest, rest *Hold) {
	eldest, rest = p.Hold("", 0), p.Hold("", 0)
	testkit.Check(t, errors.Join(eldest.Take(t.Context(), 1), rest.Take(t.Context(), p.state.Size)))
	return eldest, rest
}

func TestTheModestGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool("", 1000)
		_, rest := fill(t, p)
		served := make(chan string, 5)
		for _, claim := range []struct {
			name  string
			bytes int
		}{{"flood 1", 300}, {"flood 2", 290}, {"flood 3", 300}, {"flood small", 100}, {"other", 300}} {
			go func() {
				if p.Hold(strings.Fields(claim.name)[0], 0).Take(t.Context(), claim.bytes) == nil {
					served <- claim.name
				}
			}()
			synctest.Wait()
		}
		for _, step := range []struct {
			left int
			want string
		}{{900, "flood small"}, {600, "other"}, {300, "flood 1"}, {0, "flood 2"}} {
			if rest.Set(step.left); <-served != step.want {
				t.Errorf("%s lost its turn", step.want)
			}
		}
	})
}

func TestAFullPoolRefusesTheLargeAndServesTheSmall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newPool("", mib), time.Now()
		fill(t, p)
		if err := p.Hold("", time.Second).Take(t.Context(), mib/2); !errors.Is(err, ErrFull) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		testkit.Check(t, p.Hold("", time.Second).Take(t.Context(), 1000))
		if got := p.usage(); got != (Usage{Size: mib, Held: mib + 1001, Delayed: 1, Refused: 1}) {
			t.Errorf("got %+v", got)
		}
	})
}

// Holds that grow past the pool's size, or give up, neither deadlock nor leak.
func TestPoolIsOverdrawnByOneRequestAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, steps, step = 1000, 10, 200
		p := newPool("", size)
		var requests sync.WaitGroup
		for i := range 200 {
			requests.Go(func() {
				h := p.Hold(string(rune(i%7)), time.Duration(i%2)*time.Second)
				defer h.Release()
				for range steps {
					if err := h.Take(t.Context(), 1+rand.N(step)); err != nil {
						return
					}
					if held := p.usage().Held; held > size*5/4+steps*step {
						t.Errorf("%d bytes are held", held)
					}
					time.Sleep(rand.N(10 * time.Millisecond))
				}
			})
		}
		requests.Wait()
		if got := p.usage(); got.Held+got.Waiting+p.holds.Len()+len(p.parties)+len(p.queued) != 0 {
			t.Errorf("left %+v", p)
		}
	})
}

func TestSlowSenderHoldsOnlyWhatItHasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newPool("", 64*mib), time.Now()
		near, far := net.Pipe()
		failed := make(chan error)
		go func() {
			_, err := p.Hold("", 0).Receive(t.Context(), far, 32*mib, far.SetReadDeadline)
			failed <- err
		}()
		for sent := 0; sent < mib; sent += 1000 {
			if synctest.Wait(); p.usage().Held > 2*sent {
				t.Fatalf("%d bytes are held for %d", p.usage().Held, sent)
			}
			testkit.Must(near.Write(make([]byte, 1000)))(t)
		}
		if err := <-failed; !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != limits.Stall {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestReceiveTellsTheEndFromAFailure(t *testing.T) {
	receive := func(from io.Reader, most int) ([]byte, error) {
		return newPool("", mib).Hold("", 0).Receive(t.Context(), from, most, func(time.Time) error { return nil })
	}
	for _, size := range []int{0, 1, FreeBytes, FreeBytes + 1, mib} {
		sent := bytes.Repeat([]byte("0123456"), size)[:size]
		for _, most := range []int{size / 2, size, 2 * mib} {
			if got, err := receive(iotest.HalfReader(bytes.NewReader(sent)), most); err != nil || !slices.Equal(got, sent[:min(size, most)]) {
				t.Errorf("up to %d of %d bytes gave %d: %v", most, size, len(got), err)
			}
		}
		if _, err := receive(io.MultiReader(bytes.NewReader(sent), iotest.ErrReader(io.ErrUnexpectedEOF)), 2*mib); err == nil {
			t.Errorf("a body that was cut at %d bytes passed", size)
		}
	}
}

func TestSlowReaderIsDroppedSoonerIfOthersWait(t *testing.T) {
	for name, test := range map[string]struct {
		perPiece, lasts time.Duration
		contended, sent bool
	}{
		"stopped":               {perPiece: time.Hour, lasts: limits.Stall},
		"stopped, in the way":   {perPiece: time.Hour, contended: true, lasts: Grace},
		"trickling":             {perPiece: Grace / 2, sent: true, lasts: 16 * Grace},
		"trickling, in the way": {perPiece: Grace / 2, contended: true, lasts: 10 * Grace},
		"prompt, in the way":    {perPiece: Grace / 8, contended: true, sent: true, lasts: 4 * Grace},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, began := newPool("", 8*mib), time.Now()
			_, h := fill(t, p)
			near, far := net.Pipe()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go func() {
				for tick := time.Tick(test.perPiece); ctx.Err() == nil; {
					select {
					case <-tick:
						_, _ = io.CopyN(io.Discard, near, pieceBytes)
					case <-ctx.Done():
					}
				}
			}()
			if test.contended {
				go func() { _ = p.Hold("", 0).Take(ctx, mib) }()
			}
			err := h.Send(far, make([]byte, 8*mib), far.SetWriteDeadline)
			if took := time.Since(began); (err == nil) != test.sent || took < test.lasts || took > test.lasts+sweepEvery {
				t.Errorf("%s: got %v after %v", name, err, took)
			}
			testkit.Check(t, far.Close())
		})
	}
}
