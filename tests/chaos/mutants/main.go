// Command mutants shows that tests/chaos can fail. It breaks one design rule at a time, in an overlay that leaves
// the tree alone, and expects a run to name the promise that the rule keeps. Its arguments are the rules to break.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type mutant struct {
	rule, how string
	edits     []edit
	// breaks is one of the promises in verdict_test.go.
	breaks string
}

// edit replaces a text that occurs once in a file.
type edit struct{ file, old, new string }

var mutants = []mutant{{
	rule: "1", how: "the sweep wants only the instances that its own process remembers",
	edits: []edit{{
		"controllers/nodeclaim/sweep.go", "wants(byUID[instance.Key.Claim], instance)",
		"wants(byUID[instance.Key.Claim], instance) && byUID[instance.Key.Claim].Spec.AttemptTime.After(s.started)",
	}},
	breaks: "no healthy Pod is failed",
}, {
	rule: "2", how: "the saved attempt is not EC2's idempotency key, and a launch is repeated without a look for it",
	edits: []edit{
		{"providers/aws/launch.go", "new(req.Key.Token())", "new(fmt.Sprint(time.Now().UnixNano()))"},
		{"controllers/nodeclaim/launch.go", "c.doubted(); doubted {", "c.doubted(); doubted && false {"},
	},
	breaks: "a saved attempt has one instance",
}, {
	rule: "3", how: "an instance is taken for gone once it has been told to end",
	edits:  []edit{{"controllers/nodeclaim/release.go", "return after.lookUp(ctx)", "return providers.Instance{State: providers.Gone}, nil"}},
	breaks: "a claim outlasts its instance",
}, {
	rule: "4", how: "a Pod is ungated as soon as it has a claim",
	edits:  []edit{{"controllers/placement/controller.go", "claim.Status.Phase == v1alpha1.ClaimBound", "true"}},
	breaks: "a Pod is ungated onto an instance",
}, {
	rule: "5", how: "a Pod is launched although a Secret that it names is missing",
	edits: []edit{{
		"controllers/placement/check.go", `holdf(v1alpha1.ReasonMissingReference, "%v", missing)`, "nil\n_ = missing\nreturn nil, nil",
	}},
	breaks: "nothing is launched for a Pod that cannot run",
}}

func main() {
	chosen := slices.DeleteFunc(mutants, func(m mutant) bool { return len(os.Args) > 1 && !slices.Contains(os.Args[1:], m.rule) })
	if len(chosen) < len(os.Args)-1 {
		fmt.Fprintln(os.Stderr, "usage: mutants [1|2|3|4|5]...")
		os.Exit(2)
	}
	code := 0
	for _, m := range chosen {
		fmt.Printf("Rule %s: %s\n", m.rule, m.how)
		if err := m.expose(); err != nil {
			fmt.Println("  NOT CAUGHT:", err)
			code = 1
		}
	}
	os.Exit(code)
}

var breach = regexp.MustCompile(`broken \d+ times: ([^:]+):.*`)

func (m mutant) expose() error {
	dir, err := os.MkdirTemp("", "nebula-mutant-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	overlay, err := m.overlay(dir)
	if err != nil {
		return err
	}
	test := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-timeout=30m", "./tests/chaos")
	// A run that fails keeps its logs, which nobody needs here.
	test.Env = append(os.Environ(), "TMPDIR="+dir, "NEBULA_CHAOS_PLAN=mutant")
	output, _ := test.CombinedOutput()

	var broken []string
	for _, match := range breach.FindAllStringSubmatch(string(output), -1) {
		if !slices.Contains(broken, match[1]) {
			broken = append(broken, match[1])
			fmt.Println(" ", match[0])
		}
	}
	if !slices.Contains(broken, m.breaks) {
		return fmt.Errorf("the run did not break %q:\n%s", m.breaks, bytes.TrimSpace(output))
	}
	return nil
}

// overlay writes the broken files, and returns the path of the description that go test takes.
func (m mutant) overlay(dir string) (string, error) {
	replace := map[string]string{}
	for i, e := range m.edits {
		source, err := os.ReadFile(e.file)
		if err != nil {
			return "", err
		}
		if strings.Count(string(source), e.old) != 1 {
			return "", fmt.Errorf("%s no longer has %q exactly once; update tests/chaos/mutants", e.file, e.old)
		}
		replace[e.file] = filepath.Join(dir, fmt.Sprintf("broken-%d.go", i))
		if err := os.WriteFile(replace[e.file], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600); err != nil {
			return "", err
		}
	}
	overlay := filepath.Join(dir, "overlay.json")
	description, err := json.Marshal(struct{ Replace map[string]string }{replace})
	return overlay, errors.Join(err, os.WriteFile(overlay, description, 0o600))
}
