package promapi

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"gpubooster/internal/jsonscan"

	"github.com/tidwall/gjson"
)

// unreachable explains a request that got no answer.
func (c *Client) unreachable(err error) error {
	timeout := false
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err, timeout = wrapped.Err, wrapped.Timeout() // The wrapper repeats the URL, secrets included.
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust %s: %w; set prometheus.tls_config.ca_file in booster.yaml", c, err)
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("a file that the prometheus section of the configuration names is not readable: %w", err)
	}
	if op, ok := errors.AsType[*net.OpError](err); timeout && (!ok || op.Op != "dial") {
		return fmt.Errorf("%s did not answer within %s; check its address and its load, or try a shorter range or a narrower selector", c, c.http.Timeout)
	}
	err = fmt.Errorf("cannot reach Prometheus at %s: %w; give its address with --prometheus-url, or start one with \"booster up --engine-url URL\"", c, err)
	if timeout {
		return err
	}
	return transient{error: err}
}

const credentialsHint = "set prometheus.authorization, basic_auth or tls_config in booster.yaml"

// unwrap returns the data of a whole and successful answer, or else an error
// with the cause and the next step.
func (c *Client) unwrap(resp *http.Response, body string) (gjson.Result, error) {
	var status, kind, message string
	var data gjson.Result
	partial := false
	if jsonscan.Valid(body) {
		gjson.Parse(body).ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "status":
				status = value.Str
			case "data":
				data = value
			case "errorType":
				kind = value.Str
			case "error":
				message = value.Str
			case "isPartial":
				partial = value.Bool()
			case "warnings":
				for _, w := range value.Array() {
					c.note(w.Str)
				}
			}
			return true
		})
	}

	var err error
	switch code := resp.StatusCode; {
	case status == "success" && code == http.StatusOK && !partial:
		return data, nil
	case partial:
		return data, transient{error: fmt.Errorf("%s answered from only a part of its storage; try again when all of its nodes are up", c)}
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		err = fmt.Errorf("%s refused the request (%s); %s, and --tenant if it serves several", c, resp.Status, credentialsHint)
	case resp.Request.Response != nil && status == "error" || code == http.StatusMethodNotAllowed:
		err = fmt.Errorf("%s redirects or refuses POST requests, which long queries need; give the final address, and allow POST under /api/v1", c)
	case code == http.StatusOK && strings.HasPrefix(body, `{"status"`) && status == "":
		return data, transient{error: fmt.Errorf("the answer from %s was cut short; check any proxy before it", c)}
	case status == "" && (code == http.StatusBadRequest || code == http.StatusUnprocessableEntity):
		err = fmt.Errorf("%s refused a query (%s): %.200q", c, resp.Status, strings.TrimSpace(body))
	case status == "error":
		err = fmt.Errorf("%s could not answer a query: %s; try a shorter range or a narrower selector", c, message)
	case code == http.StatusOK && strings.Contains(http.DetectContentType([]byte(body)), "html"):
		err = fmt.Errorf("%s answered with a web page, probably a login page, not the Prometheus API; use the API's own address, or %s", c, credentialsHint)
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests:
		err = fmt.Errorf("%s answered %s; check the server and try again", c, resp.Status)
	default:
		err = fmt.Errorf("%s did not answer like the Prometheus API (%s); check the port and the path prefix, such as /prometheus on Mimir", c, resp.Status)
	}
	busy := resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests
	if busy && kind != "timeout" {
		return data, transient{error: err}
	}
	return data, err
}
