//go:build !linux

package machine

import (
	"errors"
	"os"
)

func plugLoop(_, _ *os.File, _ string) (*os.File, error) { return nil, errors.ErrUnsupported }
