# Builds vLLM's CPU kernels for AVX2 in its unpacked source archive. ENV is the conda environment.
#
# vLLM's own CMake files build three instruction sets, and fetch oneDNN from GitHub. Without oneDNN's operators,
# vLLM multiplies matrices through PyTorch.

SOURCES := cpu_attn sgl-kernels/fla cpu_fused_moe torch_bindings utils spec_decode_utils cpu_isa \
	mamba_cpu sampling_kernels fp8_quant activation layernorm mla_decode pos_encoding dynamic_4bit_int_moe_cpu

CXX      := $(ENV)/bin/x86_64-conda-linux-gnu-g++
CXXFLAGS := -w -std=gnu++20 -O2 -fPIC -fopenmp -mavx2 -mf16c \
	-DVLLM_CPU_EXTENSION -DTORCH_EXTENSION_NAME=_C \
	-Icsrc/cpu -Icsrc -I$(ENV)/include -I$(ENV)/include/torch/csrc/api/include -I$(wildcard $(ENV)/include/python3.*)

_C.so: $(SOURCES:%=csrc/cpu/%.o)
	$(CXX) -shared -fopenmp -o $@ $^ -L$(ENV)/lib -Wl,-rpath,$(ENV)/lib -ltorch -ltorch_cpu -lc10 -lnuma

csrc/cpu/cpu_attn.o: csrc/cpu/cpu_attn_dispatch_generated.h

csrc/cpu/cpu_attn_dispatch_generated.h:
	$(ENV)/bin/python csrc/cpu/generate_cpu_attn_dispatch.py

# One conditional block registers all of oneDNN's operators, and is cut out.
csrc/cpu/torch_bindings.o: csrc/cpu/torch_bindings.cpp
	$(ENV)/bin/python -c 'import re, sys; print(re.sub(r"#if[^#]*ops\.def\(.release_dnnl[^#]*#endif", "", sys.stdin.read()))' < $< | \
		$(CXX) $(CXXFLAGS) -x c++ -c -o $@ -
