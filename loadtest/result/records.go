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
	if !jsonscan.ValidBytes(line) {
		if err := json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage)); err != nil {
			return nil, fmt.Errorf("%s: %w", want, err)
		}
		return nil, errors.New(want)
	}
	for key, v := range jsonscan.Borrow(line).ForEach {
		if v.Type != gjson.Null && !p.set(key.Str, v) {
			p.set(strings.ToLower(key.Str), v)
		}
		if p.err != nil {
			return nil, fmt.Errorf("%s is %.40q; %w", key.Str, textOf(v), p.err)
		}
	}
	switch {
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

// set reports whether a record has the key.
func (p *recordParser) set(key string, v gjson.Result) bool {
	switch key {
	case "request_id":
		p.RequestID = textOf(v)
	case "session_id":
		p.SessionID = textOf(v)
	case "turn_id":
		p.TurnID = p.count(v)
	case "trace_timestamp_s":
		p.TraceTimestamp = p.optional(0, v)
	case "input_length":
		p.InputLength = p.count(v)
	case "output_length":
		p.OutputLength = p.count(v)
	case "request_type":
		p.RequestType = textOf(v)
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
		p.FinishReason = new(textOf(v))
	case "error":
		p.Error = new(textOf(v))
	case "t_dispatch_unix":
		p.Dispatch, p.dispatched = p.number(v), true
	case "t_first_token_unix":
		p.FirstToken = p.optional(4, v)
	case "t_finish_unix":
		p.Finish, p.hasFinish = p.number(v), true
	case "proxy_request_id":
		p.ProxyID = new(textOf(v))
	case "endpoint_url":
		p.EndpointURL = textOf(v)
	case "trace_hash_ids":
		p.BlockIDs = p.ids(v)
	case "cause":
		p.Cause = textOf(v)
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
		p.Estimated = v.Type == gjson.True
	case "stream_doubt":
		p.Doubt = Doubt(textOf(v))
	case "good":
		p.Good = v.Type == gjson.True
	default:
		return false
	}
	return true
}

func textOf(v gjson.Result) string {
	if v.Type == gjson.String {
		return strings.Clone(v.Str)
	}
	return strings.Clone(v.Raw)
}

func (p *recordParser) number(v gjson.Result) float64 {
	var err error
	n := v.Num
	if v.Type != gjson.Number {
		n, err = strconv.ParseFloat(v.Str, 64)
	}
	if inRange := n >= -1 && n <= largest; err != nil || !inRange { // A send can be a little early.
		p.err = fmt.Errorf("expected a number from 0 to %g", largest)
	}
	return n
}

func (p *recordParser) optional(slot int, v gjson.Result) *float64 {
	p.seconds[slot] = p.number(v)
	return &p.seconds[slot]
}

func (p *recordParser) count(v gjson.Result) int {
	n := p.number(v)
	if p.err == nil && (n < 0 || n != float64(int(n))) {
		p.err = errors.New("expected a count")
	}
	return int(n)
}

func (p *recordParser) ids(v gjson.Result) []int64 {
	const want = "expected a list of whole numbers"
	if !v.IsArray() {
		p.err = errors.New(want)
		return nil
	}
	items := strings.TrimSpace(v.Raw[1 : len(v.Raw)-1])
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
