# Run `make` after changing kernels.cu. It needs nvcc, but no GPU.
NVCC ?= nvcc

.PHONY: all
all: kernels.ptx kernels-bad.ptx

# The last line lets a test see, with no compiler, that the PTX is of this source.
kernels.ptx kernels-bad.ptx: kernels.cu
	$(NVCC) -O3 -arch=sm_90 -ptx $(if $(findstring bad,$@),-DBAD) -o $@ kernels.cu
	echo "// $$(sha256sum kernels.cu)" >> $@
