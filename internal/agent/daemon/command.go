// Package daemon is the agent where it shares the Pod's container: "agent serve" supervises the Pod, and
// "agent connect" starts that daemon and relays to it. Package host is the agent of a virtual machine.
package daemon

import (
	"errors"
	"flag"
	"os"
	"path/filepath"

	"github.com/nebula/nebula/internal/agent/supervisor"
)

var errUsage = errors.New("usage: agent connect --dir DIR")

// Main runs the command in args, which leaves out the program's name. The command line sets the options' Dir and OwnsHostname.
func Main(args []string, options supervisor.Options) error {
	if len(args) == 0 {
		return errUsage
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	dir := flags.String("dir", "", "the directory for the agent's socket, state and logs")
	if args[0] == "serve" {
		flags.BoolVar(&options.OwnsHostname, "owns-hostname", false, "the process has a UTS namespace to itself")
	}
	if flags.Parse(args[1:]) != nil || *dir == "" || flags.NArg() > 0 {
		return errUsage
	}
	var err error
	if options.Dir, err = filepath.Abs(*dir); err != nil {
		return err
	}
	switch args[0] {
	case "connect":
		return connect(options.Dir, os.Stdin, os.Stdout)
	case "serve":
		return serve(options)
	}
	return errUsage
}
