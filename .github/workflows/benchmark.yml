# An example: benchmark a model every night and on each pull request. It does
# nothing until the variable BENCHMARK_MODEL is set. See docs/deploy.md.
name: Benchmark

on:
  schedule:
    - cron: "17 2 * * *"
  pull_request:
  workflow_dispatch:
    inputs:
      new-baseline:
        description: Judge by objectives alone, and make this run the baseline
        type: boolean

permissions:
  contents: read

concurrency:
  group: benchmark-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  benchmark:
    # A fork's code must not run on your machine.
    if: >-
      vars.BENCHMARK_MODEL != '' &&
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - name: Build
        run: make build && echo "$PWD/bin" >> "$GITHUB_PATH"

      - name: Fetch the baseline
        if: ${{ !inputs.new-baseline }}
        uses: actions/cache/restore@v4
        with:
          path: baseline
          key: baseline-${{ vars.BENCHMARK_MODEL }}-run-${{ github.run_id }}
          restore-keys: baseline-${{ vars.BENCHMARK_MODEL }}-run-

      - name: Start the model
        env:
          MODEL_NAME: ${{ vars.BENCHMARK_MODEL }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: |
          mkdir -p out
          # A restart would hide a crash.
          booster-launch run --max-restarts 0 > out/engine.log 2>&1 &
          echo "LAUNCHER_PID=$!" >> "$GITHUB_ENV"
          booster-exporter --engine-url localhost:8000 --engine-gpus "${CUDA_VISIBLE_DEVICES:-all}" > out/exporter.log 2>&1 &
          echo "EXPORTER_PID=$!" >> "$GITHUB_ENV"

      - name: Wait until it is ready
        run: |
          until curl --silent --fail --max-time 5 http://127.0.0.1:9411/-/ready; do
            kill -0 "$LAUNCHER_PID" || { tail -n 50 out/engine.log; exit 1; }
            sleep 5
          done

      - name: Load test
        run: |
          for _ in 1 2 3; do # Repeats let the gate tell noise from change.
            booster-loadtest run --url localhost:8000 --exporter-url localhost:9410 --warmup 4
          done

      # It runs after a failure too, so that a model that did not start is reported.
      - name: Gate
        if: ${{ !cancelled() }}
        env:
          BOOSTER_SLACK_WEBHOOK_URL: ${{ github.event_name != 'pull_request' && secrets.SLACK_WEBHOOK_URL || '' }}
        run: |
          if [ -d baseline ]; then
            booster-loadtest gate results --baseline baseline --max-regression '*_p99=20%' ${BOOSTER_SLACK_WEBHOOK_URL:+--slack}
          else
            echo "::warning::There is no baseline, so only the objectives are checked."
            booster-loadtest gate results ${BOOSTER_SLACK_WEBHOOK_URL:+--slack}
          fi

      - name: Write the report
        if: ${{ !cancelled() && hashFiles('results/**') != '' }}
        run: booster-loadtest report results --out-dir out

      # The baseline stays until someone replaces it, so small losses cannot add up.
      - name: Make this run the baseline
        id: baseline
        if: github.event_name != 'pull_request' && hashFiles('baseline/**') == ''
        run: cp -r results baseline
      - if: steps.baseline.outcome == 'success'
        uses: actions/cache/save@v4
        with:
          path: baseline
          key: baseline-${{ vars.BENCHMARK_MODEL }}-run-${{ github.run_id }}

      - name: Stop the model
        if: always() && env.LAUNCHER_PID != ''
        run: |
          kill "$LAUNCHER_PID" "$EXPORTER_PID" || true
          timeout 90 tail --pid "$LAUNCHER_PID" -f /dev/null

      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: benchmark-${{ github.run_attempt }}
          path: |
            results
            out
