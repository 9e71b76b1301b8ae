//go:build peers

package peertest

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// kubeconfig takes an address and a token. The server writes its certificate beside the file.
const kubeconfig = `apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %s}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`

// Kubernetes starts an API server that knows the kinds of the Prometheus Operator and KEDA. It
// has no node and no controller, so it admits objects and runs nothing. The function that it
// returns makes kubectl commands for it. Their environment leads Helm to the server too.
func Kubernetes(tb testing.TB) (kubectl func(args ...string) *exec.Cmd) {
	tb.Helper()
	etcd, peer := "http://"+FreeAddress(tb).String(), "http://"+FreeAddress(tb).String()
	start(tb, "kubernetes/bin/etcd", answers(etcd+"/health"), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		tb.Fatal(err)
	}
	dir, address, token := tb.TempDir(), FreeAddress(tb), rand.Text()
	keyFile, tokenFile, configFile := filepath.Join(dir, "key.pem"), filepath.Join(dir, "tokens.csv"), filepath.Join(dir, "kubeconfig")
	if err := errors.Join(
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600),
		os.WriteFile(tokenFile, []byte(token+",test,1,system:masters\n"), 0o600),
		os.WriteFile(configFile, fmt.Appendf(nil, kubeconfig, address, token), 0o600),
	); err != nil {
		tb.Fatal(err)
	}
	program := Program(tb, "kubernetes/bin/kubectl")
	kubectl = func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(tb.Context(), program, args...)
		cmd.Env = []string{"HOME=" + dir, "KUBECONFIG=" + configFile} // It must not find the caller's own cluster.
		return cmd
	}
	run := func(args ...string) error {
		if said, err := kubectl(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
		return nil
	}
	start(tb, "kubernetes/bin/kube-apiserver", func(context.Context) error { return run("get", "namespace", "default") },
		"--etcd-servers="+etcd, "--cert-dir="+dir, "--token-auth-file="+tokenFile, "--authorization-mode=RBAC",
		"--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(address.Port), "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile, "--service-account-issuer=https://"+address.String(),
		"--service-cluster-ip-range=10.0.0.0/24")

	kinds := "--filename=" + filepath.Join(program, "../../kinds") + "," + filepath.Join(program, "../../keda")
	if err := errors.Join(run("create", kinds), run("wait", "--for=condition=Established", kinds)); err != nil {
		tb.Fatal(err)
	}
	return kubectl
}
