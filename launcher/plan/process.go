package plan

import (
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// A Process is a server to start. No shell reads any of it.
type Process struct {
	Argv []string `json:"argv"`
	// Env holds NAME=value entries that are added to the launcher's own.
	Env []string `json:"env"`
	// URL is the base URL at which a client on this host reaches the server.
	URL        string `json:"url"`
	HealthPath string `json:"health_path"`
}

// Masked returns a copy of p without secrets.
func (p Process) Masked() Process {
	argv, env := make([]string, len(p.Argv)), make([]string, len(p.Env))
	flag := ""
	for i, word := range p.Argv {
		if !isFlag(word) {
			argv[i] = mask(flag, word)
			continue
		}
		flag, _, _ = strings.Cut(word, "=")
		argv[i] = maskAssignment(word)
	}
	for i, entry := range p.Env {
		env[i] = maskAssignment(entry)
	}
	p.Argv, p.Env = argv, env
	return p
}

// String returns p as one line for a shell, with secrets masked.
func (p Process) String() string { return strings.Join(p.lines(), " ") }

// lines quotes each variable, the command, and each flag with its values.
func (p Process) lines() []string {
	p = p.Masked()
	var lines []string
	for _, entry := range p.Env {
		name, value, _ := strings.Cut(entry, "=")
		lines = append(lines, name+"="+shellescape.Quote(value))
	}
	for i, word := range p.Argv {
		if i == 0 || isFlag(word) {
			lines = append(lines, shellescape.Quote(word))
		} else {
			lines[len(lines)-1] += " " + shellescape.Quote(word)
		}
	}
	return lines
}

const (
	masked = "<secret>"
	// secretEnding matches HF_TOKEN and --api-key, but not --max-num-batched-tokens.
	secretEnding = `(?:key|token|secret|password|passwd|credentials?|authorization|_headers)`
)

var (
	secretName   = regexp.MustCompile(`(?i)` + secretEnding + `$`)
	secretInJSON = regexp.MustCompile(`(?i)(` + secretEnding + `"\s*:\s*)"(?:[^"\\]|\\.)*"`)
	userInURL    = regexp.MustCompile(`://[^\s"]*@`)
	secretInURL  = regexp.MustCompile(`(?i)([?&][\w-]*(?:` + secretEnding + `|signature|sig)=)[^&\s"]*`)
)

// mask hides a value whose name marks it as a secret, and secrets in URLs and JSON.
func mask(name, value string) string {
	if secretName.MatchString(name) {
		return masked
	}
	value = secretInJSON.ReplaceAllString(value, `$1"`+masked+`"`)
	value = secretInURL.ReplaceAllString(value, "${1}"+masked)
	return userInURL.ReplaceAllString(value, "://"+masked+"@")
}

func maskAssignment(text string) string {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return text
	}
	return name + "=" + mask(name, value)
}
