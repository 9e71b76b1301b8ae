package report

import (
	"cmp"
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// Slack's limits are in characters, and are held here in bytes, which is never more.
const (
	slackBlocks  = 50
	slackHeader  = 150
	slackSection = 3000
	// slackMessage stays under the size near 13,000 at which Slack refuses a
	// message, though it documents no such limit.
	slackMessage = 12000
	// slackSpan lets any two long texts share a section.
	slackSpan = 1400
	// slackLines keeps one long list from crowding out all that follows it.
	slackLines = 15
)

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Verbatim stops Slack from making links and mentions. Only mrkdwn has it.
	Verbatim bool  `json:"verbatim,omitempty"`
	Emoji    *bool `json:"emoji,omitempty"`
}

type slackBlock struct {
	Type     string      `json:"type"`
	Text     *slackText  `json:"text,omitempty"`
	Elements []slackText `json:"elements,omitempty"`
}

// A span is plain text, with the mrkdwn sign to put around it.
type span struct{ text, sign string }

// A slackWriter fills a message and counts what does not fit.
type slackWriter struct {
	blocks            []slackBlock
	size              int
	full              bool
	omitted, abridged int
}

// writeSlack writes d without its details and charts as a Block Kit message. It
// stays inside Slack's limits and says what it cut.
func writeSlack(w io.Writer, d Document) error {
	var s slackWriter
	fallback := s.fit(d.Title+": "+d.Headline.Text+" "+d.Subtitle, slackSpan)
	s.size = len(strconv.Quote(fallback))
	title := plainText(s.fit(cmp.Or(d.Title, "Report"), slackHeader))
	s.add(slackBlock{Type: "header", Text: &title})
	lines := [][]span{{{text: d.Headline.Tone.icon()}, {d.Headline.Text, "*"}}, {{text: d.Subtitle}}}
	for _, warning := range d.Warnings {
		lines = append(lines, []span{{text: "⚠️ " + warning}})
	}
	s.section(lines)
	for _, section := range (room{links: true}).sections(d) {
		s.add(slackBlock{Type: "divider"})
		lines = [][]span{{{section.Title, "*"}}}
		for _, block := range section.Blocks {
			s.section(append(lines, slackLinesOf(block)...))
			if links, ok := block.(Links); ok {
				s.links(links)
			}
			lines = nil
		}
	}
	var cuts []string
	if s.omitted > 0 {
		cuts = append(cuts, Plural(s.omitted, "line")+" left out")
	}
	if s.abridged > 0 {
		cuts = append(cuts, Plural(s.abridged, "text")+" shortened")
	}
	if cuts != nil {
		note := plainText("Cut to fit Slack: " + strings.Join(cuts, " and ") + ". The HTML report is complete.")
		s.blocks = append(s.blocks, slackBlock{Type: "context", Elements: []slackText{note}})
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		// Text is what a notification shows.
		Text   string       `json:"text"`
		Mrkdwn bool         `json:"mrkdwn"`
		Blocks []slackBlock `json:"blocks"`
	}{Text: fallback, Blocks: s.blocks})
}

func plainText(escaped string) slackText {
	return slackText{Type: "plain_text", Text: escaped, Emoji: new(false)}
}

func (t Tone) icon() string {
	switch t {
	case Good:
		return "🟢 "
	case Bad:
		return "🔴 "
	case Unsure:
		return "🟡 "
	default:
		return ""
	}
}

