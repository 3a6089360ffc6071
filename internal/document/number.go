package document

import (
	"strconv"
	"strings"
)

// maxExponent keeps exponent arithmetic far from overflow. Numbers beyond
// 1e±2^40 are stored as written and compare as if they had that exponent.
const maxExponent = 1 << 40

// Decimal is a JSON number as 0.Digits × 10^Exponent. Digits has no zero at
// either end, so equal values have equal Decimals. Zero is the zero value.
type Decimal struct {
	Negative bool
	Digits   string
	Exponent int64
}

// ParseDecimal reads a valid JSON number.
func ParseDecimal(number string) Decimal {
	mantissa, negative := strings.CutPrefix(number, "-")
	var exponent int64
	if at := strings.IndexAny(mantissa, "eE"); at >= 0 {
		exponent, _ = strconv.ParseInt(mantissa[at+1:], 10, 64) // saturates when out of range
		exponent = min(max(exponent, -maxExponent), maxExponent)
		mantissa = mantissa[:at]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return Decimal{}
	}
	return Decimal{negative, strings.TrimRight(digits, "0"), exponent + int64(len(digits)-len(fraction))}
}
