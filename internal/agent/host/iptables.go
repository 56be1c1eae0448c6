package host

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// divert sends the outgoing packets that match through a chain of rules. It may be repeated.
func divert(ctx context.Context, iptables, table, chain string, match []string, rules ...string) error {
	// The chain is replaced in one step, so a running Pod never finds it empty.
	appended := "\n-A " + chain + " "
	script := fmt.Sprintf("*%s\n:%s - [0:0]%s%s\nCOMMIT\n", table, chain, appended, strings.Join(rules, appended))
	if err := run(ctx, script, iptables+"-restore", "--wait", "--noflush"); err != nil {
		return err
	}
	jump := func(verb string) error {
		return run(ctx, "", iptables, slices.Concat([]string{"--wait", "--table", table, verb, "OUTPUT"}, match, []string{"-j", chain})...)
	}
	if jump("--check") == nil {
		return nil
	}
	return jump("--insert")
}

func run(ctx context.Context, input, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(output))
	}
	return nil
}
