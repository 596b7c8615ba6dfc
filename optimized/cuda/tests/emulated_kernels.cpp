// The backend's CUDA sources, unchanged, for the host compiler and the linter.
#include "optimized/cuda/kernels.cu"
