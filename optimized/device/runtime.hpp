// The CUDA runtime with every status checked. All work goes to the default stream.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gradgate::device {

// Throws an error that becomes GRADGATE_FAILED. A fault in a kernel makes every later CUDA call of
// the process fail, and that answer has the host start a new one.
void check(cudaError_t status, std::string_view action);

// Waits for the device, and throws if anything that it ran has faulted.
void synchronize();

struct Device {
  std::string description;
  int multiprocessors;
  std::size_t cache_size;
};

// Starts the first visible device, or throws the reason why there is none.
Device open_device();

struct FreeMemory {
  void operator()(std::byte* memory) const;
};
using Memory = std::unique_ptr<std::byte, FreeMemory>;

// Aligned to 256 bytes. A request that the device has no room for is unsupported.
Memory allocate(std::size_t size);

void upload(void* to_device, const void* from_host, std::size_t size);
void download(void* to_host, const void* from_device, std::size_t size);

// Work that was planned once, and that each call queues again.
using Pass = std::function<void()>;

inline Pass in_turn(const std::vector<Pass>& passes) {
  return [passes] {
    for (const Pass& pass : passes) pass();
  };
}

// Times one call of enqueue for each element of seconds, with events, from a cold L2 cache.
void time_with_events(const Device& device, const std::function<void()>& enqueue,
                      std::span<double> seconds);

}  // namespace gradgate::device
