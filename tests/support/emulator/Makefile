# The CUDA back end's source, built for the host: to run its kernels, or to time the host's share.
ROOT := ../../..
BUILD := $(ROOT)/build/emulator
SOURCES := $(shell find . $(addprefix $(ROOT)/csrc/,cuda core math) -name '*.hpp' -o -name '*.cu')
FLAGS_kernels := -O1
FLAGS_host_share := -O3 -DUQPOT_HOST_SHARE

kernels host_share: %: $(BUILD)/%.so

$(BUILD)/%.so: $(SOURCES)
	mkdir -p $(@D)
	$(CXX) -std=c++17 $(FLAGS_$*) -shared -fPIC -I. -I$(ROOT)/csrc -x c++ \
		$(ROOT)/csrc/cuda/backend.cu -o $@
