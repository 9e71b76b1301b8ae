package manual

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark/ast"
	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A line is a call of one of our commands in some file.
type line struct {
	file string
	args []string
	// mention marks one inside a sentence, which may leave out what is required.
	mention bool
}

func (l line) String() string { return l.file + ": " + strings.Join(l.args, " ") }

func allLines(t *testing.T) (lines []line) {
	t.Helper()
	for _, file := range sources(t) {
		if strings.HasPrefix(file, chart+"/templates/") {
			continue // They are not YAML until Helm has run. The plain manifests have their commands.
		}
		if path.Ext(file) == ".md" || strings.HasPrefix(file, "deploy/") || strings.HasPrefix(file, ".github/") {
			lines = append(lines, linesOf(t, file, read(t, file))...)
		}
	}
	return lines
}

func TestCommandLinesParse(t *testing.T) {
	for _, l := range allLines(t) {
		flag := "--parse-only"
		if l.mention {
			flag = "--help" // Unknown flags and commands are refused before it acts.
		}
		if said, err := ours(t, slices.Insert(l.args, 1, flag)...).CombinedOutput(); err != nil {
			t.Errorf("%s\n%s", l, said)
		}
	}
}

func TestBadCommandLinesDoNotParse(t *testing.T) {
	for _, text := range []string{
		"booster --parse-only up --engine",
		"booster-analyze --parse-only --format pdf",
		"booster-loadtest --parse-only run",
		"booster-launch --help start",
		"booster-exporter --help --engine",
	} {
		if ours(t, strings.Fields(text)...).Run() == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestLinesAreFoundInEveryKindOfFile(t *testing.T) {
	for file, content := range map[string]string{
		"block.md":     "```sh\ntrue && A=1 bin/booster \\\n up 'a b' | cat # booster demo\n```\n```text\nbooster sim\n```",
		"loop.md":      "```sh\nfor c in up sim; do booster $c 'a b'; done\n```",
		"mention.md":   "Run `booster up 'a b'`, with `booster.yaml`.",
		"step.md":      "```yaml\n- run: sudo booster up 'a b'\n```",
		"pod.yaml":     "a: 1\n---\n- {command: [booster], args: [up, a b]}",
		"sidecar.yaml": `command: [sh, -c, 'exec booster up "a b"']`,
		"a.service":    "[Service]\nExecStart=booster up 'a b' $FLAGS",
		"Dockerfile":   "FROM a\nENTRYPOINT [\"booster\", \"up\"]\nCMD [\"a b\"]\nFROM b",
	} {
		lines := linesOf(t, file, []byte(content))
		if len(lines) != 1 || !cmp.Equal(lines[0].args, []string{"booster", "up", "a b"}) {
			t.Errorf("%s: found %v", file, lines)
		}
	}
}

// A finder gathers the lines of one file.
type finder struct {
	t       *testing.T
	file    string
	mention bool
	lines   []line
}

func linesOf(t *testing.T, file string, content []byte) []line {
	f := finder{t: t, file: file}
	switch ext := path.Ext(file); {
	case ext == ".md":
		f.markdown(content)
	case ext == ".yaml" || ext == ".yml":
		f.yaml(content)
	case ext == ".service":
		for _, match := range regexp.MustCompile(`(?m)^Exec\w+=(.*)`).FindAllSubmatch(content, -1) {
			f.shell(string(match[1]))
		}
	case path.Base(file) == "Dockerfile":
		f.dockerfile(string(content))
	}
	return f.lines
}

func (f *finder) markdown(source []byte) {
	for node := range markdownNodes(source) {
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			switch string(node.Language(source)) {
			case "sh", "bash":
				f.shell(string(node.Lines().Value(source)))
			case "yaml":
				f.yaml(node.Lines().Value(source))
			}
		case *ast.CodeSpan:
			text := plainText(node, source)
			if name, _, hasMore := strings.Cut(text, " "); hasMore && slices.Contains(commands, path.Base(name)) {
				f.mention = true
				f.shell(text)
				f.mention = false
			}
		}
	}
}

func (f *finder) yaml(content []byte) {
	for _, document := range yamlDocuments(f.t, content) {
		f.yamlNode(document)
	}
}

func yamlDocuments(t *testing.T, content []byte) (documents []*yaml.Node) {
	t.Helper()
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents
		} else if err != nil {
			t.Fatalf("%v in\n%.300s", err, content)
		}
		documents = append(documents, &document)
	}
}

// yamlNode finds the commands of containers, and the steps of workflows.
func (f *finder) yamlNode(node *yaml.Node) {
	var args []string
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		switch key, value := node.Content[i].Value, node.Content[i+1]; key {
		case "run", "command", "args":
			f.shell(value.Value)
			for _, word := range value.Content {
				args = append(args, word.Value)
			}
		}
	}
	f.call(args)
	for _, child := range node.Content {
		f.yamlNode(child)
	}
}

func (f *finder) dockerfile(content string) {
	for stage := range strings.SplitSeq(content, "\nFROM ") {
		var args []string
		for _, match := range regexp.MustCompile(`(?m)^(?:ENTRYPOINT|CMD) (.*)`).FindAllStringSubmatch(stage, -1) {
			var words []string
			check(f.t, json.Unmarshal([]byte(match[1]), &words))
			args = append(args, words...)
		}
		f.call(args)
	}
}

// shell finds the calls in a script. A loop's variable has its first value, a
// unit's FLAGS is empty, and anything else that the shell would work out is 1.
func (f *finder) shell(script string) {
	tree, err := syntax.NewParser().Parse(strings.NewReader(script), f.file)
	check(f.t, err)
	known := map[string]string{"FLAGS": "", "IFS": " "}
	standIns := &expand.Config{
		Env: expand.FuncEnviron(func(name string) string {
			if value, ok := known[name]; ok {
				return value
			}
			return "1"
		}),
		CmdSubst:  func(w io.Writer, _ *syntax.CmdSubst) error { _, err := io.WriteString(w, "1"); return err },
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "1", nil },
	}
	fields := func(words []*syntax.Word) []string {
		fields, err := expand.Fields(standIns, words...)
		check(f.t, err)
		return fields
	}
	syntax.Walk(tree, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.WordIter:
			if values := fields(node.Items); len(values) > 0 {
				known[node.Name.Value] = values[0]
			}
		case *syntax.CallExpr:
			f.call(fields(node.Args))
		}
		return true
	})
}

func (f *finder) call(args []string) {
	if len(args) == 3 && args[0] == "sh" && args[1] == "-c" {
		f.shell(args[2])
		return
	}
	wrappers := []string{"docker", "env", "exec", "kubectl", "sudo", "timeout"}
	at := slices.IndexFunc(args, func(word string) bool { return slices.Contains(commands, path.Base(word)) })
	if at == 0 || at > 0 && slices.Contains(wrappers, args[0]) {
		f.lines = append(f.lines, line{f.file, slices.Concat([]string{path.Base(args[at])}, args[at+1:]), f.mention})
	}
}
