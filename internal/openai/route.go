package openai

import (
	"cmp"
	"strings"
)

// A Route says how a gateway's URLs differ from an engine's. The zero value is an engine's.
type Route struct {
	// Unversioned says that routes follow the base URL with no /v1 between.
	Unversioned bool
	// Path, unless empty, takes the place of the API's route. It is in its escaped form.
	Path string
	// Query goes with every call, in its escaped form. It may hold a key.
	Query string
}

// SplitRoute takes any API's route off the end of a URL that has no query.
func SplitRoute(address string) (base string, api API, route Route) {
	address = strings.TrimRight(address, "/")
	// A host may well be named embeddings.
	_, afterScheme, hasScheme := strings.Cut(address, "://")
	if api = APIOf(address); api == "" || hasScheme && !strings.Contains(afterScheme, "/") {
		return address, "", Route{}
	}
	if base, isVersioned := strings.CutSuffix(address, api.Path()); isVersioned {
		return base, api, Route{}
	}
	route.Unversioned = true
	return strings.TrimSuffix(address, route.of(api.Path())), api, route
}

// of returns the gateway's form of an engine's path.
func (r Route) of(path string) string {
	if r.Unversioned {
		return strings.TrimPrefix(path, versionPrefix)
	}
	return path
}

func (r Route) to(api API) string { return cmp.Or(r.Path, r.of(api.Path())) }

// RequestURI returns the escaped path and query at which the server has an API.
func (s *Server) RequestURI(api API) string {
	uri := s.Base.EscapedPath() + s.Route.to(api)
	if s.Route.Query != "" {
		uri += "?" + s.Route.Query
	}
	return uri
}
