// Launching a kernel in plain C++, which the emulation's compiler can read too.
#pragma once

#include <cuda_runtime.h>

#include "optimized/cuda/common/geometry.hpp"
#include "optimized/device/runtime.hpp"

namespace gradgate::cuda {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  cudaLaunchConfig_t configuration{};
  configuration.gridDim = dim3(grid.blocks);
  configuration.blockDim = dim3(grid.threads);
  device::check(cudaLaunchKernelEx(&configuration, kernel, arguments...), "launching a kernel");
}

using device::in_turn;
using device::Pass;

}  // namespace gradgate::cuda
