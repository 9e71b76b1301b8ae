package serverlog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gpubooster/internal/engine"
)

// arguments are those of one start that differ from vLLM's defaults.
type arguments struct {
	// flags hold nothing that could be a secret.
	flags engine.Flags
	model string
	// isWhole says that the line was not cut short, so what it lacks is at its default.
	isWhole bool
}

// harmlessTexts are the arguments whose text may be shown. Of all others, only numbers and switches are kept.
var harmlessTexts = []string{
	"dtype", "kv-cache-dtype", "quantization", "load-format", "runner", "convert", "max-model-len", "scheduling-policy", "performance-mode",
	"attention-backend", "distributed-executor-backend", "data-parallel-backend", "prefix-caching-hash-algo", "mamba-cache-mode",
	engine.OffloadingBackendFlag,
}

var (
	pythonItem    = regexp.MustCompile(`(?s)^'([a-z][a-z0-9_]*)': (.*)$`)
	pythonNumber  = regexp.MustCompile(`^-?\d+(\.\d+)?(e[-+]?\d+)?$`)
	pythonWord    = regexp.MustCompile(`^'([\w.-]+)'$`)
	firstText     = regexp.MustCompile(`^\[?'([^']*)'`)
	secretName    = regexp.MustCompile(`key|secret|password|(^|-)token$`)
	connectorName = regexp.MustCompile(`\bkv_connector(?:=|': )'(\w+)'`)
	draftMethod   = regexp.MustCompile(`\bmethod(?:=|': )'(\w+)'`)
	draftLength   = regexp.MustCompile(`\bnum_speculative_tokens(?:=|': )(\d+)`)
)

// submatch returns the first group of a match, or "".
func submatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// parseArguments reads the Python dictionary that follows "non-default args: ".
func parseArguments(dictionary string) arguments {
	items, isWhole := splitItems(dictionary)
	args := arguments{flags: engine.Flags{}, isWhole: isWhole}
	var servedName, path string
	for _, item := range items {
		match := pythonItem.FindStringSubmatch(item)
		if match == nil {
			continue
		}
		switch name, value := strings.ReplaceAll(match[1], "_", "-"), match[2]; name {
		case "served-model-name":
			servedName = submatch(firstText, value)
		case "model", "model-tag":
			path = submatch(firstText, value)
		default:
			if flag, isHarmless := flagOf(name, value); isHarmless {
				args.flags = append(args.flags, flag)
			}
		}
	}
	args.model = fitToShow(cmp.Or(servedName, path))
	return args
}

// splitItems cuts a Python dictionary at its own commas. It leaves out an item that is cut short.
func splitItems(dictionary string) (items []string, isWhole bool) {
	var quote byte
	depth, start := 0, 1
	for i := 0; i < len(dictionary); i++ {
		switch c := dictionary[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case c == '{' || c == '[' || c == '(':
			depth++
		case c == ',' && depth == 1:
			items, start = append(items, strings.TrimSpace(dictionary[start:i])), i+1
		case c == '}' || c == ']' || c == ')':
			if depth--; depth == 0 {
				return append(items, strings.TrimSpace(dictionary[start:i])), true
			}
		}
	}
	return items, false
}

// flagOf returns the flag that sets an argument to a Python value, if that is harmless to show.
func flagOf(name, value string) (flag engine.Flag, isHarmless bool) {
	switch {
	case secretName.MatchString(name) || value == "None":
		return engine.Flag{}, false
	case value == "True":
		return engine.NewFlag(name), true
	case value == "False":
		return engine.NewFlag("no-" + name), true
	case pythonNumber.MatchString(value):
		return engine.NewFlag(name, value), true
	case name == engine.TransferFlag:
		return engine.NewFlag(name, connectorsOf(value)), connectorName.MatchString(value)
	case name == "speculative-config":
		return engine.NewFlag(name, speculationOf(value)), true
	default:
		word := submatch(pythonWord, value)
		return engine.NewFlag(name, word), word != "" && slices.Contains(harmlessTexts, name)
	}
}

// connectorsOf reduces a KVTransferConfig to the names of its connector and of those inside it.
func connectorsOf(config string) string {
	var names []string
	for _, match := range connectorName.FindAllStringSubmatch(config, -1) {
		names = append(names, fmt.Sprintf(`"kv_connector":%q`, match[1]))
	}
	if len(names) < 2 {
		return "{" + strings.Join(names, "") + "}"
	}
	return fmt.Sprintf(`{%s,"kv_connector_extra_config":{"connectors":[{%s}]}}`, names[0], strings.Join(names[1:], "},{"))
}

// speculationOf reduces a speculative configuration to its method and the length of its drafts.
func speculationOf(config string) string {
	var fields []string
	if method := submatch(draftMethod, config); method != "" {
		fields = append(fields, fmt.Sprintf(`"method":%q`, method))
	}
	if length := submatch(draftLength, config); length != "" {
		fields = append(fields, `"num_speculative_tokens":`+length)
	}
	return "{" + strings.Join(fields, ",") + "}"
}

// secrets matches the credentials and the query of a URL, well-known tokens, and values that are named as secrets.
var secrets = regexp.MustCompile(`(?i)[^\s/@]+:[^\s/@]+@|\?\S+=\S+|\b(hf_[a-z0-9]{16,}|sk-\S{8,}|bearer \S+)|(key|token|secret|password)['"]?(=|: )\S+`)

// fitToShow makes free text of a log short, printable and free of what looks like a secret.
func fitToShow(text string) string {
	const longest = 240
	runes := slices.DeleteFunc([]rune(secrets.ReplaceAllString(text, "[hidden]")), func(r rune) bool { return !unicode.IsPrint(r) })
	if len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return string(runes)
}
