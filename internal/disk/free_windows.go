package disk

import (
	"os"

	"golang.org/x/sys/windows"
)

// Free returns how many more bytes the volume of path lets this user write.
func Free(path string) (int64, error) {
	var free uint64
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	}
	return int64(free), os.NewSyscallError("GetDiskFreeSpaceEx", err)
}
