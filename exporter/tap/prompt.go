package tap

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A prompt is a request's text in about the order that a chat template gives it.
type prompt struct {
	// scope is what keeps equal texts from sharing a cache.
	scope, text []byte
	isChat      bool
	// lastReply is what the last of the assistant's messages says. It begins at lastReplyAt in text, which is 0 without one.
	lastReply   string
	lastReplyAt int
}

const assistant = "assistant"

// readPrompt takes the valid JSON of a request to any generation route.
func readPrompt(body gjson.Result) *prompt {
	fields, p := body.Map(), &prompt{}
	for _, name := range []string{"model", "cache_salt", "previous_response_id"} {
		p.scope = append(append(p.scope, fields[name].String()...), 0)
	}
	for _, name := range []string{"instructions", "system", "tools", "prompt"} {
		p.add(fields[name], 0)
	}
	for _, name := range []string{"messages", "input"} {
		for _, message := range fields[name].Array() {
			p.addMessage(message)
		}
	}
	if p.isChat {
		p.addRole(assistant)
	}
	return p
}

func (p *prompt) addRole(role string) { p.text = append(append(append(p.text, 0), role...), 0) }

func (p *prompt) addMessage(message gjson.Result) {
	role := "user"
	if message.IsObject() {
		role = message.Get("role").Str
	}
	p.isChat = true
	if p.addRole(role); role == assistant {
		p.lastReply, p.lastReplyAt = textOf(message.Get("content")), len(p.text)
	}
	p.add(message, 0)
}

// textOf joins the text of a message's content, which is a string or a list of parts.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, part := range content.Array() {
		text.WriteString(part.Get("text").Str)
	}
	return text.String()
}

var (
	// unrendered are the keys whose values a client may change without changing the prompt, and role, which is written first.
	unrendered = []string{"role", "type", "cache_control", "id", "status", "annotations", "signature"}
	// media are the keys of images, sound and files, whose bytes are out of all proportion to their tokens.
	media = []string{"image_url", "input_audio", "audio_url", "video_url", "image_embeds", "file", "file_data", "source"}
)

// add appends the values in v.
func (p *prompt) add(v gjson.Result, depth int) {
	const deepest = 8 // Each level reads its text again.
	switch {
	case v.Type == gjson.Null:
	case v.Type == gjson.String:
		p.text = append(p.text, v.Str...)
	case v.Type != gjson.JSON || depth == deepest:
		p.text = append(append(p.text, v.Raw...), ' ')
	default:
		for key, value := range v.ForEach {
			if slices.Contains(media, key.Str) {
				digest := sha256.Sum256([]byte(value.Raw))
				p.text = append(p.text, digest[:]...)
			} else if !slices.Contains(unrendered, key.Str) {
				p.add(value, depth+1)
			}
		}
	}
}
