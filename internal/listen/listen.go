// Package listen gives every command the same HTTP server, with TLS and basic
// auth from an exporter-toolkit file.
package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/cli"
	"gpubooster/internal/files"
)

const (
	readHeaderTimeout = 30 * time.Second
	// idleTimeout is longer than any client keeps a connection that it does not use.
	idleTimeout     = 15 * time.Minute
	shutdownTimeout = 10 * time.Second
)

// A Server holds a port from Open until Close, and answers on it from Serve on.
// Clients that connect before that wait their turn.
type Server struct {
	listener   net.Listener
	configFile string
	url        string
	failed     chan error

	server         *http.Server
	cancelRequests context.CancelFunc
}

// Open takes an address, or a free loopback port if it is empty. configFile may
// be empty too.
func Open(ctx context.Context, address, configFile string) (*Server, error) {
	scheme, err := webScheme(configFile)
	if err != nil {
		return nil, fmt.Errorf("web configuration file %s: %w", configFile, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(address, "127.0.0.1:0"))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, &busyError{address, "--web.listen-address"}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	if bound.Addr().IsUnspecified() {
		bound = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port())
	}
	return &Server{
		listener:   listener,
		configFile: configFile,
		url:        scheme + "://" + bound.String(),
		failed:     make(chan error, 1),
	}, nil
}

type busyError struct{ address, flag string }

func (e *busyError) Error() string {
	return fmt.Sprintf("cannot listen on %s: another program is using that port; stop it, or choose another with %s", e.address, e.flag)
}

// Blame returns err. If that is about a busy port, it then names flag as the
// way to choose another.
func Blame(err error, flag string) error {
	if busy, ok := errors.AsType[*busyError](err); ok {
		busy.flag = flag
	}
	return err
}

// webScheme validates an exporter-toolkit file and returns the URL scheme of a
// server that uses it.
func webScheme(configFile string) (string, error) {
	if configFile == "" {
		return "http", nil
	}
	const maxBytes = 1 << 20
	text, err := files.Head(configFile, maxBytes+1)
	if err != nil {
		return "", err
	} else if len(text) > maxBytes {
		return "", errors.New("it is over 1 MiB, too large for a web configuration")
	}
	if err := web.Validate(configFile); err != nil {
		return "", err
	}
	var cfg web.Config
	if err := yaml.Unmarshal(text, &cfg); err != nil {
		return "", err
	}
	if cfg.TLSConfig.IsEnabled() {
		return "https", nil
	}
	return "http", nil
}

// URL returns the base URL at which a client on this host reaches the server.
func (w *Server) URL() string { return w.url }

// Serve answers requests in the background.
func (w *Server) Serve(handler http.Handler, log *slog.Logger) {
	requests, cancel := context.WithCancel(context.Background())
	w.cancelRequests = cancel
	w.server = &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       idleTimeout,
		BaseContext:       func(net.Listener) context.Context { return requests },
	}
	go func() {
		err := web.Serve(w.listener, w.server, &web.FlagConfig{WebConfigFile: &w.configFile}, cli.Quiet(log))
		if !errors.Is(err, http.ErrServerClosed) {
			w.failed <- fmt.Errorf("serve %s: %w", w.url, err)
		}
	}()
}

// Wait blocks until ctx ends, and returns nil, or until the server can no
// longer accept connections, and returns why.
func (w *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-w.failed:
		return err
	}
}

// Drain refuses new connections and gives running requests some time to end.
func (w *Server) Drain(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = w.server.Shutdown(ctx) // Close ends what is left.
}

// Close cancels the contexts of running requests, waits for their handlers and
// frees the port. A second call does nothing.
func (w *Server) Close() error {
	if w.server != nil {
		w.cancelRequests()
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if w.server.Shutdown(ctx) != nil {
			return w.server.Close()
		}
	}
	if err := w.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