func slackLinesOf(block Block) (lines [][]span) {
	switch b := block.(type) {
	case Table:
		for _, row := range b.Rows {
			var cells []string
			icon := ""
			for i, cell := range row {
				if cell.Text == "" {
					continue
				}
				if icon = cmp.Or(cell.Tone.icon(), icon); i > 0 {
					cells = append(cells, strings.TrimSpace(b.Columns[i].Title+" "+cell.Text))
				}
			}
			lines = append(lines, []span{{text: icon}, {row[0].Text, "*"}, {text: "  " + strings.Join(cells, " · ")}})
		}
	case Facts:
		for _, f := range b {
			lines = append(lines, []span{{f.Label, "*"}, {text: "  " + f.Value}})
		}
	case Notes:
		for _, note := range b {
			lines = append(lines, []span{{text: "• " + note}})
		}
	case Stats:
		return slackLinesOf(b.facts())
	case Finding:
		lines = [][]span{{{text: b.Title.Tone.icon()}, {b.Title.Text, "*"}}, {{text: b.Evidence}}}
		if b.Change != "" {
			lines = append(lines, []span{{text: b.changeLabel() + " "}, {b.Change, "`"}})
		}
		lines = append(lines, []span{{text: b.Advice}})
	}
	return lines
}

// slackMarkup matches what mrkdwn would not show as typed. It has no escape for these.
var slackMarkup = regexp.MustCompile("[*~`]|\\b_|_\\b|:[a-z_+-][a-z0-9_+-]*:")

// section adds lines in as many sections as they need.
func (s *slackWriter) section(lines [][]span) {
	if len(lines) > slackLines {
		lines, s.omitted = lines[:slackLines], s.omitted+len(lines)-slackLines
	}
	var marked, plain strings.Builder
	literal := false
	flush := func() {
		text := slackText{Type: "mrkdwn", Text: strings.TrimSpace(marked.String()), Verbatim: true}
		if literal {
			text = plainText(strings.TrimSpace(plain.String()))
		}
		if text.Text != "" && !s.add(slackBlock{Type: "section", Text: &text}) {
			s.omitted += 1 + strings.Count(text.Text, "\n")
		}
		marked, plain, literal = strings.Builder{}, strings.Builder{}, false
	}
	for _, line := range lines {
		var withSigns, without string
		for _, part := range line {
			if text := s.fit(part.text, slackSpan); text != "" {
				withSigns, without = withSigns+part.sign+text+part.sign, without+text
			}
		}
		if without == "" {
			continue
		}
		if marked.Len()+len(withSigns) > slackSection {
			flush()
		}
		marked.WriteString(withSigns + "\n")
		plain.WriteString(without + "\n")
		literal = literal || slackMarkup.MatchString(without)
	}
	flush()
}

// links adds a section of its own, as one with a user's text may have to be plain text, which has no links.
func (s *slackWriter) links(links Links) {
	var parts []string
	size := 0
	for _, l := range links {
		address := strings.NewReplacer("&", "&amp;", "<", "%3C", ">", "%3E", "|", "%7C").Replace(OneLine(l.Link))
		part := "<" + address + "|" + s.fit(l.Text, slackHeader) + ">"
		if size += len(part) + len(" · "); size > slackSection {
			s.omitted++
			break
		}
		parts = append(parts, part)
	}
	text := slackText{Type: "mrkdwn", Text: strings.Join(parts, " · "), Verbatim: true}
	if text.Text != "" && !s.add(slackBlock{Type: "section", Text: &text}) {
		s.omitted++
	}
}

// add reports whether there was room, besides that for a note of the cuts.
func (s *slackWriter) add(b slackBlock) bool {
	const wrapping = 80
	if s.size += wrapping; b.Text != nil {
		s.size += len(strconv.Quote(b.Text.Text))
	}
	if s.full = s.full || s.size > slackMessage || len(s.blocks) == slackBlocks-1; !s.full {
		s.blocks = append(s.blocks, b)
	}
	return !s.full
}

// fit escapes text and shortens it to limit bytes, never within an entity.
func (s *slackWriter) fit(text string, limit int) string {
	var out strings.Builder
	for _, r := range OneLine(text) {
		piece := string(r)
		switch r {
		case '&':
			piece = "&amp;"
		case '<':
			piece = "&lt;"
		case '>':
			piece = "&gt;"
		}
		if out.Len()+len(piece)+len("…") > limit {
			s.abridged++
			return out.String() + "…"
		}
		out.WriteString(piece)
	}
	return out.String()
}
