//go:build !unix

package lab

import (
	"errors"
	"syscall"
)

// Pause needs SIGSTOP.
func (*Node) Pause() error { return errors.ErrUnsupported }

// Resume needs SIGCONT.
func (*Node) Resume() error { return errors.ErrUnsupported }

func apart() *syscall.SysProcAttr { return nil }
