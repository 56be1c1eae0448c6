// Package docs checks the documentation against the files and the messages that it names.
package docs

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/russross/blackfriday/v2"
)

var checkout = os.DirFS("../..")

func TestRelativeLinksResolve(t *testing.T) {
	g := NewWithT(t)
	pages := files(g, ".md", "README.md", "docs", "examples", "charts")
	linked := map[string]bool{"README.md": true}
	for _, page := range pages {
		for _, link := range find(parse(g, page), blackfriday.Link, blackfriday.Image) {
			target, err := url.Parse(string(link.Destination))
			g.Expect(err).NotTo(HaveOccurred(), page)
			if target.IsAbs() {
				continue
			}
			file := page
			if target.Path != "" {
				file = path.Join(path.Dir(page), target.Path)
				linked[file] = true
			}
			if _, err := fs.Stat(checkout, file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if target.Fragment != "" && !slices.Contains(anchors(parse(g, file)), target.Fragment) {
				t.Errorf("%s links to %s, but %s has no such heading", page, target, file)
			}
		}
	}
	for _, page := range files(g, ".md", "docs") {
		g.Expect(linked[page]).To(BeTrue(), "no page links to %s", page)
	}
}

// In the column "Nebula says", code is a quotation. Dots and words in capitals stand for what varies.
func TestTablesQuoteWhatNebulaSays(t *testing.T) {
	g := NewWithT(t)
	said, varies := messages(g), regexp.MustCompile(`\.\.\.|\b[A-Z]{4,}\b`)
	g.Expect(quotations(parse(g, "docs/troubleshooting.md"))).NotTo(BeEmpty())
	for _, page := range files(g, ".md", "docs") {
		for _, quotation := range quotations(parse(g, page)) {
			for _, words := range varies.Split(quotation, -1) {
				if !strings.Contains(said, strings.TrimSpace(words)) {
					t.Errorf("%s quotes %q, which is in neither the code nor the chart", page, words)
				}
			}
		}
	}
}

func quotations(page *blackfriday.Node) (quotes []string) {
	for _, table := range find(page, blackfriday.Table) {
		rows := find(table, blackfriday.TableRow)
		if text(rows[0].FirstChild) != "Nebula says" {
			continue
		}
		for _, row := range rows[1:] {
			for _, code := range find(row.FirstChild, blackfriday.Code) {
				quotes = append(quotes, text(code))
			}
		}
	}
	return quotes
}

// messages returns the chart's templates and the product's string literals.
func messages(g *WithT) string {
	var all []string
	for _, file := range files(g, "", "charts/nebula/templates") {
		all = append(all, string(read(g, file)))
	}
	for _, file := range files(g, ".go", "api", "cmd", "controllers", "internal", "providers", "webhooks") {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		var s scanner.Scanner
		source := read(g, file)
		s.Init(token.NewFileSet().AddFile(file, -1, len(source)), source, nil, 0)
		for _, kind, literal := s.Scan(); kind != token.EOF; _, kind, literal = s.Scan() {
			if kind == token.STRING {
				value, err := strconv.Unquote(literal)
				g.Expect(err).NotTo(HaveOccurred(), file)
				all = append(all, value)
			}
		}
	}
	return strings.Join(all, "\n")
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// anchors names a page's headings as GitHub does.
func anchors(page *blackfriday.Node) (names []string) {
	seen := map[string]int{}
	for _, heading := range find(page, blackfriday.Heading) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(text(heading)), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name += "-" + strconv.Itoa(seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

func files(g *WithT, suffix string, roots ...string) (names []string) {
	for _, root := range roots {
		g.Expect(fs.WalkDir(checkout, root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && strings.HasSuffix(name, suffix) {
				names = append(names, name)
			}
			return err
		})).To(Succeed())
	}
	return names
}

func read(g *WithT, file string) []byte {
	content, err := fs.ReadFile(checkout, file)
	g.Expect(err).NotTo(HaveOccurred())
	return content
}

func parse(g *WithT, page string) *blackfriday.Node {
	const github = blackfriday.Tables | blackfriday.FencedCode | blackfriday.NoIntraEmphasis | blackfriday.SpaceHeadings
	return blackfriday.New(blackfriday.WithExtensions(github)).Parse(read(g, page))
}

func find(root *blackfriday.Node, types ...blackfriday.NodeType) (nodes []*blackfriday.Node) {
	root.Walk(func(node *blackfriday.Node, entering bool) blackfriday.WalkStatus {
		if entering && slices.Contains(types, node.Type) {
			nodes = append(nodes, node)
		}
		return blackfriday.GoToNext
	})
	return nodes
}

func text(node *blackfriday.Node) string {
	var all []byte
	for _, leaf := range find(node, blackfriday.Text, blackfriday.Code) {
		all = append(all, leaf.Literal...)
	}
	return string(all)
}
