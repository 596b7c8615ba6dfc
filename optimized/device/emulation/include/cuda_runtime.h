// Emulation, for tests only: CUDA's language extensions, for a host compiler.
#pragma once

#include <cstddef>
#include <functional>

#include "cuda_runtime_api.h"

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // One block runs at a time.

struct dim3 {
  dim3(unsigned extent = 1) : x(extent) {}
  unsigned x;
};

struct alignas(16) [[gnu::may_alias]] uint4 {
  unsigned x, y, z, w;
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

inline void __stwb(uint4* address, uint4 value) { *address = value; }

void __syncthreads();
unsigned __shfl_down_sync(unsigned mask, unsigned value, unsigned distance);
unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned lane_bits);

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
};

namespace gradgate::emulation {

// Runs the whole grid before it returns. As on a GPU, only later calls report a fault.
cudaError_t launch(const cudaLaunchConfig_t& configuration, const std::function<void()>& thread);

// Faults unless the access is aligned to its size and lies within device memory.
void probe_access(const void* address, std::size_t size);

// Each synchronisation appends the paths taken since the last one to the file that the variable
// GRADGATE_EMULATION_PATHS names, as lines of "SIZE NAME". The name must be a literal.
void probe_path(const char* name, std::size_t element_size);

}  // namespace gradgate::emulation

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* configuration,
                               void (*kernel)(Parameters...), const Arguments&... arguments) {
  return gradgate::emulation::launch(*configuration, [&] { kernel(arguments...); });
}
