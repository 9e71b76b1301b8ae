//go:build peers || bench

package peertest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
)

// startVictoriaMetrics loads the blocks into VictoriaMetrics and returns its base URL.
// Its import format has no NaN or infinity, so those samples are left out. The stale markers of
// recorded series follow by remote write, as those of a rule do. Its result cache stays on, as it is for users.
func startVictoriaMetrics(tb testing.TB, program, blocks string) string {
	tb.Helper()
	dirs := blockDirs(tb, blocks)
	address := FreeAddress(tb).String()
	base := "http://" + address
	start(tb, program, answers(base+"/health"),
		"-httpListenAddr="+address,
		"-storageDataPath="+tb.TempDir(),
		"-retentionPeriod=50y",
		"-search.latencyOffset=1s", // The least it allows; by default the last 30 s are hidden.
	)
	if err := load(tb.Context(), base, dirs); err != nil {
		tb.Fatalf("load VictoriaMetrics: %v", err)
	}
	return base
}

// load streams blocks to a server and returns once it lists all their series.
func load(ctx context.Context, base string, blocks []string) error {
	body, pipe := io.Pipe()
	out := importer{lines: json.NewEncoder(pipe), series: make(map[uint64]bool), stale: &prompb.WriteRequest{}}
	written := make(chan error, 1)
	go func() {
		var err error
		for _, block := range blocks {
			if err = out.writeBlock(ctx, block); err != nil {
				break
			}
		}
		pipe.CloseWithError(err)
		written <- err
	}()
	_, err := request(ctx, http.MethodPost, base+"/api/v1/import", body)
	if err := errors.Join(err, <-written); err != nil {
		return err
	}
	markers, err := out.stale.Marshal()
	if err != nil {
		return err
	}
	if _, err := request(ctx, http.MethodPost, base+"/api/v1/write", bytes.NewReader(snappy.Encode(nil, markers))); err != nil {
		return err
	}

	everything := url.Values{"match[]": {`{__name__!=""}`}, "start": {"1"}, "end": {"9000000000"}}
	return poll(ctx, func(ctx context.Context) error {
		if _, err := request(ctx, http.MethodGet, base+"/internal/force_flush", nil); err != nil {
			return err
		}
		text, err := request(ctx, http.MethodGet, base+"/api/v1/series?"+everything.Encode(), nil)
		if err != nil {
			return err
		}
		var listed struct{ Data []json.RawMessage }
		if err := json.Unmarshal(text, &listed); err != nil {
			return err
		}
		if len(listed.Data) < len(out.series) {
			return fmt.Errorf("%d of %d series are visible", len(listed.Data), len(out.series))
		}
		return nil
	})
}

// importer writes blocks in the format of /api/v1/import.
type importer struct {
	lines  *json.Encoder
	series map[uint64]bool // The label hashes of all that it wrote.
	stale  *prompb.WriteRequest
}

type importLine struct {
	Metric     labels.Labels `json:"metric"`
	Values     []float64     `json:"values"`
	Timestamps []int64       `json:"timestamps"`
}

func (im importer) writeBlock(ctx context.Context, dir string) error {
	block, err := tsdb.OpenBlock(promslog.NewNopLogger(), dir, nil, nil)
	if err != nil {
		return err
	}
	defer block.Close()
	querier, err := tsdb.NewBlockQuerier(block, math.MinInt64, math.MaxInt64)
	if err != nil {
		return err
	}
	defer querier.Close()

	var (
		line    importLine
		samples chunkenc.Iterator
	)
	set := querier.Select(ctx, false, nil, labels.MustNewMatcher(labels.MatchNotEqual, model.MetricNameLabel, ""))
	for set.Next() {
		line = importLine{Metric: set.At().Labels(), Values: line.Values[:0], Timestamps: line.Timestamps[:0]}
		for samples = set.At().Iterator(samples); samples.Next() == chunkenc.ValFloat; {
			if t, v := samples.At(); !math.IsNaN(v) && !math.IsInf(v, 0) {
				line.Values, line.Timestamps = append(line.Values, v), append(line.Timestamps, t)
			} else if value.IsStaleNaN(v) && strings.Contains(line.Metric.Get(model.MetricNameLabel), ":booster_") {
				marker := prompb.TimeSeries{Labels: prompb.FromLabels(line.Metric, nil), Samples: []prompb.Sample{{Timestamp: t, Value: v}}}
				im.stale.Timeseries = append(im.stale.Timeseries, marker)
			}
		}
		if err := samples.Err(); err != nil {
			return err
		}
		if len(line.Values) == 0 {
			continue
		}
		im.series[line.Metric.Hash()] = true
		if err := im.lines.Encode(line); err != nil {
			return err
		}
	}
	return set.Err()
}
