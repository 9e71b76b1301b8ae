#!/usr/bin/env bash
# Installs the real engines for the tests into a folder. The Makefile runs each step once.
#
#   install.sh engine FOLDER    vLLM's Python part from its source archive, and FOLDER/stand-in/vllm
#   install.sh cpu FOLDER       vLLM's CPU backend and LMCache, and FOLDER/cpu/vllm beside FOLDER/cpu/lmcache
set -euo pipefail

vllm=0.36.0
lmcache=0.5.7.post1
# That release of LMCache works with no later vLLM than this.
vllm_for_lmcache=0.33.0

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$2"
folder=$(cd "$2" && pwd)
env=$folder/env
packages=$env/lib/python3.13/site-packages

# Cargo stays off the PATH, so that the optional Rust parts of both packages are not built.
export PATH=$env/bin:/usr/bin:/bin:$(dirname "$(command -v micromamba)")
export UV_SYSTEM_CERTS=1 UV_PYTHON=$env/bin/python

# Takes a package and its version, and unpacks its source archive into the folder.
unpack() {
	local address
	address=$(curl -fsS "https://pypi.org/simple/$1/" | grep -oE "https://[^\"#]*/$1-$2\.tar\.gz")
	curl -fsSL "$address" | tar -xzC "$folder"
}

# Takes the program's path, its platform, and the module that has its main function.
write_program() {
	mkdir -p "$(dirname "$1")"
	cat > "$1" <<-END
		#!$UV_PYTHON
		import os
		os.environ.update(BOOSTER_TEST_PLATFORM="$2", VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", LMCACHE_TRACK_USAGE="false")
		os.environ.update(VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", PYTHONDONTWRITEBYTECODE="1")
		if __name__ == "__main__":
		    from $3 import main
		    main()
	END
	chmod +x "$1"
}

install_engine() {
	rm -rf "$env"
	micromamba create -q -y -p "$env" -c conda-forge python=3.13 'pytorch=2.14.1=cpu*' pip
	pip install -q --root-user-action=ignore uv
	uv pip install -q --no-deps --compile-bytecode -r "$here/requirements.txt"
	unpack vllm $vllm
	VLLM_TARGET_DEVICE=empty uv pip install -q --no-deps --no-build-isolation --compile-bytecode "$folder/vllm-$vllm"

	echo "$here" > "$packages/booster_tests.pth"
	mkdir -p "$packages/booster_tests-0.dist-info"
	printf 'Metadata-Version: 2.1\nName: booster-tests\nVersion: 0\n' > "$packages/booster_tests-0.dist-info/METADATA"
	printf '[vllm.platform_plugins]\nbooster_tests = choose_platform:choose\n' > "$packages/booster_tests-0.dist-info/entry_points.txt"
	write_program "$folder/stand-in/vllm" stand_in_platform.Platform vllm.entrypoints.cli.main
}

# A virtual environment on top of the engine's holds the other release of vLLM.
install_cpu() {
	micromamba install -q -y -p "$env" -c conda-forge gxx_linux-64=14 libnuma
	python -m venv --clear --without-pip --system-site-packages "$folder/cpu-env"
	export UV_PYTHON=$folder/cpu-env/bin/python
	uv pip install -q --no-deps orjson lm-format-enforcer==0.11.3 interegular compressed-tensors==0.17.0 'transformers==5.20.*'
	unpack vllm $vllm_for_lmcache
	VLLM_TARGET_DEVICE=empty uv pip install -q --no-deps --no-build-isolation --compile-bytecode "$folder/vllm-$vllm_for_lmcache"
	make -s -j "$(nproc)" -C "$folder/vllm-$vllm_for_lmcache" -f "$here/kernels.mk" ENV="$env"
	cp "$folder/vllm-$vllm_for_lmcache/_C.so" "$folder/cpu-env/lib/python3.13/site-packages/vllm/"

	unpack lmcache $lmcache
	# The gRPC generator hangs in a process that has loaded conda-forge's PyTorch, so it runs before the build and not in it.
	python "$folder/lmcache-$lmcache/lmcache/v1/multiprocess/transport/grpc_impl/_proto_gen/_generate.py"
	sed -i '/cmdclass\["build_py"\]/d' "$folder/lmcache-$lmcache/setup.py"
	CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ NO_GPU_EXT=1 SETUPTOOLS_SCM_PRETEND_VERSION=$lmcache \
		uv pip install -q --no-deps --no-build-isolation --compile-bytecode "$folder/lmcache-$lmcache"
	write_program "$folder/cpu/lmcache" cpu_platform.Platform lmcache.cli.main
	write_program "$folder/cpu/vllm" cpu_platform.Platform vllm.entrypoints.cli.main
}

"install_$1"
