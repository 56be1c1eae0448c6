package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/util/exec"
	"sigs.k8s.io/yaml"
)

// errReported fails a command whose output has said why.
var errReported = exec.CodeExitError{Err: errors.New("see the output"), Code: 1}

// format is the flag --output. Empty, it is text for people.
type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "string" }

func (f *format) Set(value string) error {
	if *f = format(strings.ToLower(value)); *f != "json" && *f != "yaml" && *f != "" {
		return errors.New("use json or yaml")
	}
	return nil
}

func (f *format) bind(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "Output format: json or yaml.")
	complete(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

// complete can only fail for a flag that does not exist.
func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, with))
}

// show prints a value in the chosen format.
func show[T any](out io.Writer, f format, value T, asText func(*page)) error {
	if f == "" {
		p := &page{}
		asText(p)
		table := printers.GetNewTabWriter(out)
		_, err := io.WriteString(table, p.String())
		return errors.Join(err, table.Flush())
	}
	data, err := json.MarshalIndent(value, "", "    ")
	if data = append(data, '\n'); err == nil && f == "yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

// showList prints some items under one key, which is there even when they are none.
func showList[T any](out io.Writer, f format, key string, items []T, asText func(*page)) error {
	return show(out, f, map[string][]T{key: append([]T{}, items...)}, asText)
}

// page is lines of text, in which neighbouring rows make a table.
type page struct{ strings.Builder }

func (p *page) row(cells ...string) {
	for i := range cells {
		cells[i] = plain(cells[i])
	}
	p.WriteString(strings.TrimRight(strings.Join(cells, "\t"), "\t") + "\n")
}

func (p *page) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

var oneLine = strings.NewReplacer("\n", " ", "\t", " ")

// plain keeps other systems' words from breaking a table or steering the terminal.
func plain(text string) string { return printers.EscapeTerminal(oneLine.Replace(text)) }

func (s *session) say(format string, args ...any) {
	fmt.Fprintln(s.ErrOut, plain(fmt.Sprintf(format, args...)))
}

func (s *session) warn(warnings ...string) {
	for _, warning := range warnings {
		s.say("Warning: %s", warning)
	}
}

func dollars(amount string) string {
	if amount == "" {
		return "unknown"
	}
	return "$" + amount
}

func orDash(text string) string { return cmp.Or(text, "-") }

func plural(n int32, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
