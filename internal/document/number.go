package document

import (
	"math"
	"math/big"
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

// MaxSumDigits bounds the numbers that Add works with, as written out in full.
const MaxSumDigits = 1000

// Add returns the exact sum of two JSON numbers, with as many decimal places as
// either has. It fails if one is past MaxSumDigits.
func Add(a, b string) (sum string, ok bool) {
	total, places := new(big.Rat), int64(0)
	for _, number := range []string{a, b} {
		d := ParseDecimal(number)
		if len(number) > MaxSumDigits || max(d.Exponent, -d.Exponent) > MaxSumDigits {
			return "", false
		}
		if _, fraction, _ := strings.Cut(number, "."); !strings.ContainsAny(number, "eE") {
			places = max(places, int64(len(fraction)))
		}
		if d.Digits != "" { // a zero may have any exponent
			term, _ := new(big.Rat).SetString(number)
			total.Add(total, term)
			places = max(places, int64(len(d.Digits))-d.Exponent)
		}
	}
	return total.FloatString(int(places)), true
}

// IsTimestamp reports whether text is a commit timestamp in its one spelling. The
// largest int64 is none, since Go programs take it for the placeholder.
func IsTimestamp(text string) bool {
	n, err := strconv.ParseInt(text, 10, 64)
	return err == nil && n >= 0 && n < math.MaxInt64 && strconv.FormatInt(n, 10) == text
}

// AppendMillis writes microseconds, which are not negative, as milliseconds.
func AppendMillis(dst []byte, micros int64) []byte {
	dst = strconv.AppendInt(dst, micros/1000, 10)
	point := len(dst)
	dst = strconv.AppendInt(dst, 1000+micros%1000, 10)
	dst[point] = '.'
	return dst
}
