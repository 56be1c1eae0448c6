package machine

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const loopMajor = 7

// plugLoop puts a free loop device over a file, and makes its node in dir.
func plugLoop(content, dir *os.File, name string) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	for {
		minor, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		if err := unix.Mknodat(int(dir.Fd()), name, unix.S_IFBLK|0o600, int(unix.Mkdev(loopMajor, uint32(minor)))); err != nil {
			return nil, err
		}
		fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		device := os.NewFile(uintptr(fd), name)
		err = unix.IoctlLoopConfigure(fd, &unix.LoopConfig{Fd: uint32(content.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}})
		if err == nil {
			return device, nil
		}
		// A device is busy if someone else was given the same one, and was quicker.
		if undone := errors.Join(device.Close(), unix.Unlinkat(int(dir.Fd()), name, 0)); undone != nil || !errors.Is(err, unix.EBUSY) {
			return nil, errors.Join(err, undone)
		}
	}
}
