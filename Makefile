# Run "make help" for the targets. Outside programs are installed into .cache/.

YARDSTICK ?= ../shared/yardstick

PREFIX ?= /usr/local

# How often "make test-lmcache" verifies a sound cache. A damaged one is then verified twice.
VERIFICATIONS ?= 2

# Linux needs cgo to read GPUs, so another architecture needs its compiler in CC.
PLATFORMS  ?= linux/$(shell go env GOHOSTARCH) darwin/amd64 darwin/arm64 windows/amd64
DIST       ?= dist
DIST_FLAGS ?= -trimpath

COMMANDS := $(notdir $(wildcard cmd/*))
PORTABLE := booster-analyze booster-loadtest

VERSION_PACKAGE := github.com/prometheus/common/version
VERSION  ?= $(or $(shell git describe --tags --always --dirty 2>/dev/null),dev)
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)
BRANCH   ?= $(shell git branch --show-current 2>/dev/null)
LDFLAGS  := -X $(VERSION_PACKAGE).Version=$(VERSION) \
            -X $(VERSION_PACKAGE).Revision=$(REVISION) \
            -X $(VERSION_PACKAGE).Branch=$(BRANCH)

# internal/peertest looks for these programs at the same paths.
PROMETHEUS       := .cache/bin/prometheus
PROMETHEUS_2     := .cache/debian/usr/bin/prometheus
VICTORIA_METRICS := .cache/bin/victoria-metrics .cache/debian/usr/bin/victoria-metrics
ALERTMANAGER     := .cache/bin/alertmanager
THANOS           := .cache/bin/thanos
LLAMA_SERVER     := .cache/llama/bin/llama-server
CHROMIUM         := .cache/bin/chromium
SYSTEMD_ANALYZE  := .cache/bin/systemd-analyze
VALIDATORS       := .cache/validators/bin/fish
KUBERNETES       := .cache/kubernetes/bin/kube-apiserver
OPERATOR_KINDS   := .cache/kubernetes/kinds
KEDA_KIND        := .cache/kubernetes/keda/keda.sh_scaledobjects.yaml
HELM             := .cache/helm/bin/helm
GRAFANA_SCHEMA   := .cache/grafana-schema/node_modules/.bin/tsc

ENGINES          := internal/peertest/vllm
VLLM             := .cache/vllm/stand-in/vllm
VLLM_CPU         := .cache/vllm/cpu/vllm
OLD_VLLM         := .cache/vllm-0.10/bin/vllm
OLD_VLLM_PACKAGE := .cache/vllm-0.10/env/lib/python3.11/site-packages/vllm.pth
VLLM_DOCTOR      := .cache/vllm-doctor/bin/vllm-doctor
AIPERF           := .cache/aiperf/bin/aiperf
GUIDELLM         := .cache/guidellm/bin/guidellm
OPTUNA           := .cache/optuna/bin/optuna
RUFF             := .cache/ruff/bin/ruff

GOLANGCI_LINT_VERSION := 2.16.0
GOLANGCI_LINT         ?= .cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

PEER_PACKAGES = $(sort $(dir $(shell grep -rl --include='*_test.go' --exclude-dir='.[a-z]*' '^func TestPeer' .)))

.PHONY: build install dist demo screenshot test test-peers test-vllm test-diagnosis test-forecast test-lmcache captures test-gpu generate manifests lint vet bench soak soak-vllm help bin/gpu.test
.DELETE_ON_ERROR:

build: ## Build every command into bin/.
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

install: build ## Install the commands, completions, systemd units and manual under DESTDIR and PREFIX.
	mkdir -p '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 $(COMMANDS:%=bin/%) '$(DESTDIR)$(PREFIX)/bin'
	$(call install-manual,$(DESTDIR)$(PREFIX))
	$(call install-completions,$(DESTDIR)$(PREFIX),$(COMMANDS))
	$(call install-units,$(DESTDIR)$(PREFIX))

dist: $(subst /,-,$(PLATFORMS:%=archive-%)) ## Write an archive for each of PLATFORMS, and their checksums, into dist/.
	cd '$(DIST)' && sha256sum gpu-booster-$(VERSION)-*.* > SHA256SUMS

demo: build ## Analyze a simulated day and leave the reports in out/.
	bin/booster demo

test: ## Run the tests that need only Go.
	go test ./...

test-peers: $(PROMETHEUS) $(PROMETHEUS_2) $(VICTORIA_METRICS) $(THANOS) $(ALERTMANAGER) $(LLAMA_SERVER) $(CHROMIUM)
test-peers: $(SYSTEMD_ANALYZE) $(VALIDATORS) $(KUBERNETES) $(OPERATOR_KINDS) $(KEDA_KIND) $(HELM) $(GRAFANA_SCHEMA)
test-peers: ## Test against real servers and a browser; needs Debian 12, micromamba and npm.
	go test -tags peers -count=1 -v -run '^TestPeer' $(PEER_PACKAGES)

test-vllm: $(VLLM) $(OLD_VLLM) $(PROMETHEUS) ## Test against vLLM 0.36 and 0.10 with a stand-in for the GPU worker; needs micromamba and 8 GB.
	go test -tags vllm,peers -p 1 -count=1 -timeout 20m -v -run '^TestVLLM' ./launcher ./cmd/booster ./internal/perfmodel

test-diagnosis: $(VLLM) $(VLLM_DOCTOR) ## Plant causes in vLLM 0.36 by its flags, and diagnose its log and series beside vllm-doctor.
	go test -tags vllm,peers -parallel 1 -count=1 -timeout 40m -v -run '^TestPlanted' ./cmd/booster -doctor '$(CURDIR)/$(VLLM_DOCTOR)'

test-forecast: $(VLLM) ## Forecast vLLM 0.36 from a history of light loads, and measure its capacity under six settings.
	go test -tags vllm,peers -parallel 1 -count=1 -timeout 60m -v -run '^TestForecastOnVLLM$$' ./cmd/booster

test-lmcache: $(VLLM_CPU) $(PROMETHEUS) ## Test a real model on vLLM's CPU backend with LMCache; needs AVX2 too.
	go test -tags vllm,peers -count=1 -timeout 60m -v -run '^TestLMCache' ./cmd/booster -verifications $(VERIFICATIONS)

captures: $(VLLM) $(OLD_VLLM) $(VLLM_CPU) $(PROMETHEUS) ## Renew the real engines' pages and logs that "make test" reads.
	go test -tags vllm,peers -count=1 -timeout 30m -run '^Test(VLLM|LMCache)' ./cmd/booster -verifications 0 -capture '$(CURDIR)/$(ENGINES)/captured'

test-gpu: bin/gpu.test ## Compare the exporter's readings with nvidia-smi; needs an NVIDIA GPU.
	bin/gpu.test -test.v -test.run '^TestRealGPU'

# This file runs on a GPU host that has no Go.
bin/gpu.test:
	go test -c -tags gpu -o $@ ./exporter/gpus

generate: ## Rewrite the committed files that come from the code.
	go generate ./...

manifests: $(HELM) ## Rewrite the plain Kubernetes manifests from the Helm chart; needs micromamba.
	go test -tags peers -count=1 -run '^TestPeerManifestsComeFromTheChart$$' ./internal/manual -update

screenshot: $(CHROMIUM) ## Renew the picture of the demo's report in docs/images/.
	go test -tags peers -count=1 -run '^TestPeerChromium' ./analyzer -screenshot '$(CURDIR)/docs/images/report.png'

lint: vet $(GOLANGCI_LINT) $(RUFF) ## Run go vet, golangci-lint and ruff on all code; needs micromamba.
	$(GOLANGCI_LINT) run ./...
	$(RUFF) check --no-cache $(ENGINES) tune/testdata

vet: ## Run go vet on all code.
	go vet -tags peers,bench,gpu,vllm ./...

bench: $(PROMETHEUS) $(PROMETHEUS_2) $(VICTORIA_METRICS) $(THANOS) $(LLAMA_SERVER)
bench: $(OPTUNA) $(VLLM) $(AIPERF) $(GUIDELLM)
bench: ## Measure speed against the programs in YARDSTICK.
	go build -C '$(YARDSTICK)' -o '$(CURDIR)/.cache/yardstick/' ./...
	go test -tags bench -p 1 -v -count=1 -timeout 60m -run '^TestSpeed' ./...

soak: ## Load "booster up" for 20 minutes while its engine is killed and frozen.
	go test -tags bench -v -count=1 -timeout 30m -run '^TestSoak' ./cmd/booster

soak-vllm: $(VLLM) ## The same around vLLM 0.36, with a stand-in for its GPU worker.
	go test -tags bench,vllm,peers -v -count=1 -timeout 40m -run '^TestVLLMSoak' ./cmd/booster

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Each of these takes a prefix. The manual keeps the checkout's layout, so that its links hold.
install-manual = find *.md booster.example.yaml docs deploy dashboards/json .github -type f ! -name '.*' | \
	while read -r file; do mkdir -p '$(1)/share/doc/gpu-booster/'"$$(dirname "$$file")" && \
	install -m 644 "$$file" '$(1)/share/doc/gpu-booster/'"$$file" || exit; done

install-units = mkdir -p '$(1)/lib/systemd/system' && install -m 644 deploy/systemd/*.service '$(1)/lib/systemd/system'

# Bash and fish look for a file by the command's name, and zsh by the file's first line.
define install-completions
mkdir -p '$(1)/share/bash-completion/completions' '$(1)/share/fish/vendor_completions.d' '$(1)/share/zsh/site-functions'
install -m 644 deploy/completions/_booster '$(1)/share/zsh/site-functions'
for name in $(2); do \
	install -m 644 deploy/completions/booster.bash '$(1)/share/bash-completion/completions/'$$name && \
	install -m 644 deploy/completions/booster.fish '$(1)/share/fish/vendor_completions.d/'$$name.fish || exit; done
endef

# An archive holds one folder that is laid out like a prefix. The stem is the architecture.
archive = $(@:archive-%=gpu-booster-$(VERSION)-%)
staged  = $(DIST)/$(archive)
tarball = cd '$(DIST)' && tar --owner=0 --group=0 --mode=go=rX -czf $(archive).tar.gz $(archive) && rm -r $(archive)

# Takes the system, whether to use cgo, and the commands.
define stage
rm -rf '$(staged)' '$(staged).zip'
GOOS=$(1) GOARCH=$* CGO_ENABLED=$(2) go build $(DIST_FLAGS) -ldflags '-s $(LDFLAGS)' -o '$(staged)/bin/' $(3:%=./cmd/%)
$(call install-manual,$(staged))
endef

archive-linux-%:
	$(call stage,linux,1,$(COMMANDS))
	$(call install-completions,$(staged),$(COMMANDS))
	$(call install-units,$(staged))
	$(tarball)

archive-darwin-%:
	$(call stage,darwin,0,$(PORTABLE))
	$(call install-completions,$(staged),$(PORTABLE))
	$(tarball)

archive-windows-%:
	$(call stage,windows,0,$(PORTABLE))
	cd '$(DIST)' && zip -qr $(archive).zip $(archive) && rm -r $(archive)

# Builds promtool too. Go leaves an up-to-date binary's time alone, hence the touch.
$(PROMETHEUS): tools/go.mod tools/go.sum
	cd tools && go build -tags remove_all_sd -o ../.cache/bin/ \
		github.com/prometheus/prometheus/cmd/prometheus github.com/prometheus/prometheus/cmd/promtool
	touch $@

# Later releases need Node.js to build their pages.
$(ALERTMANAGER):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/prometheus/alertmanager/cmd/alertmanager@v0.31.1

# Fetches a module and gives its folder, without touching our go.sum.
module-folder = "$$(cd / && go mod download -json $(1) | awk -F '"' '$$2 == "Dir" { print $$4 }')"

# Takes a module and the arguments of "go build". Unlike "go install", it allows a go.mod that replaces modules.
build-in-module = go build -C $(call module-folder,$(1)) -mod=readonly -o '$(CURDIR)/$@' $(2)

$(THANOS):
	$(call build-in-module,github.com/thanos-io/thanos@v0.42.4,-tags slicelabels ./cmd/thanos)

.cache/bin/victoria-metrics: export CGO_ENABLED := 0
.cache/bin/victoria-metrics:
	$(call build-in-module,github.com/VictoriaMetrics/VictoriaMetrics@v1.148.0,./app/victoria-metrics)

# Unpacking a package, unlike installing it, starts no service and needs no root.
.cache/debian/usr/bin/%:
	mkdir -p .cache/debian
	cd .cache/debian && { apt-get download $* || { apt-get update && apt-get download $*; }; }
	cd .cache/debian && dpkg -x $*_*.deb . && rm $*_*.deb

# A browser needs too many libraries to be unpacked, so one that is absent is installed, which needs root.
$(CHROMIUM):
	command -v chromium || { apt-get update && apt-get install -y --no-install-recommends chromium fonts-liberation; }
	mkdir -p $(@D) && ln -sf "$$(command -v chromium)" $@

# It needs systemd's own library and units, so it too is installed if absent.
$(SYSTEMD_ANALYZE):
	command -v systemd-analyze || { apt-get update && apt-get install -y --no-install-recommends systemd; }
	mkdir -p $(@D) && ln -sf "$$(command -v systemd-analyze)" $@

$(VALIDATORS):
	micromamba create -q -y -p '$(CURDIR)/.cache/validators' -c conda-forge actionlint shellcheck docker-compose zsh fish

$(KUBERNETES):
	micromamba create -q -y -p '$(CURDIR)/.cache/kubernetes' -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd

# The Prometheus Operator's module holds the definitions of its kinds.
$(OPERATOR_KINDS): | $(KUBERNETES)
	cd $(call module-folder,github.com/prometheus-operator/prometheus-operator@v0.94.2)/example/prometheus-operator-crd && \
		install -D -m 644 -t '$(CURDIR)/$@' *_podmonitors.yaml *_prometheusrules.yaml

$(KEDA_KIND): | $(KUBERNETES)
	install -D -m 644 $(call module-folder,github.com/kedacore/keda/v2@v2.21.2)/config/crd/bases/$(@F) $@

$(HELM):
	micromamba create -q -y -p '$(CURDIR)/.cache/helm' --override-channels -c conda-forge kubernetes-helm

# Grafana publishes its schema as TypeScript types, so the compiler is the validator.
$(GRAFANA_SCHEMA):
	npm install --silent --ignore-scripts --prefix .cache/grafana-schema @grafana/schema@13.2.3 typescript@7.1.2

$(LLAMA_SERVER):
	micromamba create -q -y -p '$(CURDIR)/.cache/llama' -c conda-forge 'llama.cpp=*=cpu*'

$(VLLM_DOCTOR):
	python3 -m venv .cache/vllm-doctor && .cache/vllm-doctor/bin/pip install -q vllm-doctor==0.6.0

$(OPTUNA):
	python3 -m venv .cache/optuna && .cache/optuna/bin/pip install -q optuna

# These two use the engine's Python, and GuideLLM its PyTorch too, in place of the build for CUDA.
$(AIPERF): | $(VLLM)
	.cache/vllm/env/bin/python -m venv .cache/aiperf && UV_SYSTEM_CERTS=1 .cache/vllm/env/bin/uv pip install -q -p .cache/aiperf aiperf==0.13.0

$(GUIDELLM): | $(VLLM)
	.cache/vllm/env/bin/python -m venv --system-site-packages .cache/guidellm && .cache/guidellm/bin/pip install -q guidellm==0.8.1

$(RUFF):
	micromamba create -q -y -p '$(CURDIR)/.cache/ruff' -c conda-forge ruff

# This is on Python 3.13, the only one for which conda-forge has a CPU build of the PyTorch 2.14 that vLLM needs.
$(VLLM): $(ENGINES)/install.sh $(ENGINES)/requirements.txt
	$(ENGINES)/install.sh engine .cache/vllm

$(VLLM_CPU): $(VLLM) $(ENGINES)/kernels.mk
	$(ENGINES)/install.sh cpu .cache/vllm

# The package is unpacked beside a CPU environment, as its own dependencies want CUDA.
# conda-forge has this release of vLLM only for Python 3.11.
$(OLD_VLLM_PACKAGE):
	micromamba create -q -y -p '$(CURDIR)/.cache/vllm-0.10/env' -c conda-forge python=3.11 'pytorch=2.8.0=cpu*' \
		'transformers>=4.55.2,<5' torchvision numpy scipy pyyaml pillow tqdm psutil protobuf aiohttp cloudpickle regex \
		py-cpuinfo sentencepiece setproctitle watchfiles msgspec blake3 cachetools cbor2 einops pybase64 \
		python-json-logger partial-json-parser requests libnuma pydantic compressed-tensors diskcache fastapi filelock \
		gguf lark llguidance openai openai-harmony prometheus_client pyzmq tiktoken tokenizers uvloop pandas datasets
	micromamba create -q -y -p '$(CURDIR)/.cache/vllm-0.10/pkg' "$$(micromamba search -c conda-forge vllm=0.10.2 --json | \
		.cache/vllm-0.10/env/bin/python -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')"
	echo '$(CURDIR)/.cache/vllm-0.10/pkg/lib/python3.11/site-packages' > $@

$(OLD_VLLM): $(ENGINES)/old_stand_in.py $(OLD_VLLM_PACKAGE)
	mkdir -p $(@D)
	{ echo '#!$(CURDIR)/.cache/vllm-0.10/env/bin/python'; cat $<; } > $@
	chmod +x $@

# It is built here, since it cannot check code for a newer Go than the one that built it.
.cache/golangci-lint-%/bin/golangci-lint:
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*
