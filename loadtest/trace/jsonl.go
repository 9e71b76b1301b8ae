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
	// The tap writes these.
	blockTokens, duration, reply, continues string
	isEstimated                             bool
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
			row.chat = withoutPointZero(text)
		case "parent_chat_id":
			row.parent = withoutPointZero(text)
		case "block_tokens":
			row.blockTokens = text
		case "duration":
			row.duration = text
		case "reply_id":
			row.reply = withoutPointZero(text)
		case "continues":
			row.continues = withoutPointZero(text)
		case "estimated":
			row.isEstimated = value.Bool()
		case "hash_ids":
			row.blocks = value
		}
		return true
	})
	return row, nil
}

// A jsonReader reads the traces that are JSON.
type jsonReader struct {
	Trace
	blockTokens int
	unit        time.Duration
	chats       sessions
	// replies has those that no request has continued yet, by reply_id.
	replies map[string]reply
	ids     []int64 // Scratch space.
}

// A reply is the end of a recorded request.
type reply struct {
	// tokens counts the prompt too.
	session, tokens int
	start, end      time.Duration
}

// readJSON takes an object a line, or one list of them.
func readJSON(r *bufio.Reader) (*Trace, error) {
	j, each := jsonReader{chats: sessions{}, replies: map[string]reply{}}, textfile.Lines
	if textfile.First(r) == '[' {
		each = textfile.Items
	}
	err := each(r, j.add)
	return new(j.Trace), err
}

// recognize takes the format from the first row.
func (j *jsonReader) recognize(row jsonRow) (err error) {
	switch {
	case row.input == "":
		return unknownError("expected a Mooncake or Bailian trace, with timestamp, input_length, output_length and hash_ids")
	case strings.HasPrefix(row.input, "{"):
		return errors.New(`expected an object for each request, found one for each column; in pandas, use to_json(orient="records")`)
	case row.chat != "":
		j.Format, j.blockTokens, j.unit = Bailian, 16, time.Second
	case row.blockTokens != "":
		j.Format, j.unit = Recorded, time.Millisecond
		if j.blockTokens, err = tokens("block_tokens", row.blockTokens); err == nil && j.blockTokens == 0 {
			err = unexpected("block_tokens", row.blockTokens, "at least 1")
		}
	default:
		j.Format, j.blockTokens, j.unit = Mooncake, 512, time.Millisecond
	}
	return err
}

// time reads a number of the format's units, or the date that pandas makes of one.
func (j *jsonReader) time(value string) (time.Duration, error) {
	if strings.Contains(value, ":") {
		return date("timestamp", value)
	}
	at, err := offset("timestamp", value, j.unit)
	// The tap counts from 1970, and a time early in that year is one that was saved again in seconds.
	const day = 24 * time.Hour
	if j.Format == Recorded && at >= 1e9*time.Millisecond && at < 100*day {
		return offset("timestamp", value, time.Second)
	}
	return at, err
}

// link joins a recorded request to the one whose reply it repeats. A reply has
// one such successor; any others only share its blocks.
func (j *jsonReader) link(r *Request, row jsonRow) error {
	earlier, found := j.replies[row.continues]
	if found && earlier.tokens <= r.InputTokens && earlier.start <= r.At {
		r.Session, r.RepeatsReply, r.Pause = earlier.session, true, max(r.At-earlier.end, 0)
		delete(j.replies, row.continues)
	}
	if row.reply == "" {
		return nil
	}
	took, err := offset("duration", row.duration, j.unit)
	j.replies[strings.Clone(row.reply)] = reply{r.Session, r.InputTokens + r.OutputTokens, r.At, r.At + took}
	return err
}

func (j *jsonReader) add(line []byte) error {
	row, err := parseRow(line)
	if j.Format == "" && line[0] == '"' {
		err = unknownError("expected an object for each request, found a string")
	} else if j.Format == "" && err == nil {
		err = j.recognize(row)
	}
	if err != nil {
		return err
	}
	if row.isEstimated {
		j.Estimated++
	}

	r := Request{Session: len(j.Requests)}
	if r.At, err = j.time(row.timestamp); err != nil {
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
	if j.Format == Recorded {
		if err := j.link(&r, row); err != nil {
			return err
		}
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
			id, err := blockID(withoutPointZero(strings.Trim(strings.TrimSpace(item), `"`)))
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

// withoutPointZero undoes what a data frame does to a column of whole numbers that has a gap.
func withoutPointZero(number string) string { return strings.TrimSuffix(number, ".0") }
