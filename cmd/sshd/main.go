// Command sshd serves one SSH connection inside a Sandbox. The manager puts it there; see docs/ssh.md.
package main

import (
	"fmt"
	"os"

	"github.com/nebula/nebula/internal/sshd"
)

func main() {
	if err := sshd.Main(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "sshd:", err)
		os.Exit(1)
	}
}
