//go:build unix

package lab

import "syscall"

// Pause sends SIGSTOP.
func (n *Node) Pause() error { return n.process.Signal(syscall.SIGSTOP) }

// Resume sends SIGCONT.
func (n *Node) Resume() error { return n.process.Signal(syscall.SIGCONT) }

// apart keeps a terminal's Ctrl-C from the node, where it would pass for a failure.
func apart() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
