package limits

// Users and their grants.
const (
	Users      = 1000
	UserTokens = 16
	UserGrants = 1000
	// PolicyBytes bounds all of them as they are stored, about 25,000 grants.
	PolicyBytes      = 2 << 20
	MinPasswordBytes = 8
	PasswordBytes    = 512
)
