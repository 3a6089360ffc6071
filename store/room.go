package store

import "example.com/seqstream/internal/api"

// Room is how many bytes of rows a reader has made room for, or zero for a full page.
// It never changes a page: a read that outgrows it fails, and can be made again.
type Room int

const noRoom = "the page is larger than the room that was made for it"

// Check returns an error if so many bytes do not fit.
func (r Room) Check(bytes int) error {
	if r > 0 && bytes > int(r) {
		return api.Errorf(api.TooLarge, noRoom)
	}
	return nil
}

// IsOutOfRoom knows the error of [Room.Check], also once it has come from a peer.
func IsOutOfRoom(err error) bool {
	return api.Is(err, api.TooLarge) && api.AsError(err).Message == noRoom
}
