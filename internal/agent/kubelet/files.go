package kubelet

import (
	"errors"
	"os"
	"path/filepath"
)

// replaceFile writes a file all at once, and so that it survives a loss of power.
func replaceFile(path string, data []byte) error {
	dir, name := filepath.Split(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// A kubelet passes over manifests whose names begin with a dot.
	draft := filepath.Join(dir, "."+name)
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	if err := flush(draft); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, path), flush(dir))
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
