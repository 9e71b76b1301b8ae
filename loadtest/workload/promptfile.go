package workload

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/textfile"
)

var errEncoding = errors.New("expected UTF-8; save the file in that encoding")

// A promptFile gathers the entries of a file. It keeps only what will be sent,
// which is a small part of a ShareGPT file.
type promptFile struct {
	maxTurns int
	// column, unless empty, names where the prompt is.
	column string

	prompts []prompt
	skipped int
	// api is the one that the entries are written for, if they say.
	api openai.API
	// models holds those that entries name, and unsent the columns that are left out.
	models, unsent map[string]bool
}

func newPromptFile(o Options) *promptFile {
	return &promptFile{maxTurns: o.Turns, column: o.PromptColumn, models: map[string]bool{}, unsent: map[string]bool{}}
}

func readPromptFile(o Options) (f *promptFile, err error) {
	if f = newPromptFile(o); isParquet(o.PromptFile) {
		if err = f.readParquet(o.PromptFile); err != nil {
			err = fmt.Errorf("%s: %w", o.PromptFile, err)
		}
	} else {
		extension := strings.ToLower(filepath.Ext(o.PromptFile))
		_, err = textfile.Read(o.PromptFile, func(r *bufio.Reader) (*promptFile, error) { return f, f.readText(r, extension) })
	}
	if err == nil && len(f.prompts) == 0 {
		err = fmt.Errorf("%s: the file has no prompts", o.PromptFile)
	}
	return f, err
}

// These tell JSON from text that merely begins with a bracket, such as "[INST]".
var (
	listStart   = regexp.MustCompile(`^\s*\[\s*([{"\]]|$)`)
	objectStart = regexp.MustCompile(`^\s*\{\s*["'}]`)
)

// readText tells the format from the content, and from the extension where that leaves a doubt.
func (f *promptFile) readText(r *bufio.Reader, extension string) error {
	head, _ := r.Peek(r.Size()) // An error recurs when r is read.
	isNamedJSON := extension == ".json" || extension == ".jsonl" || extension == ".ndjson"
	isNamedTable := extension == ".csv" || extension == ".tsv"
	switch {
	case listStart.Match(head), isNamedJSON && textfile.First(r) == '[':
		return textfile.Items(r, f.addJSON)
	case objectStart.Match(head), isNamedJSON:
		return textfile.Lines(r, f.addJSON)
	case bytes.ContainsRune(head, '\r') && !bytes.ContainsRune(head, '\n'):
		return errors.New("line 1 ends in a lone carriage return; save the file with LF or CRLF")
	case isNamedTable, f.column != "", f.beginsWithHeader(head):
		return f.readCSV(r)
	default:
		return textfile.Lines(r, f.addLine)
	}
}

func (f *promptFile) addLine(line []byte) error {
	if !utf8.Valid(line) {
		return errEncoding
	}
	f.prompts = append(f.prompts, oneTurn(user(string(line))))
	return nil
}

// addJSON takes a string, an object, or a line of a batch file.
func (f *promptFile) addJSON(data []byte) error {
	if !utf8.Valid(data) {
		return errEncoding
	}
	var e entry
	if data[0] == '"' {
		data = fmt.Appendf(nil, `{%s:%s}`, jsonString(cmp.Or(f.column, "prompt")), data)
	}
	err := json.Unmarshal(data, &e.fields)
	if _, isBroken := errors.AsType[*json.SyntaxError](err); isBroken {
		return fmt.Errorf("%w; expected a whole JSON object on one line", err)
	} else if err != nil {
		return errors.New("expected a JSON object or a string")
	}
	if err := e.unwrapBatch(); err != nil {
		return err
	}
	return f.add(&e)
}

// add takes an entry of any format.
func (f *promptFile) add(e *entry) error {
	p, err := e.prompt(f.column, f.maxTurns)
	if err != nil {
		return err
	}
	if p.turns == nil {
		f.skipped++
		return nil
	}
	if f.api = cmp.Or(f.api, e.api); e.api != "" && e.api != f.api {
		return fmt.Errorf("this is a request for %s, after some for %s; give each API a file of its own", e.api, f.api)
	}
	length, err := e.outputTokens()
	if err != nil {
		return err
	}
	for i := range p.turns {
		p.turns[i].outputTokens = length
	}
	p.fields = e.requestFields(f.unsent)
	if model, isNamed := p.fields["model"]; isNamed {
		var name string
		if json.Unmarshal(model, &name) != nil {
			return errors.New("expected model to be a string")
		}
		f.models[name] = true
	}
	f.prompts = append(f.prompts, p)
	return nil
}

func jsonString(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // Every string has a JSON form.
	return quoted
}
