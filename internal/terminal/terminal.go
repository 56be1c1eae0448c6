// Package terminal opens pseudo-terminals whose reads can be interrupted, and lets their signals through.
package terminal

import (
	"errors"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Open returns the two ends of a new terminal. The master has deadlines.
func Open() (master, tty *os.File, err error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	// Only a file that is non-blocking from the start has deadlines.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(err, tty.Close())
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, nil, errors.Join(err, tty.Close(), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "terminal"), tty, nil
}

// Resize sets the terminal's size. Unlike pty.Setsize, it leaves the master non-blocking.
func Resize(master *os.File, width, height uint16) {
	if raw, err := master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: width, Row: height})
		})
	}
}

// Unread returns what has been written to the terminal and not read, and waits for no more.
func Unread(master *os.File) []byte {
	// More than a terminal holds, and an end to the output of a process that never pauses.
	unread, n := make([]byte, 256<<10), 0
	if raw, err := master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			for n < len(unread) {
				more, _ := unix.Read(int(fd), unread[n:])
				if more <= 0 {
					return
				}
				n += more
			}
		})
	}
	return unread[:n]
}
