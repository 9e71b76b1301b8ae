version: "2"

run:
  build-tags: [peers, bench, gpu, vllm]
  relative-path-mode: cfg

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [gpubooster]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gochecknoinits
    - gocritic
    - godot
    - intrange
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - predeclared
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    rules:
      # A deferred Close has nothing to act on; code that writes checks it in line.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)$'
      # A test's requests end with its servers.
      - linters: [noctx]
        path: _test\.go$

  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: package-naming # No package is named util, common or the like.
          arguments:
            - skip-collision-with-go-std: true
        - name: early-return
        - name: use-errors-new

    depguard:
      rules:
        # Shared code imports no domain package, and each domain package imports
        # only itself. The commands and stack compose them.
        internal:
          list-mode: lax
          files: ["${config-path}/internal/**"]
          deny:
            - &analyzer { pkg: gpubooster/analyzer, desc: "only cmd/, stack/ and tune/ compose the domain packages" }
            - &dashboards { pkg: gpubooster/dashboards, desc: "only cmd/, stack/ and tune/ compose the domain packages" }
            - &exporter { pkg: gpubooster/exporter, desc: "only cmd/, stack/ and tune/ compose the domain packages" }
            - &launcher { pkg: gpubooster/launcher, desc: "only cmd/, stack/ and tune/ compose the domain packages" }
            - &loadtest { pkg: gpubooster/loadtest, desc: "only cmd/, stack/ and tune/ compose the domain packages" }
            - &rules { pkg: gpubooster/rules, desc: "only cmd/, stack/ and tune/ compose the domain packages" }
        analyzer:
          list-mode: lax
          files: ["${config-path}/analyzer/**"]
          deny: [*dashboards, *exporter, *launcher, *loadtest, *rules]
        dashboards:
          list-mode: lax
          files: ["${config-path}/dashboards/**"]
          deny: [*analyzer, *exporter, *launcher, *loadtest, *rules]
        exporter:
          list-mode: lax
          files: ["${config-path}/exporter/**"]
          deny: [*analyzer, *dashboards, *launcher, *loadtest, *rules]
        launcher:
          list-mode: lax
          files: ["${config-path}/launcher/**"]
          deny: [*analyzer, *dashboards, *exporter, *loadtest, *rules]
        loadtest:
          list-mode: lax
          files: ["${config-path}/loadtest/**"]
          deny: [*analyzer, *dashboards, *exporter, *launcher, *rules]
        rules:
          list-mode: lax
          files: ["${config-path}/rules/**"]
          deny: [*analyzer, *dashboards, *exporter, *launcher, *loadtest]
        composers:
          list-mode: lax
          files: ["!${config-path}/cmd/**", "!${config-path}/stack/**", "!${config-path}/tune/**"]
          deny:
            - { pkg: gpubooster/stack, desc: only cmd/ and tune/ import it }
        no-queries:
          list-mode: lax
          files:
            - "${config-path}/exporter/**"
            - "${config-path}/launcher/**"
            - "${config-path}/cmd/booster-exporter/**"
            - "${config-path}/cmd/booster-launch/**"
          deny:
            - { pkg: gpubooster/internal/promapi, desc: the exporter and the launcher must work without a Prometheus }
        independent-simulator:
          list-mode: lax
          files: ["${config-path}/internal/sim/**"]
          deny:
            - { pkg: gpubooster/internal/catalog, desc: the simulator must be able to disagree with the catalog }
