name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    container: golang:1.27-bookworm # The tests use Debian 12's Prometheus and VictoriaMetrics.
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/setup-node@v4 # To check the dashboards against Grafana's schema.
        with:
          node-version: 26
      - uses: actions/cache@v4
        with:
          path: |
            /go/pkg/mod
            ~/.cache/go-build
          key: go-${{ hashFiles('go.sum', 'tools/go.sum') }}
          restore-keys: go-
      - run: .ci/run

  dist:
    runs-on: ubuntu-latest
    container: golang:1.27-bookworm # Its glibc is the oldest that the archives then need.
    timeout-minutes: 40
    if: github.event_name == 'push'
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update && apt-get install -y --no-install-recommends zip
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: archives
          path: dist/
          retention-days: 14

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build -f deploy/Dockerfile -t gpu-booster:local .
      - run: docker run --rm gpu-booster:local booster demo
