# The examples need only cubind.h and libcubind. scale is built if there is a C++ compiler, and
# hello.fatbin if there is an nvcc.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard $(CUDA_HOME)/bin/nvcc /usr/local/cuda/bin/nvcc))
CXX_FLAGS := -std=c++17 -Iinclude -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
EXAMPLES := $(patsubst client/%.c,$(BUILD)/%,$(wildcard client/examples/*.c))

all: $(EXAMPLES) $(if $(NVCC),$(BUILD)/examples/hello.fatbin) \
	$(if $(shell command -v $(CXX)),$(BUILD)/examples/scale)

$(EXAMPLES): $(BUILD)/examples/%: $(BUILD)/obj/client/examples/%.o $(LIBCUBIND)
	$(call link,$(USE_LIBCUBIND) -ldl)

$(BUILD)/examples/scale: client/examples/scale.cpp $(wildcard include/*) $(LIBCUBIND)
	@mkdir -p $(@D) && echo "  CXX   $<"
	@$(CXX) $(CXX_FLAGS) $(SANITIZER_FLAGS) $(CFLAGS) $(ALL_LDFLAGS) -o $@ $< $(USE_LIBCUBIND)

# An nvcc that refuses this machine's host compiler must not stop the build.
$(BUILD)/examples/hello.fatbin: client/examples/hello.cu
	@mkdir -p $(@D) && echo "  NVCC  $<"
	@$(NVCC) -fatbin -gencode 'arch=compute_75,code=[sm_75,compute_75]' \
		-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -o $@ $< || \
		echo "nvcc failed, so the example hello_fatbin has no hello.fatbin"
