package supervisor

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// A kubelet's bounds on a termination message.
const (
	maxMessage       = 4096
	maxFallback      = 2048
	maxFallbackLines = 80
)

// resetTerminationMessage gives a run an empty file that any user can write. A run can do without.
func (c *container) resetTerminationMessage() {
	if c.TerminationMessagePath == "" {
		return
	}
	path := filepath.Join("/", c.TerminationMessagePath)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return
	}
	if os.MkdirAll(filepath.Dir(path), 0o755) == nil && os.WriteFile(path, nil, 0o666) == nil {
		_ = os.Chmod(path, 0o666)
	}
}

func (r *run) terminationMessage() string {
	message := readEnd(filepath.Join("/", r.container.TerminationMessagePath))
	if len(message) == 0 && r.main.code != 0 && r.container.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		var end lastBytes
		_ = r.log.Copy(context.Background(), &end, corev1.PodLogOptions{TailLines: new(int64(maxFallbackLines))})
		message = end
	}
	return string(message)
}

// readEnd returns the end of a regular file, or nothing.
func readEnd(path string) []byte {
	// A named pipe would block otherwise.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	end, _ := io.ReadAll(io.NewSectionReader(file, max(info.Size()-maxMessage, 0), maxMessage))
	return end
}

// lastBytes keeps the last maxFallback bytes written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	all := append([]byte(*l), p...)
	*l = bytes.Clone(all[max(len(all)-maxFallback, 0):])
	return len(p), nil
}
