package simdisk

import "math/rand/v2"

// fate decides what one power cut spares.
type fate struct {
	*rand.Rand
	// These are the chances that a block, a size and a name are lost.
	blocks, sizes, names float64
}

// newFate loses everything one time in four. Otherwise each kind has its own chance,
// since the worst states have all of one kind and none of another.
func newFate(random *rand.Rand) fate {
	if random.IntN(4) == 0 {
		return fate{random, 1, 1, 1}
	}
	chance := func() float64 { return []float64{0, 0.05, 0.5, 0.5, 1}[random.IntN(5)] }
	return fate{random, max(chance(), 0.02), chance(), chance()}
}

func (f fate) loses(chance float64) bool { return f.Float64() < chance }

// tear turns a block as it was into what a write that did not finish leaves.
func (f fate) tear(block, written []byte) {
	if f.blocks == 1 || f.IntN(2) == 0 {
		return
	}
	for at := 0; at < blockBytes; at += sectorBytes {
		if f.IntN(2) == 0 {
			copy(block[at:at+sectorBytes], written[at:])
		}
	}
}

// litter fills space that a file has gained with zeros, or with what the disk held before.
func (f fate) litter(space []byte) {
	if clear(space); f.IntN(2) == 0 {
		for i := range space {
			space[i] = byte(f.Uint32())
		}
	}
}
