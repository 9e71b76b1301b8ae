package result

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/buger/jsonparser"
	"github.com/tidwall/gjson"

	"gpubooster/internal/jsonscan"
	"gpubooster/loadtest/textfile"
)

// BadLines says what to do about a line that is no record.
type BadLines bool

// The choices.
const (
	RefuseBadLines BadLines = false
	SkipBadLines   BadLines = true
)

// Skipped counts the lines that were left out.
type Skipped struct {
	Lines int
	// First says what was wrong with the first.
	First error
}

// ReadRecords calls each with every record of a file. Of a record only the strings
// outlast the call. A last line that is cut short, as a full disk leaves it, is
// always skipped.
func ReadRecords(path string, bad BadLines, each func(*Record)) (Skipped, error) {
	var parser recordParser
	return textfile.Read(path, func(text *bufio.Reader) (skipped Skipped, err error) {
		anyGood := false
		err = textfile.Lines(text, func(line []byte) error {
			record, err := parser.parse(line)
			switch {
			case err == nil:
				anyGood = true
				each(record)
			case bad == SkipBadLines || anyGood && errors.Is(err, io.ErrUnexpectedEOF) && textfile.First(text) == 0:
				if skipped.Lines++; skipped.First == nil {
					skipped.First = err
				}
			default:
				return err
			}
			return nil
		})
		return skipped, err
	})
}

// largest bounds every number of a record, so that no sum overflows.
const largest = 1e11

// A recordParser holds a record with the values that it points to, so that they
// take no allocation.
type recordParser struct {
	Record
	seconds               [9]float64
	effective, cached     int
	blocks                []int64
	dispatched, hasFinish bool
	err                   error
}

func (p *recordParser) parse(line []byte) (*Record, error) {
	const want = "expected one request's record a line, as a JSON object"
	*p = recordParser{blocks: p.blocks}
	if line[0] != '{' {
		return nil, errors.New(want)
	}
	if !jsonscan.ValidBytes(line) { // The parser below, the fastest, does not check.
		if err := json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage)); err != nil {
			return nil, fmt.Errorf("%s: %w", want, err)
		}
		return nil, errors.New(want)
	}
	err := jsonparser.ObjectEach(line, func(key, raw []byte, kind jsonparser.ValueType, _ int) error {
		if v := (value{raw, kind}); kind != jsonparser.Null && !p.set(key, v) {
			p.set(bytes.ToLower(key), v)
		}
		if p.err != nil {
			return fmt.Errorf("%s is %.40q; %w", key, raw, p.err)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case !p.dispatched:
		return nil, errors.New("expected a request's record, with t_dispatch_unix")
	case p.hasFinish:
	case p.Latency != nil:
		p.Finish = p.Dispatch + *p.Latency
	case p.Error != nil:
		p.Finish = p.Dispatch
	default:
		return nil, errors.New("expected t_finish_unix, latency_s or error")
	}
	return &p.Record, nil
}

// A value is a field as written, without the quotes of a string.
type value struct {
	raw  []byte
	kind jsonparser.ValueType
}

// set reports whether a record has the key.
func (p *recordParser) set(key []byte, v value) bool {
	switch string(key) {
	case "request_id":
		p.RequestID = v.text()
	case "session_id":
		p.SessionID = v.text()
	case "turn_id":
		p.TurnID = p.count(v)
	case "trace_timestamp_s":
		p.TraceTimestamp = p.optional(0, v)
	case "input_length":
		p.InputLength = p.count(v)
	case "output_length":
		p.OutputLength = p.count(v)
	case "request_type":
		p.RequestType = v.text()
	case "effective_input_length":
		p.effective, p.EffectiveInputLength = p.count(v), &p.effective
	case "cached_tokens":
		p.cached, p.CachedTokens = p.count(v), &p.cached
	case "latency_s":
		p.Latency = p.optional(1, v)
	case "ttft_s":
		p.TTFT = p.optional(2, v)
	case "tpot_s":
		p.TPOT = p.optional(3, v)
	case "actual_output_tokens":
		p.ActualOutputTokens = p.count(v)
	case "requested_output_tokens":
		p.RequestedOutputTokens = p.count(v)
	case "finish_reason":
		p.FinishReason = new(v.text())
	case "error":
		p.Error = new(v.text())
	case "t_dispatch_unix":
		p.Dispatch, p.dispatched = p.number(v), true
	case "t_first_token_unix":
		p.FirstToken = p.optional(4, v)
	case "t_finish_unix":
		p.Finish, p.hasFinish = p.number(v), true
	case "proxy_request_id":
		p.ProxyID = new(v.text())
	case "endpoint_url":
		p.EndpointURL = v.text()
	case "trace_hash_ids":
		p.BlockIDs = p.ids(v)
	case "cause":
		p.Cause = v.text()
	case "requested_input_tokens":
		p.RequestedInputTokens = p.count(v)
	case "first_answer_s":
		p.FirstAnswer = p.optional(5, v)
	case "connect_s":
		p.Connect = p.optional(6, v)
	case "dispatch_delay_s":
		p.DispatchDelay = p.optional(7, v)
	case "silence_s":
		p.Silence = p.optional(8, v)
	case "tokens_estimated":
		p.Estimated = string(v.raw) == "true"
	case "good":
		p.Good = string(v.raw) == "true"
	default:
		return false
	}
	return true
}

func (v value) text() string {
	if v.kind == jsonparser.String && bytes.IndexByte(v.raw, '\\') >= 0 {
		return gjson.Parse(`"` + string(v.raw) + `"`).Str
	}
	return string(v.raw)
}

func (p *recordParser) number(v value) float64 {
	n, err := jsonparser.ParseFloat(v.raw)
	if inRange := n >= -1 && n <= largest; err != nil || !inRange { // A send can be a little early.
		p.err = fmt.Errorf("expected a number from 0 to %g", largest)
	}
	return n
}

func (p *recordParser) optional(slot int, v value) *float64 {
	p.seconds[slot] = p.number(v)
	return &p.seconds[slot]
}

func (p *recordParser) count(v value) int {
	if n, err := jsonparser.ParseInt(v.raw); err == nil && n >= 0 && n <= largest {
		return int(n)
	}
	n := p.number(v)
	if p.err == nil && (n < 0 || n != float64(int(n))) {
		p.err = errors.New("expected a count")
	}
	return int(n)
}

func (p *recordParser) ids(v value) []int64 {
	const want = "expected a list of whole numbers"
	if v.kind != jsonparser.Array {
		p.err = errors.New(want)
		return nil
	}
	items := strings.TrimSpace(string(v.raw[1 : len(v.raw)-1]))
	if items == "" {
		return []int64{}
	}
	p.blocks = p.blocks[:0]
	for item := range strings.SplitSeq(items, ",") {
		digits, negative := strings.CutPrefix(strings.TrimSpace(item), "-")
		id, err := strconv.ParseUint(digits, 10, 64)
		if err != nil {
			p.err = errors.New(want)
			return nil
		}
		if negative {
			id = -id
		}
		p.blocks = append(p.blocks, int64(id))
	}
	return p.blocks
}
