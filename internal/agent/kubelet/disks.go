package kubelet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula/nebula/internal/agent/wire"
)

const (
	disksDir = "disks"
	// diskData is the directory of a disk that the Pod gets, which keeps lost+found out of its way.
	diskData = "data"
	diskType = "ext4"
	// devicePatience is how long one Start waits for the kernel to show a device.
	devicePatience = 5 * time.Second
	// blkidFoundNothing is blkid's exit code for a device with no signature that it knows.
	blkidFoundNothing = 2
)

// mountDisks mounts a Pod's block devices below dir, and returns a copy in which they are directories of the machine.
func mountDisks(ctx context.Context, pod *corev1.Pod, dir string) (*corev1.Pod, error) {
	if pod == nil {
		return nil, nil
	}
	pod = pod.DeepCopy()
	for v := range each(pod.Spec.Volumes) {
		if v.CSI == nil || v.CSI.VolumeAttributes[wire.DiskDevices] == "" || len(validation.IsDNS1123Label(v.Name)) > 0 {
			continue // staticPod refuses what it does not know
		}
		data, err := mountDisk(ctx, strings.Fields(v.CSI.VolumeAttributes[wire.DiskDevices]), filepath.Join(dir, v.Name))
		if err != nil {
			return nil, fmt.Errorf("volume %q: %w", v.Name, err)
		}
		// With this type, a Pod whose disk is not mounted does not start, rather than write to the root volume.
		v.VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: data, Type: new(corev1.HostPathDirectory)}}
	}
	return pod, nil
}

// mountDisk can be repeated. It returns the directory for the Pod's files.
func mountDisk(ctx context.Context, paths []string, dir string) (string, error) {
	if !mounted(dir) {
		if err := wait.PollUntilContextTimeout(ctx, pollInterval, devicePatience, true, func(context.Context) (bool, error) {
			return slices.ContainsFunc(paths, exists), nil
		}); err != nil {
			return "", fmt.Errorf("the machine has no device at %s yet", strings.Join(paths, " or "))
		}
		device := paths[max(slices.IndexFunc(paths, exists), 0)]
		// A large disk may take longer to format than the caller waits.
		if err := formatIfBlank(context.WithoutCancel(ctx), device); err != nil {
			return "", err
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", err
		}
		if err := unix.Mount(device, dir, diskType, unix.MS_NODEV|unix.MS_NOSUID, ""); err != nil {
			return "", wire.Errorf(wire.CodeInvalid, "mounting the disk at %s, which was left as it is: %v", device, err)
		}
	}
	data := filepath.Join(dir, diskData)
	if err := os.Mkdir(data, 0o700); errors.Is(err, os.ErrExist) {
		return data, nil
	} else if err != nil {
		return "", err
	}
	return data, os.Chmod(data, 0o777) // like an emptyDir, since the image may run as anyone
}

// formatIfBlank formats only a device on which blkid finds no file system and no partition table.
func formatIfBlank(ctx context.Context, device string) error {
	// blkid also finds nothing on a device that it cannot read.
	file, err := os.Open(device)
	if err != nil {
		return err
	}
	_, err = file.ReadAt(make([]byte, 1<<20), 0)
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("reading the disk: %w", err)
	}
	_, err = output(ctx, "blkid", "-p", device)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == blkidFoundNothing {
		_, err = output(ctx, "mkfs."+diskType, "-q", "-m0", device)
	}
	return err
}

// flushDisks writes out what a finished Pod has left in memory. The instance may be ended once its status says so.
func flushDisks(dir string) {
	entries, _ := os.ReadDir(dir) // most Pods have no disk
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err == nil {
			err = errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
		}
		if err != nil {
			slog.Error("flushing a disk", "volume", entry.Name(), "error", err)
		}
	}
}
