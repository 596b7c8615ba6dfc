// Every source of the backend, as one unit: nvcc takes seconds over CUDA's headers for each.
#include "optimized/cuda/activations.cu"
#include "optimized/cuda/batch_norm.cu"
#include "optimized/cuda/flip.cu"
#include "optimized/cuda/normalisation.cu"
#include "optimized/cuda/operations.cu"
#include "optimized/cuda/pad.cu"
#include "optimized/cuda/softmax.cu"
