package service

import (
	"errors"
	"log/slog"

	"gpubooster/internal/report"
)

// Flags are the command-line flags of every command that runs a service.
type Flags struct {
	Range            string    `default:"24h" help:"Range of the metrics and the Slack summary, and of the page until another is picked."`
	SlackAt          *Schedule `placeholder:"TIME" help:"Post a summary to Slack at this local time: 09:00 for every day, or \"Mon 09:00\"."`
	SlackWebhookFile string    `placeholder:"FILE" help:"File with the webhook's URL. Default: the URL in BOOSTER_SLACK_WEBHOOK_URL."`
}

// Options checks the flags.
func (f *Flags) Options(log *slog.Logger) (opts Options, err error) {
	opts.Logger = log
	if opts.Range, err = parseLength("--range", f.Range); err != nil {
		return opts, err
	}
	if f.SlackAt == nil {
		if f.SlackWebhookFile != "" {
			err = errors.New("--slack-webhook-file needs --slack-at, such as --slack-at 09:00")
		}
		return opts, err
	}
	webhook, err := report.LoadWebhook(f.SlackWebhookFile)
	opts.Post, opts.Schedule = webhook.Post, *f.SlackAt
	return opts, err
}
