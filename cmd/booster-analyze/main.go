// Booster-analyze turns Prometheus history into an SLO report.
package main

import (
	"os"

	"gpubooster/internal/cli"
)

type grammar struct {
	cli.Globals
	sourceFlags

	Report     reportCommand     `cmd:"" default:"withargs" help:"Judge a range of history against the objectives. This is the default command."`
	Init       initCommand       `cmd:"" help:"Write a booster.yaml with the targets that each deployment met in its history."`
	Forecast   forecastCommand   `cmd:"" help:"Forecast capacity, replicas and the effect of a flag from a model fitted to the history."`
	Ledger     ledgerCommand     `cmd:"" help:"Account for a month: tokens, GPU-hours, money, energy and error budgets."`
	Rules      rulesCommand      `cmd:"" help:"Write Prometheus alert and recording rules for the objectives."`
	Backtest   backtestCommand   `cmd:"" help:"Replay alert rules over history and list what would have fired."`
	Dashboards dashboardsCommand `cmd:"" help:"Write Grafana dashboards for the objectives."`
	Serve      serveCommand      `cmd:"" help:"Serve the report as a page, as JSON and as metrics, and post it to Slack."`
	Figures    figuresCommand    `cmd:"" help:"List the figures that an objective can name."`
}

const description = `Judge vLLM's history in Prometheus against your objectives.

  booster-analyze --range 24h
  booster-analyze --range 7d --prometheus-url http://prometheus:9090 --selector 'namespace="prod"'
  booster-analyze --log server.log
  booster-analyze --format json --out-dir out --fail-under 80

"booster-analyze report --help" lists the flags of a report.
Exit status: 0 done, 1 the score is under --fail-under, 2 the job could not be done.`

func main() { os.Exit(run()) }

func run() int { return cli.Main("booster-analyze", description, &grammar{}) }
