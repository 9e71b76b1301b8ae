package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/prometheus/scrape"
)

// healthPoll is how often targets' last results are read; it sends no request.
const healthPoll = 200 * time.Millisecond

// watchHealth logs each target's first result and every change in it, until
// done closes. Prometheus itself shows failed scrapes only in its web UI.
func watchHealth(done <-chan struct{}, targets []*scrape.Target, log *slog.Logger) {
	// Advice stands for the result, since the text of one fault varies from
	// scrape to scrape with the local port.
	reported := make(map[*scrape.Target]string, len(targets))
	ticker := time.NewTicker(healthPoll)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		for _, t := range targets {
			if t.Health() == scrape.HealthUnknown {
				continue
			}
			err := t.LastError()
			fix := advice(err)
			if last, ok := reported[t]; ok && last == fix {
				continue
			}
			reported[t] = fix
			if err == nil {
				log.Info("Scraping target", "url", t.URL().String())
			} else {
				log.Warn("Cannot scrape target; will keep trying", "url", t.URL().String(), "err", err, "advice", fix)
			}
		}
	}
}

// advice says what to do about a scrape's error, or "" if there is none. The
// scraper has no error types of its own, so its faults are told by their text.
func advice(err error) string {
	if err == nil {
		return ""
	}
	_, isDNS := errors.AsType[*net.DNSError](err)
	_, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, isNetwork := errors.AsType[net.Error](err)
	status, isStatus := strings.CutPrefix(err.Error(), "server returned HTTP status ")
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "Nothing listens there. Check the port, or wait if the engine is still loading its model."
	case isDNS:
		return "The host name does not resolve. Check its spelling."
	case isCertificate:
		return "The certificate is not accepted. Check the host name, or name a private CA in SSL_CERT_FILE."
	case errors.Is(err, http.ErrSchemeMismatch):
		return "The server does not speak TLS. Use http:// in the URL."
	case errors.Is(err, context.DeadlineExceeded):
		return "No answer came in time. Check for a firewall or a stalled engine, or scrape less often."
	case isNetwork, errors.Is(err, io.ErrUnexpectedEOF):
		return "The connection failed. Check the URL's scheme and the engine's log."
	case isStatus:
		return statusAdvice(status)
	case strings.Contains(err.Error(), "body size limit"):
		return "The page is over 32 MiB. Check that the URL is that of a metrics page."
	case strings.Contains(err.Error(), "sample limit"):
		return "The page has over 50,000 series. Give the page of one server, and look for a label that takes ever new values."
	default:
		return "The answer is not a valid Prometheus page. For TensorRT-LLM, end the URL in /prometheus/metrics."
	}
}

// statusAdvice takes a status line such as "404 Not Found".
func statusAdvice(status string) string {
	switch code, _, _ := strings.Cut(status, " "); code {
	case "401", "403":
		return "The server wants other credentials. Put a user and password in the URL."
	case "404", "501":
		return "There is no metrics page there. Check the path; SGLang needs --enable-metrics and llama-server needs --metrics."
	default:
		return "The server is not serving its metrics. It may still be loading its model; see its log."
	}
}
