package command

// Format numbers all that nodes send each other and store: commands, snapshots and
// calls. A release that adds to those raises it, and uses what it added only once
// every node has said that it reads the new format.
const Format = 1

// lastTagOf gives the last command of each format.
var lastTagOf = [Format + 1]tag{1: tagAccess}

// IsIn reports whether nodes of the given format can apply an encoded command. One
// that they cannot would stop them at every start.
func IsIn(format int, encoded []byte) bool {
	return len(encoded) > 0 && encoded[0] != 0 && tag(encoded[0]) <= lastTagOf[min(format, Format)]
}
