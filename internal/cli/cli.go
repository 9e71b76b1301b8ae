// Package cli gives every command the same flag parsing, version flag, signal
// handling, logging, shell completion and exit status.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/common/version"
)

// The exit status of every command.
const (
	ExitDone        = 0
	ExitCheckFailed = 1 // A check that the user asked for failed.
	ExitError       = 2 // The command could not do its job.
)

// CheckError reports that a command did its job and that a check the user
// asked for failed.
type CheckError string

func (e CheckError) Error() string { return string(e) }

// Streams is where a command writes: results to Out, everything else to Err.
type Streams struct{ Out, Err io.Writer }

// Globals holds the flags of every command. Embed it in the root of a grammar.
type Globals struct {
	Version   kong.VersionFlag `help:"Print the version and exit."`
	ParseOnly parseOnlyFlag    `hidden:"" help:"Exit once the command line has been parsed."`
}

// parseOnlyFlag lets a test try a command line without starting anything.
type parseOnlyFlag bool

// AfterApply is kong's last hook, which only a valid command line reaches.
func (parseOnlyFlag) AfterApply(parser *kong.Kong) error {
	parser.Exit(ExitDone)
	return nil
}

// Main runs the command that os.Args selects in grammar and returns the exit
// status. A command's Run method may ask for a context.Context, which ends on
// SIGINT or SIGTERM, for Streams and for a *slog.Logger.
func Main[G any](name, description string, grammar *G) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends a stop that hangs.
	context.AfterFunc(ctx, stop)

	parser := kong.Must(grammar,
		kong.Name(name),
		kong.Description(description),
		kong.Vars{"version": version.Print(name)},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 110}),
		kong.ValueFormatter(describe),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(grammar, Streams{Out: os.Stdout, Err: os.Stderr}, promslog.New(&promslog.Config{})),
	)
	if len(os.Args) == 3 && os.Args[1] == completeCommand {
		for _, word := range complete(parser.Model.Node, os.Args[2]) {
			fmt.Println(word)
		}
		return ExitDone
	}
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\nRun %q for usage.\n", name, err, helpFor(name, err))
		return ExitError
	}
	if err = command.Run(); err == nil {
		return ExitDone
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	if _, failed := errors.AsType[CheckError](err); failed {
		return ExitCheckFailed
	}
	return ExitError
}

// helpFor returns the command line that lists the flags which err is about.
func helpFor(name string, err error) string {
	if failed, ok := errors.AsType[*kong.ParseError](err); ok && failed.Context != nil && failed.Context.Selected() != nil {
		name += " " + failed.Context.Selected().Name
	}
	return name + " --help"
}

// describe adds a flag's default to its help where its synopsis does not show it.
func describe(v *kong.Value) string {
	help := kong.DefaultHelpValueFormatter(v)
	if v.HasDefault && (v.Tag.PlaceHolder != "" || v.IsBool()) {
		help += " Default: " + v.Default + "."
	}
	return help
}

// LimitProcessors keeps a small process small on a GPU host: the runtime has caches
// for each processor, and there may be hundreds. GOMAXPROCS overrides it.
func LimitProcessors(n int) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(n, runtime.GOMAXPROCS(0)))
	}
}

// Quiet returns a logger that passes on only log's warnings and errors.
func Quiet(log *slog.Logger) *slog.Logger { return slog.New(quiet{log.Handler()}) }

type quiet struct{ slog.Handler }

func (quiet) Enabled(_ context.Context, l slog.Level) bool { return l >= slog.LevelWarn }
func (q quiet) WithAttrs(a []slog.Attr) slog.Handler       { return quiet{q.Handler.WithAttrs(a)} }
func (q quiet) WithGroup(name string) slog.Handler         { return quiet{q.Handler.WithGroup(name)} }
