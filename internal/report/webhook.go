package report

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/files"
)

// WebhookVariable is the environment variable that holds a Slack webhook's URL.
const WebhookVariable = "BOOSTER_SLACK_WEBHOOK_URL"

const (
	webhookTimeout  = 20 * time.Second
	webhookAttempts = 4
	longestWait     = 2 * time.Minute
)

// A Webhook posts to one Slack channel. Its URL is a secret, which no error holds.
type Webhook struct {
	url    *url.URL
	client *http.Client
}

const maxWebhookBytes = 64 << 10

// SlackFlags let a command post its report. Embed them in it.
type SlackFlags struct {
	Slack            bool   `help:"Also post a summary to the Slack webhook whose URL is in BOOSTER_SLACK_WEBHOOK_URL."`
	SlackWebhookFile string `placeholder:"FILE" help:"Also post a summary to the Slack webhook whose URL is in this file."`
}

// Webhook returns nil if the flags ask for no post.
func (f SlackFlags) Webhook() (*Webhook, error) {
	if !f.Slack && f.SlackWebhookFile == "" {
		return nil, nil
	}
	return LoadWebhook(f.SlackWebhookFile)
}

// LoadWebhook reads the URL from a file or, if file is empty, from WebhookVariable.
func LoadWebhook(file string) (*Webhook, error) {
	text, source := os.Getenv(WebhookVariable), WebhookVariable
	switch {
	case strings.Contains(file, "://") || strings.Contains(file, "hooks.slack"):
		return nil, errors.New("the Slack webhook's URL is a secret: name a file that holds it, or set " + WebhookVariable)
	case file != "":
		content, err := files.Head(file, maxWebhookBytes)
		if err != nil {
			return nil, fmt.Errorf("reading the Slack webhook's URL: %w", err)
		}
		if len(content) == maxWebhookBytes {
			return nil, fmt.Errorf("%s is too large to hold only the Slack webhook's URL", file)
		}
		text, source = strings.TrimPrefix(string(content), "\ufeff"), file
	case text == "":
		return nil, errors.New("posting to Slack needs a webhook: set " + WebhookVariable + " to its URL, or name a file that holds it with --slack-webhook-file")
	}
	address, err := url.Parse(strings.TrimSpace(text))
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, fmt.Errorf("%s must hold one URL in plain UTF-8, like https://hooks.slack.com/services/T0/B0/SECRET", source)
	}
	// A redirect would turn the POST into a GET, whose success delivers nothing.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Webhook{address, &http.Client{Timeout: webhookTimeout, CheckRedirect: stay}}, nil
}

// Post sends d as writeSlack writes it. It waits and tries again only when told
// to by a 429, since after any other failure the message may have arrived.
func (h *Webhook) Post(ctx context.Context, d Document) error {
	var message bytes.Buffer
	if err := writeSlack(&message, d); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		wait, err := h.send(ctx, message.Bytes())
		if err == nil {
			return nil
		}
		if wait == 0 || wait > longestWait || attempt == webhookAttempts {
			return fmt.Errorf("posting to Slack: %w", err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return fmt.Errorf("posting to Slack: %w", context.Cause(ctx))
		}
	}
}

// slackReason matches a cause as Slack names it. A proxy's page could quote the URL.
var slackReason = regexp.MustCompile(`^[a-z_]+$`)

// send returns, with its error, how long Slack asks to wait.
func (h *Webhook) send(ctx context.Context, message []byte) (wait time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url.String(), bytes.NewReader(message))
	if err != nil {
		return 0, errors.New("the webhook's URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := h.client.Do(request)
	if err != nil {
		return 0, errors.Unwrap(err) // The outer error quotes the URL.
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return 0, nil
	}
	reason := http.StatusText(response.StatusCode)
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 128)); slackReason.Match(bytes.TrimSpace(body)) {
		reason = string(bytes.TrimSpace(body))
	}
	if response.StatusCode != http.StatusTooManyRequests {
		return 0, fmt.Errorf("it answered %d %s", response.StatusCode, reason)
	}
	seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32) // Without it, Slack's pace is one a second.
	wait = time.Duration(max(seconds, 1)) * time.Second
	return wait, fmt.Errorf("it answered 429 %s, and asks for a wait of %v", reason, wait)
}
