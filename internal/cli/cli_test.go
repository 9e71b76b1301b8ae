package cli

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestHelpShowsEachDefaultOnce(t *testing.T) {
	var grammar struct {
		Named  string `default:"here" placeholder:"DIR" help:"A."`
		Plain  int    `default:"42" help:"B."`
		Switch bool   `default:"true" negatable:"" help:"C."`
	}
	var help strings.Builder
	_, _ = kong.Must(&grammar, kong.ValueFormatter(describe), kong.Writers(&help, &help), kong.Exit(func(int) {})).Parse([]string{"--help"})
	for _, value := range []string{"here", "42", "true"} {
		if strings.Count(help.String(), value) != 1 {
			t.Errorf("%s is not once in:\n%s", value, &help)
		}
	}
}

func TestAMistakePointsToTheHelpOfItsCommand(t *testing.T) {
	var grammar struct {
		Run struct{ Count int } `cmd:""`
	}
	for args, want := range map[string]string{"run --count x": "b run --help", "run --other": "b run --help", "walk": "b --help"} {
		if _, err := kong.Must(&grammar).Parse(strings.Fields(args)); helpFor("b", err) != want {
			t.Errorf("%s gives %q", args, helpFor("b", err))
		}
	}
}
