package report_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"gpubooster/internal/report"
)

type slackText struct {
	Type, Text string
	Verbatim   bool
}

type slackMessage struct {
	Text   string
	Blocks []struct {
		Type     string
		Text     *slackText
		Elements []slackText
	}
}

var entities = regexp.MustCompile(`&(amp|lt|gt);`)

// checkSlack holds a message to Slack's rules and returns its texts.
func checkSlack(t rapid.TB, d report.Document) (texts []slackText) {
	var m slackMessage
	payload := write(t, report.FormatSlack, d)
	if err := json.Unmarshal([]byte(payload), &m); err != nil {
		t.Fatal(err)
	}
	if len(m.Blocks) > 50 || m.Text == "" || utf8.RuneCountInString(payload) > 13000 || strings.ContainsAny(entities.ReplaceAllString(payload, ""), "<>&") {
		t.Fatalf("%d blocks in %d bytes: %s", len(m.Blocks), len(payload), payload)
	}
	for _, b := range m.Blocks {
		if texts = append(texts, b.Elements...); b.Text == nil {
			continue
		}
		texts = append(texts, *b.Text)
		limit := map[string]int{"header": 150, "section": 3000}[b.Type]
		if n := utf8.RuneCountInString(b.Text.Text); n == 0 || n > limit || b.Text.Verbatim != (b.Text.Type == "mrkdwn") {
			t.Fatalf("a %s of %d characters: %+v", b.Type, n, b.Text)
		}
	}
	return texts
}

func TestSlackMessagesAreAlwaysValid(t *testing.T) {
	pieces := rapid.SampledFrom(append([]string{"", " ", "&", "é", "*", `"`, "\n", "word "}, awkwardNames...))
	rapid.Check(t, func(t *rapid.T) {
		d := everything(strings.Repeat(pieces.Draw(t, "piece"), rapid.IntRange(1, 3100).Draw(t, "times")))
		d.Sections = slices.Repeat(d.Sections, rapid.IntRange(0, 5).Draw(t, "sections"))
		checkSlack(t, d)
	})
}

func TestSlackSaysWhatItCut(t *testing.T) {
	var d report.Document
	for i := range 100 {
		d.Sections = append(d.Sections, report.Section{Blocks: []report.Block{report.Notes{fmt.Sprint("note ", i)}}})
	}
	texts := checkSlack(t, d)
	if shown, last := len(texts)-2, texts[len(texts)-1].Text; !strings.Contains(last, fmt.Sprintf(" %d lines left out.", 100-shown)) {
		t.Errorf("%d of 100 are shown, and it says %q", shown, last)
	}
	if texts = checkSlack(t, only(report.Notes{strings.Repeat("long ", 1000)})); !strings.Contains(texts[len(texts)-1].Text, "1 text shortened") {
		t.Errorf("it says %q", texts[len(texts)-1].Text)
	}
}

func TestSlackShowsNamesAsTyped(t *testing.T) {
	for name, want := range map[string]slackText{
		"<!channel>": {"mrkdwn", "*Model*  &lt;!channel&gt;", true},
		"ttft_p95":   {"mrkdwn", "*Model*  ttft_p95", true},
		"*a* _b_":    {"plain_text", "Model  *a* _b_", false},
	} {
		if got := checkSlack(t, only(report.Facts{{Label: "Model", Value: name}})); !slices.Contains(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestWebhook(t *testing.T) {
	type answer struct {
		status     int
		body, wait string
	}
	const secret = "/services/T0/B0/s3cr3t"
	for name, c := range map[string]struct {
		answers []answer
		want    string
	}{
		"delivered":   {[]answer{{200, "ok", ""}}, "<nil>"},
		"slowed down": {[]answer{{429, "rate_limited", "1"}, {200, "ok", ""}}, "<nil>"},
		"shut out":    {[]answer{{429, "rate_limited", "3600"}}, "429 rate_limited, and asks for a wait of 1h"},
		"refused":     {[]answer{{410, "channel_is_archived", ""}}, "410 channel_is_archived"},
		"redirected":  {[]answer{{302, "", ""}}, "302 Found"},
		"quoted":      {[]answer{{404, "no " + secret, ""}}, "404 Not Found"},
		"unreachable": {nil, "posting to Slack: "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, calls := everything("a"), 0
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if c.answers == nil {
					panic(http.ErrAbortHandler)
				}
				if body, _ := io.ReadAll(r.Body); r.URL.Path != secret || string(body) != write(t, report.FormatSlack, d) {
					t.Errorf("%s got %s", r.URL, body)
				}
				a := c.answers[calls]
				calls++
				w.Header().Set("Retry-After", a.wait)
				w.Header().Set("Location", "/elsewhere")
				http.Error(w, a.body, a.status)
			}))
			defer server.Close()
			file := filepath.Join(t.TempDir(), "url")
			if err := os.WriteFile(file, []byte("\ufeff"+server.URL+secret+"\r\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			hook, err := report.LoadWebhook(file)
			if err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprint(hook.Post(t.Context(), d)); !strings.Contains(got, c.want) || strings.Contains(got, "s3cr3t") || calls != len(c.answers) {
				t.Errorf("%s after %d calls, want %s", got, calls, c.want)
			}
		})
	}
}

func TestBadWebhooksAreNotQuoted(t *testing.T) {
	for _, c := range []struct{ file, variable string }{{}, {variable: "s3cr3t"}, {variable: "http://%s3cr3t"}, {file: "https://example.invalid/s3cr3t"}, {file: "/dev/zero"}} {
		t.Setenv(report.WebhookVariable, c.variable)
		if _, err := report.LoadWebhook(c.file); err == nil || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q: %v", cmp.Or(c.file, c.variable), err)
		}
	}
}
