// The device memory of one call: mirrors of the host's buffers, and scratch space.
#pragma once

#include <cstddef>
#include <vector>

#include "gradgate/backend.h"
#include "optimized/device/runtime.hpp"
#include "optimized/support/arguments.hpp"

namespace gradgate::device {

class Staging {
 public:
  explicit Staging(const Device& device) : device_(device) {}

  const Device& device() const { return device_; }

  // Where the operand's first element lies on the device. The first request for a buffer copies
  // it there, with its guard bands and poison, and at the same alignment.
  void* address(const gradgate_operand& operand);

  // The same arguments with every view's data on the device.
  plugin::Arguments mirror(plugin::Arguments given);

  // Uninitialised memory that lives as long as this object.
  template <class T>
  T* scratch(std::size_t count) {
    return reinterpret_cast<T*>(scratch_.emplace_back(allocate(count * sizeof(T))).get());
  }

  // Copies back all that was copied there, inputs too, so that the host sees stray writes.
  void copy_back() const;

  struct ByteRange {
    std::size_t begin, end;
  };

 private:
  struct Mirror {
    std::byte* host;
    Memory memory;
    std::vector<ByteRange> ranges;
  };

  const Device& device_;
  std::vector<Mirror> mirrors_;
  std::vector<Memory> scratch_;
};

}  // namespace gradgate::device
