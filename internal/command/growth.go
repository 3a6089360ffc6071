package command

// IsWrite reports whether an encoded command is a mutation that writes, as opposed
// to upkeep, or a transaction that only has reads to confirm. A delete counts: it
// writes a record, and frees nothing until much later.
func IsWrite(encoded []byte) bool {
	c, _ := decode(string(encoded))
	m, ok := c.(*Mutation)
	return ok && len(m.Ops) > 0
}
