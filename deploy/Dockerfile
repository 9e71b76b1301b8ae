# From the root of the checkout:
#   docker build -f deploy/Dockerfile -t gpu-booster:local .
#   docker build -f deploy/Dockerfile -t gpu-booster-vllm:local --target vllm .

# Any image with vllm on its PATH and glibc 2.34 or later. This one has vLLM 0.31
# and LMCache, and needs NVIDIA's driver 580 or later.
ARG VLLM_IMAGE=lmcache/vllm-openai:v0.5.6

FROM golang:1.27-bookworm AS build
WORKDIR /src
COPY . .
ARG VERSION=dev
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    make build && mkdir /data

# vLLM with the launcher as its first process.
FROM ${VLLM_IMAGE} AS vllm
COPY --from=build /src/bin/booster-launch /usr/local/bin/
ENTRYPOINT ["booster-launch", "run"]
CMD ["--host", "0.0.0.0", "--web.listen-address", ":9411"]

# All five commands. NVML is loaded at run time and needs glibc, which rules out scratch and Alpine.
FROM debian:bookworm-slim AS tools
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /data /data
# Where a container is given GPUs, it gets NVML and not CUDA.
ENV NVIDIA_DRIVER_CAPABILITIES=utility HOME=/data
USER 65532:65532
WORKDIR /data
CMD ["booster", "--help"]
