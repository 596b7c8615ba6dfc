// How fast the hardware can move bytes and multiply, measured when it is asked for.
#pragma once

#include "conformance/backends/backend.hpp"

namespace gradgate {

struct Peaks {
  double bytes = 0;       // Read and written in a second, by a copy that no cache holds.
  double operations = 0;  // In f32, counting a multiply-add as two; 0 if unknown.
};

Peaks processor_peaks(int threads);

// From a backend that can time the op `device_copy`, which is how it says that it has a device.
std::optional<Peaks> device_peaks(Backend& backend, double timeout_seconds);

}  // namespace gradgate
