package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"gpubooster/internal/config"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/result"
)

// A gateway keeps the last request that it was sent.
type gateway struct {
	url       string
	mu        sync.Mutex
	uri, body string
}

func newGateway(t *testing.T, answer func(w http.ResponseWriter, body gjson.Result)) *gateway {
	g := new(gateway)
	g.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			if strings.HasSuffix(r.URL.Path, "/models") {
				fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
			} else {
				http.NotFound(w, r)
			}
			return
		}
		body, _ := io.ReadAll(r.Body)
		g.mu.Lock()
		g.uri, g.body = r.RequestURI, string(body)
		g.mu.Unlock()
		answer(w, gjson.ParseBytes(body))
	}))
	return g
}

// expect checks the JSON at each path of the last request. An empty one must be absent.
func (g *gateway) expect(t *testing.T, uri string, fields map[string]string) {
	t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.uri != uri {
		t.Errorf("called %s, want %s", g.uri, uri)
	}
	for path, want := range fields {
		if got := gjson.Get(g.body, path).Raw; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func finish(w http.ResponseWriter, _ gjson.Result) { fmt.Fprint(w, finished) }

func promptFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "prompts.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryFieldReachesTheServerUnlessAFlagBeatsIt(t *testing.T) {
	t.Parallel()
	const (
		image = `{"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}}`
		calls = `[{"id":"1","type":"function","function":{"name":"f","arguments":"{}"}}]`
		tools = `[{"type":"function","function":{"name":"f","parameters":{"z":1,"a":2}}}]`
	)
	g := newGateway(t, finish)
	args := "--url " + g.url + " --requests 1 --prompt-file " + promptFile(t, `{"messages":[{"role":"user","content":[`+image+`]},`+
		`{"role":"assistant","content":null,"tool_calls":`+calls+`},{"role":"tool","tool_call_id":"1","content":"sunny"}],`+
		`"tools":`+tools+`,"model":"adapter","temperature":0.3,"ignore_eos":false,"max_completion_tokens":7,"stream":false}`)
	mustLoad(t, args)
	g.expect(t, "/v1/chat/completions", map[string]string{
		"messages.0.content.1": image, "messages.1.content": "null", "messages.1.tool_calls": calls, "messages.2.tool_call_id": `"1"`,
		"tools": tools, "model": `"adapter"`, "temperature": "0.3", "ignore_eos": "false", "max_tokens": "7", "max_completion_tokens": "", "stream": "true",
	})
	r := mustLoad(t, args+` --model m --output-tokens 3 --ignore-eos --extra-body {"temperature":1,"tools":null}`)[0]
	g.expect(t, "/v1/chat/completions", map[string]string{"tools": "", "model": `"m"`, "temperature": "1", "ignore_eos": "true", "max_tokens": "3"})
	if r.Scenario.OutputTokens != 3 || r.Scenario.Content.ExtraBodyDigest == "" {
		t.Errorf("%+v", r.Scenario)
	}
}

func TestGatewaysWithTheirOwnPathAndQuery(t *testing.T) {
	t.Parallel()
	g := newGateway(t, func(w http.ResponseWriter, body gjson.Result) {
		switch {
		case body.Get("max_tokens").Exists():
			w.WriteHeader(http.StatusBadRequest)
		case body.Get("max_completion_tokens").Int() == 13:
			http.Error(w, "bad key hunter2hunter2", http.StatusForbidden)
		default:
			finish(w, body)
		}
	})
	const azure = "/openai/deployments/d/chat/completions?api-version=1&key=hunter2hunter2"
	mustLoad(t, "--requests 1 --url "+g.url+azure)
	g.expect(t, azure, map[string]string{"max_completion_tokens": "256", "ignore_eos": "true"})
	mustLoad(t, "--requests 1 --path run/it --url "+g.url+"/team?a=b")
	g.expect(t, "/team/run/it?a=b", nil)

	runs, err := load(t.Context(), t, "--requests 1 --output-tokens 13 --url "+g.url+azure)
	if printed, _ := json.Marshal(runs); err == nil || !strings.Contains(string(printed), "bad key") || strings.Contains(string(printed), "hunter2") {
		t.Errorf("%v: %s", err, printed)
	}
}

func TestEmbeddingsAndRerank(t *testing.T) {
	t.Parallel()
	// The replies have the form of vLLM's. A word is a token, and each input has two more.
	g := newGateway(t, func(w http.ResponseWriter, body gjson.Result) {
		tokens := 0
		for _, text := range append(body.Get("input").Array(), body.Get("documents").Array()...) {
			tokens += len(strings.Fields(body.Get("query").Str+" "+text.Str)) + 2
		}
		results := `"data":[{"index":0,"embedding":[0.5]}]`
		if body.Get("query").Exists() {
			results = `"results":[{"index":0,"relevance_score":0.5}]`
		}
		fmt.Fprintf(w, `{"id":"1",%s,"usage":{"prompt_tokens":%d,"total_tokens":%[2]d}}`, results, tokens)
	})
	for api, list := range map[string]string{"embeddings": "input.#", "rerank": "documents.#"} {
		r := mustLoad(t, "--url "+g.url+" --requests 2 --input-tokens 100 --batch-size 3 --api "+api)[0]
		g.expect(t, "/v1/"+api, map[string]string{list: "3", "stream": "", "max_tokens": "", "ignore_eos": ""})
		if r.Requests.OK != 2 || *r.InputTokens != 600 || r.E2E == nil || r.ITL != nil || len(r.Caveats()) > 0 || r.Scenario.Content.BatchSize != 3 {
			t.Errorf("%s: %+v, %q", api, r, r.Caveats())
		}
		if objectives := config.Default().ForLoadTest("m"); len(r.Applicable(objectives)) != len(objectives)-1 {
			t.Errorf("%s: ITL is not left out of %v", api, objectives)
		}
	}
	mustLoad(t, "--url "+g.url+" --requests 1 --prompt-file "+promptFile(t, `{"query":"a","documents":["b","c"],"top_n":1}`))
	g.expect(t, "/v1/rerank", map[string]string{"documents": `["b","c"]`, "top_n": "1"})
}

func TestAReplyInOnePieceMeetsNoITLObjective(t *testing.T) {
	t.Parallel()
	g := newGateway(t, func(w http.ResponseWriter, _ gjson.Result) {
		fmt.Fprint(w, `{"choices":[{"message":{"content":"one two three four five"},"finish_reason":"length"}],"usage":{"prompt_tokens":7,"completion_tokens":5}}`)
	})
	r := mustLoad(t, "--url "+g.url+" --requests 2 --output-tokens 5")[0]
	said := strings.Join(r.Caveats(), " ")
	if r.Doubts[result.Buffered] != 2 || !strings.Contains(said, "2 of 2 replies were buffered") || r.ServiceVerdict(config.Default().ForLoadTest("m")) == slo.Met {
		t.Errorf("%v: %s", r.Doubts, said)
	}
}

func TestThinkTimeAndLengthsAreKeptInTheScenario(t *testing.T) {
	t.Parallel()
	r := mustLoad(t, "--url "+newGateway(t, finish).url+" --concurrency 1 --requests 4 --turns 2 --think-time 20ms-30ms"+
		" --input-tokens lognormal:mean=100,sd=50,max=300 --output-tokens 1-4")[0]
	want := result.Content{Turns: 2, InputLengths: "lognormal:mean=100,sd=50,min=1,max=300", OutputLengths: "1-4", ThinkTime: "20ms-30ms"}
	if r.Scenario.Content != want || *r.DurationSeconds < 3*0.020 {
		t.Errorf("%+v in %g s", r.Scenario.Content, *r.DurationSeconds)
	}
}
