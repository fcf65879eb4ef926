# Ahead of time, by hand: tilec writes CUDA, and nvcc alone builds it.
TILEC ?= tilec
NVCC ?= nvcc
TARGETS ?= portable,sm_90

app: main.c matmul.cu
	$(NVCC) --options-file matmul.flags main.c matmul.cu -o $@

matmul.cu: ../matmul.tile
	$(TILEC) emit $< -k matmul --target $(TARGETS) -o $@ --header matmul.h --flags matmul.flags --depfile matmul.d

-include matmul.d
