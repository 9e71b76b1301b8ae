package manual

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"gpubooster/internal/cli/clitest"
	"gpubooster/internal/peertest"
)

// TestScripts runs testdata/*.txtar with the built commands. Each script has three free addresses, as $ADDRESS1 with
// $PORT1 and so on. With -update, the outputs that a script compares are written into it.
func TestScripts(t *testing.T) {
	t.Parallel()
	sources(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("HF_HUB_OFFLINE", "1")
			for _, number := range []string{"1", "2", "3"} {
				address := peertest.FreeAddress(t).String()
				_, port, _ := strings.Cut(address, ":")
				env.Setenv("ADDRESS"+number, address)
				env.Setenv("PORT"+number, port)
			}
			return nil
		},
		Cmds: clitest.Commands{"exits": clitest.Exits, "await": await},
	})
}

// await is "await ADDRESS/PATH PATTERN", which waits until that page has status 200 and matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	var page []byte
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		reply, err := http.Get("http://" + args[0])
		if err != nil {
			continue
		}
		page, err = io.ReadAll(reply.Body)
		if ts.Check(reply.Body.Close()); err == nil && reply.StatusCode == http.StatusOK && pattern.Match(page) {
			return
		}
	}
	ts.Fatalf("%s never matched %s; at last it was\n%s", args[0], args[1], page)
}

func TestEveryCommandHasAScript(t *testing.T) {
	here, _ := filepath.Glob("testdata/*.txtar")
	withHistory, _ := filepath.Glob(filepath.Join(root, "cmd/*/testdata/*.txtar"))
	var scripts []byte
	for _, path := range slices.Concat(here, withHistory) {
		text, err := os.ReadFile(path)
		check(t, err)
		scripts = append(scripts, text...)
	}
	subcommand := regexp.MustCompile(`(?m)^  ([a-z]+)\b`)
	for _, program := range commands {
		names := []string{program}
		_, list, _ := strings.Cut(output(t, ours(t, program, "--help")), "\nCommands:\n")
		for _, match := range subcommand.FindAllStringSubmatch(list, -1) {
			names = append(names, program+" "+match[1])
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(exec|exits \d) ` + name + `\b`).Match(scripts) {
				t.Errorf("no script runs %s", name)
			}
		}
	}
}
