package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"
)

const (
	readHeaderTimeout = 30 * time.Second
	shutdownTimeout   = 10 * time.Second
)

// webServer holds a port from listen until release, and answers on it from
// serve until shutdown. Clients that connect before serve wait their turn.
type webServer struct {
	listener   net.Listener
	configFile string
	url        string
	failed     chan error

	server         *http.Server
	cancelRequests context.CancelFunc
}

func listen(ctx context.Context, address, configFile string) (*webServer, error) {
	scheme, err := webScheme(configFile)
	if err != nil {
		return nil, fmt.Errorf("web configuration file %s: %w", configFile, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(address, "127.0.0.1:0"))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, ErrPortBusy)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	if bound.Addr().IsUnspecified() {
		bound = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port())
	}
	return &webServer{
		listener:   listener,
		configFile: configFile,
		url:        scheme + "://" + bound.String(),
		failed:     make(chan error, 1),
	}, nil
}

// ErrPortBusy is wrapped by Start's error when the listen address is taken.
var ErrPortBusy = errors.New("another program is using that port")

// webScheme validates an exporter-toolkit file and returns the URL scheme of a
// server that uses it.
func webScheme(configFile string) (string, error) {
	if configFile == "" {
		return "http", nil
	}
	if err := web.Validate(configFile); err != nil {
		return "", err
	}
	text, err := os.ReadFile(configFile)
	if err != nil {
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

func (w *webServer) serve(handler http.Handler, log *slog.Logger) {
	requests, cancel := context.WithCancel(context.Background())
	w.cancelRequests = cancel
	w.server = &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: readHeaderTimeout,
		BaseContext:       func(net.Listener) context.Context { return requests },
	}
	go func() {
		err := web.Serve(w.listener, w.server, &web.FlagConfig{WebConfigFile: &w.configFile}, log)
		if !errors.Is(err, http.ErrServerClosed) {
			w.failed <- fmt.Errorf("serve %s: %w", w.url, err)
		}
	}()
}

// shutdown cancels the running requests and waits for them, because they read
// from storage that is about to be unmapped.
func (w *webServer) shutdown() error {
	w.cancelRequests()
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if w.server.Shutdown(ctx) != nil {
		return w.server.Close()
	}
	return nil
}

// release frees the port, unless shutdown has done so.
func (w *webServer) release() error {
	if err := w.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
