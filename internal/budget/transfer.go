package budget

// Bytes cross the network a piece at a time. A piece may take limits.Stall, but only
// Grace while the pool is short of room, and then the whole may take ten times that.

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"example.com/seqstream/internal/limits"
)

const (
	// FreeBytes of a request or a reply are charged to no pool. The limit on
	// connections bounds them.
	FreeBytes  = 16 << 10
	pieceBytes = 256 << 10
	// Grace is how long a client may keep others waiting.
	Grace = time.Second
)

func (h *Hold) piece(setDeadline func(time.Time) error, move func() error) error {
	began := time.Now()
	_ = setDeadline(began.Add(limits.Stall)) // on a closed connection, the move fails too
	end := h.Lend(min(Grace, 10*Grace-h.spent), func() { _ = setDeadline(began) })
	err := move()
	end()
	h.spent += time.Since(began)
	return err
}

// Receive reads until the end, or until it has most bytes. The hold grows with what
// has arrived, and never by more than that, whatever size the client has claimed.
func (h *Hold) Receive(ctx context.Context, from io.Reader, most int, setDeadline func(time.Time) error) ([]byte, error) {
	var pieces [][]byte
	for received, ended := 0, false; received < most && !ended; {
		size := min(max(received, FreeBytes), pieceBytes, most-received)
		if received > 0 {
			if err := h.take(ctx, size, most); err != nil {
				return nil, err
			}
		}
		piece := make([]byte, 0, size)
		// io.ReadFull would report the end, and a body that was cut short, alike.
		err := h.piece(setDeadline, func() (err error) {
			for len(piece) < size && err == nil {
				var n int
				n, err = from.Read(piece[len(piece):size])
				piece = piece[:len(piece)+n]
			}
			return err
		})
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return nil, err
		}
		pieces, received = append(pieces, piece), received+len(piece)
	}
	if len(pieces) == 1 {
		return pieces[0], nil
	}
	return slices.Concat(pieces...), nil
}

// Send writes a reply or a part of one, for which the hold must stand.
func (h *Hold) Send(to io.Writer, reply []byte, setDeadline func(time.Time) error) error {
	for piece := range slices.Chunk(reply, pieceBytes) {
		if err := h.piece(setDeadline, func() error { _, err := to.Write(piece); return err }); err != nil {
			return err
		}
	}
	return nil
}

// Charge returns what a pool is charged for something of so many bytes.
func Charge(bytes int) int { return max(bytes-FreeBytes, 0) }
