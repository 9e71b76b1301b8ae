package preflight

import (
	"context"
	"errors"
	"net"
	"net/url"
	"syscall"
)

const portTopic topic = "port"

// Port checks that a server could listen at a base URL. Many releases of vLLM
// would share a port with another vLLM, and its traffic, without a word.
func Port(baseURL string) Report {
	u, err := url.Parse(baseURL)
	if err != nil || u.Hostname() == "" {
		return Report{portTopic.is(Failed, "the server's host is not a name or an address; give one like 127.0.0.1")}
	}
	port := u.Port()
	if port == "" {
		port = u.Scheme
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(u.Hostname(), port))
	if err == nil {
		err = listener.Close()
	}
	switch {
	case err == nil:
		return Report{portTopic.is(Passed, "%s is free", u.Host)}
	case errors.Is(err, syscall.EADDRINUSE):
		return Report{portTopic.is(Failed, "%s is in use; stop the program that has it (ss -ltnp names it), or choose another port", u.Host)}
	default:
		return Report{portTopic.is(Failed, "%v; choose another host or port", err)}
	}
}
