package plan

import (
	"strings"

	"gpubooster/internal/engine"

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
		if !engine.IsFlag(word) {
			argv[i] = mask(flag, word)
			continue
		}
		flag, argv[i] = word, word
		if name, value, hasValue := strings.Cut(word, "="); hasValue {
			flag, argv[i] = name, name+"="+mask(name, value)
		}
	}
	for i, entry := range p.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[i] = name + "=" + maskVariable(name, value)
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
		if i == 0 || engine.IsFlag(word) {
			lines = append(lines, shellescape.Quote(word))
		} else {
			lines[len(lines)-1] += " " + shellescape.Quote(word)
		}
	}
	return lines
}
