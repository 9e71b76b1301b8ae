package workload

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/textfile"
)

// isHeader reports whether a row names the prompt's column.
func (f *promptFile) isHeader(row []string) bool {
	names := promptColumns
	if f.column != "" {
		names = []string{f.column}
	}
	return slices.ContainsFunc(row, func(cell string) bool { return isAmong(cell, names) })
}

// beginsWithHeader reports whether the first line is that of a table with several columns.
func (f *promptFile) beginsWithHeader(text []byte) bool {
	line, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	_, isTable := textfile.ParseHeader(string(line), func(row []string) bool {
		isSentence := slices.ContainsFunc(row, func(cell string) bool { return len(strings.Fields(cell)) > 2 })
		return len(row) > 1 && !isSentence && f.isHeader(row)
	})
	return isTable
}

func (f *promptFile) readCSV(r *bufio.Reader) error {
	header, err := textfile.FindHeader(r, f.isHeader)
	if errors.Is(err, textfile.ErrNoHeader) {
		return fmt.Errorf("expected a CSV header with %s", wantColumn(f.column))
	} else if err != nil {
		return err
	}
	for i, name := range header.Names {
		if name != "" && isAmong(name, header.Names[:i]) {
			return fmt.Errorf("the header has two columns named %.40q; rename one", name)
		}
	}
	return header.Rows(r, func(row []string) error {
		e := entry{fields: openai.Fields{}, isRow: true}
		for i, name := range header.Names {
			cell := ""
			if i < len(row) {
				cell = row[i]
			}
			if !utf8.ValidString(cell) {
				return errEncoding
			}
			if name == "" {
				continue
			}
			if e.fields[name], err = cellValue(name, cell, header.Comma); err != nil {
				return err
			}
		}
		return f.add(&e)
	})
}

// numberColumns are those of requestColumns that can hold a fraction.
var numberColumns = []string{"temperature", "top_p", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"}

// cellValue gives a cell as JSON. It is text, but for a field of a request and for a list in JSON.
func cellValue(column, cell string, comma rune) (json.RawMessage, error) {
	isField := isAmong(column, requestColumns) || isAmong(column, lengthColumns)
	isList := strings.HasPrefix(cell, "[{") || strings.HasPrefix(cell, "[") && isAmong(column, []string{"messages", "conversations", "documents", "turns"})
	if isAmong(column, numberColumns) && cell != "" {
		if comma != ',' { // Where commas do not separate fields, one may be the decimal mark.
			cell = strings.Replace(cell, ",", ".", 1)
		}
		if json.Unmarshal([]byte(cell), new(float64)) != nil {
			return nil, fmt.Errorf("%s is %.40q; expected a number such as 0.5", column, cell)
		}
	}
	switch {
	case cell == "":
		return nil, nil
	case isField && isAmong(cell, []string{"true", "false"}):
		return json.RawMessage(strings.ToLower(cell)), nil
	case (isField || isList) && json.Valid([]byte(cell)):
		return json.RawMessage(cell), nil
	default:
		return jsonString(cell), nil
	}
}
