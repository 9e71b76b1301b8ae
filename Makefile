# Run "make help" for the targets. Outside programs are installed into .cache/.

YARDSTICK ?= ../shared/yardstick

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
VICTORIA_METRICS := .cache/debian/usr/bin/victoria-metrics
LLAMA_SERVER     := .cache/llama/bin/llama-server
CHROMIUM         := .cache/bin/chromium

VLLM := .cache/vllm/bin/vllm

GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT         ?= .cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

PEER_PACKAGES = $(sort $(dir $(shell grep -rl --include='*_test.go' --exclude-dir='.[a-z]*' '^func TestPeer' .)))

.PHONY: build demo screenshot test test-peers test-vllm test-gpu generate lint vet bench help bin/gpu.test
.DELETE_ON_ERROR:

build: ## Build every command into bin/.
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: build ## Analyze a simulated day and leave the reports in out/.
	bin/booster demo

test: ## Run the tests that need only Go.
	go test ./...

test-peers: $(PROMETHEUS) $(PROMETHEUS_2) $(VICTORIA_METRICS) $(LLAMA_SERVER) $(CHROMIUM) ## Test against real servers and a browser; needs Debian 12 and micromamba.
	go test -tags peers -count=1 -v -run '^TestPeer' $(PEER_PACKAGES)

test-vllm: $(VLLM) ## Give launch plans to the argument parser of vLLM 0.10.2; needs micromamba and 4 GB.
	go test -tags vllm -count=1 -v -run '^TestVLLM' ./launcher

test-gpu: bin/gpu.test ## Compare the exporter's readings with nvidia-smi; needs an NVIDIA GPU.
	bin/gpu.test -test.v -test.run '^TestRealGPU'

# This file runs on a GPU host that has no Go.
bin/gpu.test:
	go test -c -tags gpu -o $@ ./exporter/gpus

generate: ## Rewrite the committed files that come from the code.
	go generate ./...

screenshot: $(CHROMIUM) ## Renew the picture of the demo's report in docs/images/.
	go test -tags peers -count=1 -run '^TestPeerChromium' ./analyzer -screenshot '$(CURDIR)/docs/images/report.png'

lint: vet $(GOLANGCI_LINT) ## Run go vet and golangci-lint on all code; needs micromamba.
	$(GOLANGCI_LINT) run ./...

vet: ## Run go vet on all code.
	go vet -tags peers,bench,gpu,vllm ./...

bench: $(PROMETHEUS) $(PROMETHEUS_2) $(VICTORIA_METRICS) ## Measure speed against the programs in YARDSTICK.
	go build -C '$(YARDSTICK)' -o '$(CURDIR)/.cache/yardstick/' ./...
	go test -tags bench -p 1 -v -count=1 -timeout 60m -run '^TestSpeed' ./...

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Builds promtool too. Go leaves an up-to-date binary's time alone, hence the touch.
$(PROMETHEUS): tools/go.mod tools/go.sum
	cd tools && go build -tags remove_all_sd -o ../.cache/bin/ \
		github.com/prometheus/prometheus/cmd/prometheus github.com/prometheus/prometheus/cmd/promtool
	touch $@

# Unpacking a package, unlike installing it, starts no service and needs no root.
.cache/debian/usr/bin/%:
	mkdir -p .cache/debian
	cd .cache/debian && { apt-get download $* || { apt-get update && apt-get download $*; }; }
	cd .cache/debian && dpkg -x $*_*.deb . && rm $*_*.deb

# A browser needs too many libraries to be unpacked, so one that is absent is installed, which needs root.
$(CHROMIUM):
	command -v chromium || { apt-get update && apt-get install -y --no-install-recommends chromium fonts-liberation; }
	mkdir -p $(@D) && ln -sf "$$(command -v chromium)" $@

$(LLAMA_SERVER):
	micromamba create -q -y -p '$(CURDIR)/.cache/llama' -c conda-forge 'llama.cpp=*=cpu*'

# The package is unpacked beside a CPU environment, as its own dependencies want CUDA.
$(VLLM):
	micromamba create -q -y -p '$(CURDIR)/.cache/vllm/env' -c conda-forge python=3.11 'pytorch=2.8.0=cpu*' \
		'transformers>=4.55.2,<5' torchvision numpy scipy pyyaml pillow tqdm psutil protobuf aiohttp cloudpickle regex \
		py-cpuinfo sentencepiece setproctitle watchfiles msgspec blake3 cachetools cbor2 einops pybase64 \
		python-json-logger partial-json-parser requests libnuma pydantic compressed-tensors diskcache fastapi filelock \
		gguf lark llguidance openai openai-harmony prometheus_client pyzmq tiktoken tokenizers uvloop pandas datasets
	micromamba create -q -y -p '$(CURDIR)/.cache/vllm/pkg' "$$(micromamba search -c conda-forge vllm=0.10.2 --json | \
		.cache/vllm/env/bin/python -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')"
	echo '$(CURDIR)/.cache/vllm/pkg/lib/python3.11/site-packages' > .cache/vllm/env/lib/python3.11/site-packages/vllm.pth
	mkdir -p $(@D)
	{ echo '#!$(CURDIR)/.cache/vllm/env/bin/python'; cat launcher/testdata/nogpu.py; } > $@
	chmod +x $@

.cache/golangci-lint-%/bin/golangci-lint:
	micromamba create -q -y -p '$(CURDIR)/.cache/golangci-lint-$*' -c conda-forge 'golangci-lint=$*'
