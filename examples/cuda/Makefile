# `make` builds the kernels as written, and `make VARIANT=bad` with the mistakes planted.
VARIANT ?= good
NVCC ?= nvcc
NVCCFLAGS ?= -O3 -std=c++17 -arch=native -lineinfo

.PHONY: all
all: build/$(VARIANT)
	ln -sf $(VARIANT) build/kernels

build/good build/bad: kernels.cu harness.cuh
	mkdir -p build
	$(NVCC) $(NVCCFLAGS) $(if $(filter build/bad,$@),-DBAD) -o $@ kernels.cu
