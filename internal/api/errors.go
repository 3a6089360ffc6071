package api

import (
	"errors"
	"fmt"
	"net/http"
)

// Code names a kind of failure.
type Code string

// Refusals: the request was understood and will fail the same way again.
const (
	Invalid             Code = "invalid"
	CrossShard          Code = "cross_shard"
	ShardRequired       Code = "shard_required"
	NotFound            Code = "not_found"
	Exists              Code = "exists"
	ConditionFailed     Code = "condition_failed"
	Conflict            Code = "conflict"
	IdempotencyMismatch Code = "idempotency_mismatch"
	CursorLost          Code = "cursor_lost"
	TooLarge            Code = "too_large"
	Unauthenticated     Code = "unauthenticated"
	Forbidden           Code = "forbidden"
)

// Passing failures: a retry can help.
const (
	Overloaded Code = "overloaded"
	// DiskFull promises that this attempt did not commit, and lasts until space is freed.
	DiskFull Code = "disk_full"
	// Unavailable promises that this attempt did not commit.
	Unavailable    Code = "unavailable"
	OutcomeUnknown Code = "outcome_unknown"
)

// Internal is a fault of the node, such as damaged data.
const Internal Code = "internal"

// Passing reports whether a retry can help.
func (c Code) Passing() bool {
	return c == Overloaded || c == DiskFull || c == Unavailable || c == OutcomeUnknown
}

// Status returns the HTTP status that carries c.
func (c Code) Status() int {
	switch c {
	case Invalid, CrossShard, ShardRequired:
		return http.StatusBadRequest
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case Exists, ConditionFailed, Conflict, IdempotencyMismatch:
		return http.StatusConflict
	case CursorLost:
		return http.StatusGone
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case Overloaded:
		return http.StatusTooManyRequests
	case DiskFull:
		return http.StatusInsufficientStorage
	case Unavailable:
		return http.StatusServiceUnavailable
	case OutcomeUnknown:
		return http.StatusGatewayTimeout
	default:
		return http.StatusInternalServerError
	}
}

// Error is a failure as the user sees it.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// Unknown is the error for a write whose answer was lost.
func Unknown(cause error) *Error {
	return Errorf(OutcomeUnknown, "the write may or may not have committed (%v); retry with the same idempotency key", cause)
}

// AsError returns the Error in err's chain, or else err as an internal fault.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Internal, err.Error()}
}

// Is reports whether err carries code.
func Is(err error, code Code) bool { return err != nil && AsError(err).Code == code }

// Failure is the body of a response that reports an Error.
type Failure struct {
	Error *Error `json:"error"`
}
