package embedded_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
)

func TestWebConfigTurnsOnTLSAndBasicAuth(t *testing.T) {
	// The standard library's test server lends its certificate and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "web.yml")
	text := fmt.Appendf(nil, "tls_server_config: {cert: %q, key: %q}\nbasic_auth_users: {me: %q}\n",
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		hash)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	server := embeddedtest.Start(t, embedded.Options{DataDir: t.TempDir(), WebConfigFile: file})

	for password, want := range map[string]int{"right": http.StatusOK, "wrong": http.StatusUnauthorized} {
		req, err := http.NewRequest(http.MethodGet, server.URL()+"/api/v1/labels", nil)
		if err != nil {
			t.Fatal(err)
		}
		req.SetBasicAuth("me", password)
		resp, err := lender.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode != want {
			t.Errorf("the %s password got %s, want %d", password, resp.Status, want)
		}
	}
}

func TestAWebConfigurationWithoutEndIsRefused(t *testing.T) {
	if _, err := embedded.Start(t.Context(), embedded.Options{DataDir: t.TempDir(), WebConfigFile: "/dev/zero"}); err == nil {
		t.Error("it was taken")
	}
}
