package policies

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// noWorker is the worker of a request whose URL is that of none.
const noWorker = -1

func workerName(i int) string { return "engine_" + strconv.Itoa(i) }

// An address is what tells one worker's URL from another's. It holds no secret.
type address struct{ host, port, path string }

func parseAddress(text string) (address, bool) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return address{}, false
	}
	a := address{host: strings.ToLower(u.Hostname()), port: cmp.Or(u.Port(), "80")}
	if u.Port() == "" && u.Scheme == "https" {
		a.port = "443"
	}
	if a.host == "localhost" || a.host == "::1" {
		a.host = "127.0.0.1"
	}
	base, _, _ := strings.Cut(path.Clean("/"+u.Path)+"/", "/v1/")
	a.path = strings.TrimRight(base, "/")
	return a, true
}

func (a address) String() string { return net.JoinHostPort(a.host, a.port) + a.path }

// workers numbers URLs: by their place in a list, or else by their port.
type workers struct {
	count, basePort int
	listed          map[address]int
	byPort          map[int]address
	byURL           map[string]int
	// stranger is the first address that is no worker's.
	stranger string
}

func newWorkers(urls []string, o Options) (*workers, error) {
	w := &workers{count: cmp.Or(len(urls), o.Workers), basePort: o.BasePort, listed: map[address]int{}, byPort: map[int]address{}, byURL: map[string]int{}}
	for i, text := range urls {
		a, ok := parseAddress(text)
		if _, twice := w.listed[a]; !ok || twice {
			return nil, fmt.Errorf("worker number %d needs a URL of its own, like http://10.0.0.1:8000", i+1)
		}
		w.listed[a] = i
	}
	return w, nil
}

func (w *workers) of(text string) (worker int, err error) {
	if known, ok := w.byURL[text]; ok {
		return known, nil
	}
	a, valid := parseAddress(text)
	worker, found := w.listed[a]
	if port, _ := strconv.Atoi(a.port); len(w.listed) == 0 && port >= w.basePort && port < w.basePort+w.count {
		if other, taken := w.byPort[port]; taken && other != a {
			return noWorker, fmt.Errorf("%s and %s have one port, so it does not name a worker; list the workers with --worker-url", other, a)
		}
		worker, found, w.byPort[port] = port-w.basePort, true, a
	}
	if !found {
		worker = noWorker
		if valid {
			w.stranger = cmp.Or(w.stranger, a.String())
		}
	}
	w.byURL[text] = worker
	return worker, nil
}
