//go:build peers

package peertest

import (
	"os"
	"path/filepath"
	"testing"
)

// Alertmanager starts an Alertmanager that sends every alert at once to a webhook,
// and returns its base URL.
func Alertmanager(tb testing.TB, webhook string) string {
	tb.Helper()
	dir, address := tb.TempDir(), FreeAddress(tb).String()
	config := "route: {receiver: test, group_by: ['...'], group_wait: 0s, group_interval: 1s}\n" +
		"receivers: [{name: test, webhook_configs: [{url: '" + webhook + "'}]}]\n"
	if err := os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600); err != nil {
		tb.Fatal(err)
	}
	start(tb, "bin/alertmanager", answers("http://"+address+"/-/ready"),
		"--config.file="+filepath.Join(dir, "config.yml"), "--storage.path="+dir, "--web.listen-address="+address, "--cluster.listen-address=")
	return "http://" + address
}
