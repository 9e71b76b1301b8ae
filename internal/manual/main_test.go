package manual

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

var commands = []string{"booster", "booster-analyze", "booster-exporter", "booster-launch", "booster-loadtest"}

// bin is the folder into which TestMain builds the commands.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "booster-manual-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(bin) }()
	// Without symbols they link in half the time.
	if said, err := exec.CommandContext(context.Background(), "go", "build", "-C", root, "-ldflags=-s", "-o", bin, "./cmd/...").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, said))
	}
	m.Run()
}

// sources returns the paths of the project's files, from the root. Walking them
// also tells the test cache of a change to the commands, which are not imported.
func sources(t *testing.T) (paths []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			paths = append(paths, path)
		case slices.Contains([]string{".git", ".cache", "bin", "booster-data", "dist", "out", "results"}, path), entry.Name() == "testdata":
			return fs.SkipDir
		}
		return nil
	}))
	return paths
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root, path))
	check(t, err)
	return content
}

// ours returns one of our commands, in an empty folder and with none of the caller's settings.
func ours(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, args[0]), args[1:]...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir, "TMPDIR=" + t.TempDir(), "PATH=" + bin, "HF_HUB_OFFLINE=1"}
	return cmd
}

// output returns the standard output of a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
