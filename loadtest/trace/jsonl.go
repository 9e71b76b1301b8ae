package trace

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"gpubooster/loadtest/textfile"
)

// A jsonRow holds the fields of a line, as written.
type jsonRow struct {
	timestamp, input, output, chat, parent string
	blocks                                 gjson.Result
}

func parseRow(line []byte) (jsonRow, error) {
	const want = "expected one whole JSON object a line"
	var row jsonRow
	if line[0] != '{' || !json.Valid(line) {
		if err := json.Unmarshal(line, new(json.RawMessage)); err != nil {
			return row, fmt.Errorf("%s: %w", want, err)
		}
		return row, errors.New(want)
	}
	gjson.ParseBytes(line).ForEach(func(key, value gjson.Result) bool {
		text := strings.Trim(value.Raw, `"`)
		if value.Type == gjson.Null {
			return true
		}
		switch strings.ToLower(key.Str) {
		case "timestamp":
			row.timestamp = text
		case "input_length":
			row.input = text
		case "output_length":
			row.output = text
		case "chat_id":
			row.chat = text
		case "parent_chat_id":
			row.parent = text
		case "hash_ids":
			row.blocks = value
		}
		return true
	})
	return row, nil
}

// A jsonReader reads Mooncake's and Bailian's traces.
type jsonReader struct {
	Trace
	blockTokens int
	unit        time.Duration
	chats       sessions
	ids         []int64 // Scratch space.
}

func readJSONL(r *bufio.Reader) (*Trace, error) {
	j := jsonReader{chats: sessions{}}
	err := textfile.Lines(r, j.add)
	return new(j.Trace), err
}

func (j *jsonReader) add(line []byte) error {
	row, err := parseRow(line)
	if err != nil {
		return err
	}
	switch {
	case j.Format != "":
	case row.input == "":
		return errors.New("expected a Mooncake or Bailian trace, with timestamp, input_length, output_length and hash_ids")
	case row.chat != "":
		j.Format, j.blockTokens, j.unit = Bailian, 16, time.Second
	default:
		j.Format, j.blockTokens, j.unit = Mooncake, 512, time.Millisecond
	}

	r := Request{Session: len(j.Requests)}
	if r.At, err = offset("timestamp", row.timestamp, j.unit); err != nil {
		return err
	}
	if r.InputTokens, err = tokens("input_length", row.input); err != nil {
		return err
	}
	if r.OutputTokens, err = tokens("output_length", row.output); err != nil {
		return err
	}
	if row.blocks.Exists() {
		if r.Blocks, err = j.blocks(row.blocks, r.InputTokens); err != nil {
			return err
		}
		j.BlockTokens = j.blockTokens
	}
	if j.Format == Bailian {
		if row.chat == "" {
			return unexpected("chat_id", "", "one on every line of a Bailian trace")
		}
		if row.parent != "" && row.parent != "-1" {
			r.Session = j.chats.of(strings.Clone(row.parent), r.Session)
		}
		j.chats[strings.Clone(row.chat)] = r.Session
	}
	j.Requests = append(j.Requests, r)
	return nil
}

// blocks parses the ids of a prompt. Their number is checked, since a trace cut
// into blocks of another size would replay with the wrong reuse.
func (j *jsonReader) blocks(list gjson.Result, inputTokens int) ([]int64, error) {
	if !list.IsArray() {
		return nil, unexpected("hash_ids", list.Raw, "a list of whole numbers")
	}
	j.ids = j.ids[:0]
	if items := strings.TrimSpace(list.Raw[1 : len(list.Raw)-1]); items != "" {
		for item := range strings.SplitSeq(items, ",") {
			id, err := blockID(strings.TrimSpace(item))
			if err != nil {
				return nil, unexpected("an id in hash_ids", strings.TrimSpace(item), "a whole number of 64 bits")
			}
			j.ids = append(j.ids, id)
		}
	}
	whole, all := inputTokens/j.blockTokens, (inputTokens+j.blockTokens-1)/j.blockTokens
	if n := len(j.ids); n != whole && n != all {
		return nil, fmt.Errorf("hash_ids has %d ids for %d tokens; expected %d, since a %s block has %d tokens",
			n, inputTokens, all, j.Format, j.blockTokens)
	}
	return slices.Clone(j.ids), nil
}

// blockID parses a signed or unsigned id.
func blockID(text string) (int64, error) {
	if strings.HasPrefix(text, "-") {
		return strconv.ParseInt(text, 10, 64)
	}
	id, err := strconv.ParseUint(text, 10, 64)
	return int64(id), err
}
