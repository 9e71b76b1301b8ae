package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpubooster/internal/engine"
)

const (
	masked = "<secret>"
	// hidden stands for the value of a variable that may or may not be a secret.
	hidden = "<hidden>"
	// secretEnding matches HF_TOKEN and --api-key, but not --max-num-batched-tokens.
	secretEnding = `(?:key|token|secret|password|passwd|passphrase|(?:\b|_)(?:pass|pwd|auth|dsn)|credentials?|authorization|_headers|webhook(?:_url)?|connection_?string)`
)

var (
	secretName   = regexp.MustCompile(`(?i)` + secretEnding + `$`)
	secretInJSON = regexp.MustCompile(`(?i)(` + secretEnding + `"\s*:\s*")((?:[^"\\]|\\.)*)`)
	userInURL    = regexp.MustCompile(`(://)([^\s"]*)(@)`)
	// secretInPair finds a secret in a URL's query, or in a connection string such as "host=db;password=x".
	secretInPair = regexp.MustCompile(`(?i)((?:^|[?&;, "])[\w-]*(?:` + secretEnding + `|signature|sig)=)([^&;,\s"]*)`)
	// Each of these has the secret as its second group.
	embeddedSecrets = []*regexp.Regexp{secretInJSON, secretInPair, userInURL}
)

// mask hides the value of a flag whose name marks it as a secret, and secrets in URLs and JSON.
func mask(name, value string) string {
	if secretName.MatchString(name) {
		return masked
	}
	for _, pattern := range embeddedSecrets {
		value = pattern.ReplaceAllString(value, "${1}"+masked+"${3}")
	}
	return value
}

var (
	// harmlessNames are variables whose values are folders, devices or the names of choices.
	harmlessNames = strings.Fields(`
		CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER PYTHONHASHSEED PYTORCH_CUDA_ALLOC_CONF HF_HOME HF_HUB_CACHE
		NCCL_DEBUG NCCL_SOCKET_IFNAME NCCL_IB_HCA NCCL_P2P_LEVEL GLOO_SOCKET_IFNAME
		VLLM_ATTENTION_BACKEND VLLM_CACHE_ROOT VLLM_HOST_IP VLLM_LOGGING_LEVEL VLLM_WORKER_MULTIPROC_METHOD
		LMCACHE_CONFIG_FILE LMCACHE_LOG_LEVEL LMCACHE_LOCAL_DISK LMCACHE_CACHE_POLICY LMCACHE_REMOTE_SERDE
		LMCACHE_PRE_CACHING_HASH_ALGORITHM LMCACHE_INTERNAL_API_SERVER_HOST LMCACHE_NUMA_MODE`)
	// A tuning variable of the engine's own libraries is harmless if it holds a short number or a switch.
	tuningName  = regexp.MustCompile(`^(VLLM|LMCACHE|NCCL|CUDA|TORCH|PYTORCH|OMP|HF_HUB|TOKENIZERS)_`)
	tuningValue = regexp.MustCompile(`(?i)^(-?\d{1,7}(\.\d+)?|true|false|on|off|)$`)
)

// maskVariable shows a variable's value only if it is known to be harmless, since a
// secret can have any name.
func maskVariable(name, value string) string {
	isTuning := tuningName.MatchString(name) && tuningValue.MatchString(value)
	switch {
	case secretName.MatchString(name):
		return masked
	case isTuning || slices.Contains(harmlessNames, name):
		return mask(name, value)
	default:
		return hidden
	}
}

// secretsIn returns what mask would hide of a value.
func secretsIn(name, value string) []string {
	if secretName.MatchString(name) {
		return []string{value}
	}
	var secrets []string
	for _, pattern := range embeddedSecrets {
		for _, match := range pattern.FindAllStringSubmatch(value, -1) {
			// Of a URL's user and password, a log may show the password alone.
			_, password, _ := strings.Cut(match[2], ":")
			secrets = append(secrets, match[2], password)
		}
	}
	return secrets
}

// CommandSecrets returns the secrets in a command line and in NAME=value entries of its environment.
func CommandSecrets(argv, environ []string) []string {
	var secrets []string
	var flag string
	for _, word := range argv {
		value := word
		if engine.IsFlag(word) {
			flag, value, _ = strings.Cut(word, "=")
		}
		secrets = append(secrets, secretsIn(flag, value)...)
	}
	for _, entry := range environ {
		// The shell's PWD is a folder.
		if name, value, _ := strings.Cut(entry, "="); name != "PWD" {
			secrets = append(secrets, secretsIn(name, value)...)
		}
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}

// addKeys hands keys over in the environment, since every user of a host can read
// a command line. Only several API keys must stay there.
func (p *Plan) addKeys(s *Settings, args *engine.Flags, env *environment) (err error) {
	if token := args.Value("hf-token"); token != "" {
		args.Remove("hf-token")
		env.set("HF_TOKEN", token)
	}

	const variable = "VLLM_API_KEY"
	p.APIKey = env.get(variable)
	if path := cmp.Or(s.commandLine.APIKeyFile, s.file.APIKeyFile); path != "" {
		if p.APIKey, err = ReadKey(env.expand(path)); err != nil {
			return err
		}
	}
	keys := args.Last("api-key").Values
	if len(keys) > 0 {
		p.APIKey = keys[0]
	}
	if len(keys) == 1 {
		args.Remove("api-key")
	}
	if p.APIKey != "" {
		env.set(variable, p.APIKey)
	}
	return nil
}

var oneKey = regexp.MustCompile(`^[[:graph:]]+$`)

// ReadKey returns the API key in a file.
func ReadKey(path string) (string, error) {
	text, err := readFile(path)
	if err != nil {
		return "", fmt.Errorf("API key file: %w", err)
	}
	key := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if !oneKey.MatchString(key) {
		return "", fmt.Errorf("API key file %s must hold one key as plain text, and nothing else", path)
	}
	return key, nil
}
