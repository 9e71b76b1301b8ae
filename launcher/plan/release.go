package plan

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
)

// askTimeout is generous, since vLLM imports PyTorch to print its help.
const askTimeout = 2 * time.Minute

// Release is what an installed vLLM says about itself.
type Release struct {
	// Path is empty if the program was not found.
	Path string
	// Python is the interpreter that runs it, or empty if that is unknown, and
	// then so are both versions. Otherwise an empty version is a missing package.
	Python, Version, LMCacheVersion string
	// Options lists the flags of "vllm serve" with their dashes. If it is empty,
	// Err says why.
	Options []string
	Err     error
}

// Ask runs program, with env added to our own, to learn its release.
func Ask(ctx context.Context, program string, env []string) Release {
	path, err := exec.LookPath(program)
	if err != nil {
		return Release{Err: err}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, fmt.Errorf("no answer within %s", askTimeout))
	defer cancel()
	r := Release{Path: path}
	r.askVersions(ctx, env)

	// Before 0.11, "all" is a word to search for. From then on, plain help is a summary.
	help := "--help"
	if r.Version != "" && !r.Before("0.11.0") {
		help = "--help=all"
	}
	text, err := output(ctx, env, path, "serve", help)
	if err == nil && help == "--help" && optionsIn(text) == nil && strings.Contains(text, "--help=all") {
		help = "--help=all"
		text, err = output(ctx, env, path, "serve", help)
	}
	if r.Options = optionsIn(text); err == nil && r.Options == nil {
		err = errors.New("it printed no full list of flags")
	}
	if err != nil {
		r.Options, r.Err = nil, fmt.Errorf("%s serve %s: %w", program, help, err)
	}
	return r
}

// printVersions reads package metadata, which unlike an import is quick.
const printVersions = `
import importlib.metadata as m, importlib.util as u, sys
del sys.path[0]
for name in "vllm", "lmcache":
    try: print(name + "=" + m.version(name))
    except m.PackageNotFoundError: print(name + "=" + ("unknown" if u.find_spec(name) else ""))
`

var versionLines = regexp.MustCompile(`(?m)^vllm=(.*)\nlmcache=(.*)$`)

// askVersions asks the interpreter on the program's first line. It learns
// nothing from a wrapper script.
func (r *Release) askVersions(ctx context.Context, env []string) {
	file, err := os.Open(r.Path)
	if err != nil {
		return
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 4096)).ReadString('\n')
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(filepath.Base(word), "python") })
	if !isScript || i < 0 {
		return
	}
	text, _ := output(ctx, env, words[i], "-c", printVersions)
	if m := versionLines.FindStringSubmatch(text); m != nil && m[1] != "" {
		r.Python, r.Version, r.LMCacheVersion = words[i], m[1], m[2]
	}
}

// output returns what a command prints, or an error with its last complaint.
func output(ctx context.Context, env []string, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{"NO_COLOR=1", "PYTHON_COLORS=0"})
	cmd.WaitDelay = time.Second
	text, err := cmd.Output()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		complaint := bytes.TrimSpace(exit.Stderr)
		return "", fmt.Errorf("%w: %s", err, complaint[bytes.LastIndexByte(complaint, '\n')+1:])
	}
	return string(text), err
}

var (
	// An entry of argparse's help is indented by two spaces; two more start its text.
	helpEntry     = regexp.MustCompile(`(?m)^  -\S+(?: \S+)*`)
	pairedSwitch  = regexp.MustCompile(`^  --((?:en|dis)able-[\w-]+), (?:-\w+, )?--(?:en|dis)able-`)
	optionInEntry = regexp.MustCompile(`(?:^  |, )(--?[A-Za-z][\w-]*)`)
)

// optionsIn returns nil for a help text that lists only some of the flags.
func optionsIn(help string) []string {
	var options []string
	for _, entry := range helpEntry.FindAllString(help, -1) {
		for _, m := range optionInEntry.FindAllStringSubmatch(entry, -1) {
			options = append(options, strings.Clone(m[1]))
		}
		// A switch that is paired with its opposite has a negation too, which the help hides.
		if m := pairedSwitch.FindStringSubmatch(entry); m != nil {
			options = append(options, "--no-"+m[1])
		}
	}
	if !slices.Contains(options, "--port") || !slices.Contains(options, "--tensor-parallel-size") {
		return nil
	}
	slices.Sort(options)
	return slices.Compact(options)
}

// Lists reports whether the release is known to have an option.
func (r Release) Lists(option string) bool { return slices.Contains(r.Options, option) }

// Before reports whether the release is known to be older than another. A build
// from source may call itself 0.1, which says nothing.
func (r Release) Before(other string) bool { return isBefore(r.Version, other) }

// HasLMCacheBefore reports whether LMCache is installed in a release that is known to be older than another.
func (r Release) HasLMCacheBefore(other string) bool { return isBefore(r.LMCacheVersion, other) }

// HasVersion reports whether the release's number is known.
func (r Release) HasVersion() bool { return releaseNumber.MatchString(r.Version) }

func isBefore(release, other string) bool {
	v, err := version.NewVersion(releaseNumber.FindString(release))
	return err == nil && v.LessThan(version.Must(version.NewVersion(other)))
}

var releaseNumber = regexp.MustCompile(`^\d+\.\d+\.\d+`)
