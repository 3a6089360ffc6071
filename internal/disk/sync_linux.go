package disk

import (
	"os"
	"syscall"
)

// SyncData flushes a file's content, and spares the disk its times.
func SyncData(file *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(file.Fd())))
}
