package awsauth

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

const (
	keyRoles = "mapRoles"
	nodeUser = "system:node:{{EC2PrivateDNSName}}"
)

var nodeGroups = []string{"system:bootstrappers", "system:nodes"}

// entry is read as the authenticator reads it: through JSON, so in any letter case.
type entry struct {
	RoleARN  string   `json:"rolearn" yaml:"rolearn"`
	Username string   `json:"username" yaml:"username"`
	Groups   []string `json:"groups" yaml:"groups"`
}

func nodeEntry(arn string) entry { return entry{RoleARN: arn, Username: nodeUser, Groups: nodeGroups} }

func (e entry) is(arn string) bool { return strings.EqualFold(e.RoleARN, arn) }

func (e entry) admitsNodes() bool {
	return strings.HasPrefix(e.Username, "system:node:") && slices.Contains(e.Groups, "system:nodes")
}

// parse returns the roles of a ConfigMap that is well formed throughout.
func parse(data map[string]string) ([]entry, error) {
	malformed := func(key string, err error) error {
		return fmt.Errorf("its %s is malformed; correct it by hand: %w", key, err)
	}
	if err := yaml.Unmarshal([]byte(data["mapUsers"]), new([]entry)); err != nil {
		return nil, malformed("mapUsers", err)
	}
	if err := yaml.Unmarshal([]byte(data["mapAccounts"]), new([]string)); err != nil {
		return nil, malformed("mapAccounts", err)
	}
	roles, err := entries(data[keyRoles])
	if err != nil {
		return nil, malformed(keyRoles, err)
	}
	return roles, nil
}

func entries(text string) (roles []entry, _ error) {
	if _, err := list(text); err != nil {
		return nil, err
	}
	// A repeated key is the mark of a lost dash, which has merged two entries.
	if _, err := yaml.YAMLToJSONStrict([]byte(text)); err != nil {
		return nil, err
	}
	return roles, yaml.Unmarshal([]byte(text), &roles)
}

// list returns the text's one document, which is a sequence.
func list(text string) (*yamlv3.Node, error) {
	var document yamlv3.Node
	decoder := yamlv3.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return &yamlv3.Node{Kind: yamlv3.SequenceNode}, nil
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(new(yamlv3.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more than one YAML document")
	}
	switch root := document.Content[0]; {
	case root.Kind == yamlv3.SequenceNode:
		return root, nil
	case root.Tag == "!!null":
		return &yamlv3.Node{Kind: yamlv3.SequenceNode}, nil
	}
	return nil, errors.New("it is not a list")
}

// appendEntry adds lines to well-formed text. Only a list that cannot take lines, such as JSON, is written anew.
func appendEntry(text, arn string) (string, error) {
	before, _ := entries(text)
	sequence, _ := list(text)
	var added yamlv3.Node
	if err := added.Encode(nodeEntry(arn)); err != nil {
		return "", err
	}
	indent, newline := strings.Repeat(" ", max(sequence.Column-1, 0)), "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	var spliced strings.Builder
	spliced.WriteString(text)
	if text != "" && !strings.HasSuffix(text, "\n") {
		spliced.WriteString(newline)
	}
	for line := range strings.Lines(encode(&yamlv3.Node{Kind: yamlv3.SequenceNode, Content: []*yamlv3.Node{&added}})) {
		spliced.WriteString(indent + strings.TrimSuffix(line, "\n") + newline)
	}
	sequence.Content, sequence.Style = append(sequence.Content, &added), 0
	return firstThatMeans(append(before, nodeEntry(arn)), spliced.String(), encode(sequence))
}

// removeEntry cuts a node entry's lines out of well-formed text. An entry that someone has made their own stays.
func removeEntry(text, arn string) (string, error) {
	roles, _ := entries(text)
	sequence, _ := list(text)
	i := slices.IndexFunc(roles, func(e entry) bool {
		return e.is(arn) && e.Username == nodeUser && slices.Equal(slices.Sorted(slices.Values(e.Groups)), nodeGroups)
	})
	if i < 0 || i >= len(sequence.Content) {
		return text, nil
	}
	lines, item := slices.Collect(strings.Lines(text)), sequence.Content[i]
	cut := slices.Delete(lines, min(item.Line-1, len(lines)), min(lastLine(item), len(lines)))
	sequence.Content = slices.Delete(sequence.Content, i, i+1)
	return firstThatMeans(slices.Delete(roles, i, i+1), strings.Join(cut, ""), encode(sequence))
}

func lastLine(node *yamlv3.Node) int {
	last := node.Line
	for _, child := range node.Content {
		last = max(last, lastLine(child))
	}
	return last
}

// encode returns nothing on an error, which firstThatMeans then passes over.
func encode(node *yamlv3.Node) string {
	var text bytes.Buffer
	encoder := yamlv3.NewEncoder(&text)
	encoder.SetIndent(2)
	if errors.Join(encoder.Encode(node), encoder.Close()) != nil {
		return ""
	}
	return text.String()
}

// firstThatMeans reads each candidate back, so that no edit can change who else is admitted.
func firstThatMeans(want []entry, candidates ...string) (string, error) {
	for _, text := range candidates {
		if got, err := entries(text); err == nil && (len(got)+len(want) == 0 || reflect.DeepEqual(got, want)) {
			return text, nil
		}
	}
	return "", fmt.Errorf("its %s cannot be edited without changing other entries; write it as a plain YAML list", keyRoles)
}
