package manual

import (
	"fmt"
	"iter"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

func TestLinksResolve(t *testing.T) {
	for _, file := range sources(t) {
		if path.Ext(file) != ".md" {
			continue
		}
		for node := range markdownNodes(read(t, file)) {
			switch node := node.(type) {
			case *ast.Link:
				checkLink(t, file, string(node.Destination))
			case *ast.Image:
				checkLink(t, file, string(node.Destination))
			}
		}
	}
}

func checkLink(t *testing.T, from, destination string) {
	t.Helper()
	link, err := url.Parse(destination)
	check(t, err)
	if link.IsAbs() {
		return
	}
	to := from
	if link.Path != "" {
		to = path.Join(path.Dir(from), link.Path)
	}
	if _, err := os.Stat(path.Join(root, to)); err != nil {
		t.Errorf("%s links to %s, which does not exist", from, destination)
	} else if link.Fragment != "" && !anchors(read(t, to))[link.Fragment] {
		t.Errorf("%s links to %s, which has no such heading", from, destination)
	}
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchors returns the names that GitHub gives to a page's headings.
func anchors(source []byte) map[string]bool {
	names := map[string]bool{}
	for node := range markdownNodes(source) {
		if node.Kind() != ast.KindHeading {
			continue
		}
		first := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(plainText(node, source)), ""), " ", "-")
		name := first
		for n := 1; names[name]; n++ {
			name = fmt.Sprintf("%s-%d", first, n)
		}
		names[name] = true
	}
	return names
}

func markdownNodes(source []byte) iter.Seq[ast.Node] {
	return descendants(goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source)))
}

func descendants(top ast.Node) iter.Seq[ast.Node] {
	return func(yield func(ast.Node) bool) {
		_ = ast.Walk(top, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // It returns our error, and we have none.
			if entering && !yield(node) {
				return ast.WalkStop, nil
			}
			return ast.WalkContinue, nil
		})
	}
}

func plainText(top ast.Node, source []byte) string {
	var b strings.Builder
	for node := range descendants(top) {
		if node, ok := node.(*ast.Text); ok {
			b.Write(node.Value(source))
		}
	}
	return strings.ReplaceAll(b.String(), "\n", " ")
}
