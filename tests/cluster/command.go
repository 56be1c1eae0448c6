package cluster

import (
	"fmt"
	"os/exec"
	"strings"
)

// Output returns a command's standard output, and an error that quotes its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(stdout), err
}
