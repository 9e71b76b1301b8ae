package cli

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestComplete(t *testing.T) {
	var grammar struct {
		Globals
		Tenant string
		Report struct {
			Format string `enum:"text,json" default:"text"`
		} `cmd:"" default:"withargs"`
		Run struct {
			Force   bool     `negatable:""`
			Command []string `arg:"" optional:""`
		} `cmd:""`
		Inner struct{} `cmd:"" hidden:""`
	}
	root := kong.Must(&grammar).Model.Node
	for line, want := range map[string]string{
		"":                     "",
		"b ":                   "report run",
		"bin/b  ru":            "run",
		"b -":                  "--help --version --tenant --format",
		"b run --":             "--help --version --tenant --force --no-force",
		"b --tenant run --fo":  "--format",
		"b --tenant=a run --f": "--force",
		"b --tenant ":          "",
		"b --format ":          "text json",
		"b --format=j":         "--format=json",
		"b --unknown=":         "",
		"b run --force --t":    "--tenant",
		"b run -- --f":         "",
	} {
		if got := strings.Join(complete(root, line), " "); got != want {
			t.Errorf("%q gives %q, want %q", line, got, want)
		}
	}
}
