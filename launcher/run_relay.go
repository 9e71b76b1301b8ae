package launcher

import (
	"io"
	"net/http"

	"github.com/prometheus/common/expfmt"
)

// cachePagePath is where a launcher repeats the metrics of LMCache's server. That
// server stays on loopback, since its port also has routes that empty the cache.
const cachePagePath = "/lmcache/metrics"

// withCachePage adds that route to a launcher's own. Without such a server the page
// is empty, so that one scrape configuration fits every plan.
func (j *job) withCachePage(routes http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", routes)
	mux.HandleFunc("GET "+cachePagePath, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		if j.Cache == nil || j.tierDropped.Load() {
			return
		}
		var page []byte
		err := j.cache.Read(r.Context(), func(text io.Reader) (err error) {
			page, err = io.ReadAll(text)
			return err
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		_, _ = w.Write(page) // Only a client that has gone can make this fail.
	})
	return mux
}
