package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"gpubooster/internal/enginepage"
	"gpubooster/launcher/supervise/proctree"
)

// An Owner is a live launcher: its pid, and the base URL of its routes.
type Owner = proctree.Owner

// FindOwner returns the launcher that supervises the engine at a URL, if one
// does. An empty dir is the default of --state-dir. A new launcher is found once
// it has its plan.
func FindOwner(ctx context.Context, dir, engineURL string) (owner Owner, found bool, err error) {
	engine, err := enginepage.ParseEndpoint(engineURL)
	if err != nil {
		return owner, false, err
	}
	if dir, err = stateDir(dir); err != nil {
		return owner, false, err
	}
	return proctree.FindOwner(ctx, dir, claimName(engine))
}

// EndLeftovers ends what a killed launcher of the engine at a URL left running.
// It leaves alone an engine that has a launcher again.
func (f *SupervisionFlags) EndLeftovers(ctx context.Context, engineURL string, log *slog.Logger) error {
	engine, err := enginepage.ParseEndpoint(engineURL)
	if err != nil {
		return err
	}
	dir, err := stateDir(f.StateDir)
	if err != nil {
		return err
	}
	claim, err := proctree.Acquire(ctx, dir, claimName(engine), log)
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

func stateDir(flag string) (string, error) {
	if flag != "" {
		return flag, nil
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

// claimName is the same for every way to write this host.
func claimName(e enginepage.Endpoint) string {
	host := strings.ToLower(e.URL.Hostname())
	if ip, _ := netip.ParseAddr(host); ip.IsUnspecified() || ip == netip.IPv6Loopback() || host == "127.0.0.1" {
		host = "localhost"
	}
	return net.JoinHostPort(host, port(e))
}

func port(e enginepage.Endpoint) string { return cmp.Or(e.URL.Port(), e.URL.Scheme) }
