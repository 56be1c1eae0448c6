package manifest

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ReadPaths reads files, the YAML and JSON files in folders, and for "-" standard input.
func ReadPaths(paths []string, recursive bool, stdin io.Reader) (objects []*unstructured.Unstructured, _ error) {
	read := func(name string, r io.Reader) error {
		found, err := Read(r)
		if objects = append(objects, found...); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	readFile := func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return read(path, file)
	}
	for _, path := range paths {
		var err error
		switch info, _ := os.Stat(path); {
		case path == "-":
			err = read("standard input", stdin)
		case strings.HasPrefix(path, "http://"), strings.HasPrefix(path, "https://"):
			err = fmt.Errorf("%s is a URL; download it, and pipe it to -f -", path)
		case info == nil || !info.IsDir():
			err = readFile(path)
		default:
			err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
				switch {
				case err != nil:
					return fmt.Errorf("%s: %w", path, err)
				case entry.IsDir() && name != "." && !recursive:
					return fs.SkipDir
				case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
					return nil
				}
				return readFile(filepath.Join(path, name))
			})
		}
		if err != nil {
			return nil, err
		}
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("there is no Kubernetes object in %s", strings.Join(paths, ", "))
	}
	return objects, nil
}
