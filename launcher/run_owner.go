package launcher

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gpubooster/launcher/plan"
	"gpubooster/launcher/supervise/proctree"
)

// An Owner is a live process that holds a claim.
type Owner = proctree.Owner

// ClaimName returns the name that the launcher of these replicas claims.
func ClaimName(plans []*plan.Plan) string {
	name := engineClaim(plans[0].Engine.URL)
	if len(plans) > 1 {
		return "replicas-from-" + name
	}
	return name
}

// engineClaim is the same for every way to write this host.
func engineClaim(engineURL string) string {
	u, err := url.Parse(engineURL)
	if err != nil {
		return engineURL
	}
	host := strings.ToLower(u.Hostname())
	ip, _ := netip.ParseAddr(host)
	if ip.IsUnspecified() || ip == netip.IPv6Loopback() || host == "127.0.0.1" {
		host = "localhost"
	}
	return net.JoinHostPort(host, port(u))
}

func port(u *url.URL) string { return cmp.Or(u.Port(), u.Scheme) }

// Digest identifies what was asked of a launcher, given the plans of Outline.
func Digest(plans []*plan.Plan) string {
	hash := sha256.New()
	for _, p := range plans {
		fmt.Fprintln(hash, p.Digest())
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Claim takes the sole right to a name in the state folder, or returns a *proctree.OwnedError.
func (f *SupervisionFlags) Claim(ctx context.Context, name string, log *slog.Logger) (*proctree.Claim, error) {
	dir, err := f.stateDir()
	if err != nil {
		return nil, err
	}
	return proctree.Acquire(ctx, dir, name, log)
}

// FindOwner returns the process that has claimed a name, if one has.
func (f *SupervisionFlags) FindOwner(ctx context.Context, name string) (owner Owner, found bool, err error) {
	dir, err := f.stateDir()
	if err != nil {
		return owner, false, err
	}
	return proctree.FindOwner(ctx, dir, name)
}

// IsReady reports whether the launcher at a URL has an engine that serves.
func IsReady(ctx context.Context, launcherURL string) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, launcherURL+"/-/ready", nil)
	if err != nil {
		return false
	}
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// EndLeftovers ends what a killed launcher of the engine at a URL left running.
// It leaves alone an engine that has a launcher again.
func (f *SupervisionFlags) EndLeftovers(ctx context.Context, engineURL string, log *slog.Logger) error {
	claim, err := f.Claim(ctx, engineClaim(engineURL), log)
	if _, owned := errors.AsType[*proctree.OwnedError](err); owned {
		return nil
	} else if err != nil {
		return err
	}
	ended, err := claim.EndLeftovers(ctx, f.StopTimeout)
	if ended > 0 {
		log.Warn("Ended what a killed launcher had left", "processes", ended)
	}
	return errors.Join(err, claim.Close())
}

func (f *SupervisionFlags) stateDir() (string, error) {
	if f.StateDir != "" {
		return f.StateDir, nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "gpu-booster"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; choose a folder with --state-dir", err)
	}
	return filepath.Join(home, ".local", "state", "gpu-booster"), nil
}
