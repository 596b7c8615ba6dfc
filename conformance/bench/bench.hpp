// Times kernels side by side, each only on a case that it has just passed.
#pragma once

#include "conformance/gate/run_options.hpp"

namespace gradgate {

inline constexpr double kUsualTimedSeconds = 0.25;

// Of the options, it reads the selection, the seed, the gate, strictness, how to stop and report
// progress, and the seconds to spend on each timing. With no op selected it times those that have
// layers of real networks, and with no type f32.
Report bench(const Catalogue& catalogue, const std::vector<BackendSource>& backends,
             const RunOptions& options, const std::vector<int>& thread_counts);

// The cases that `bench` times: dense, with plain values.
struct TimedCase {
  Case description;
  std::string layer;                // See Timing::layer.
  std::vector<TimedCase> variants;  // With another word for one attribute that nobody has set.
};

// The pinned shape, or else the op's layers of real networks, or else one shape of about a million
// elements; each with every pinned value of each attribute. Throws an InputError if none fits.
std::vector<TimedCase> timed_cases(const SelectedOp& selected, std::uint64_t seed);

// How fast the hardware can move bytes and multiply, measured when it is asked for.
struct Peaks {
  double bytes = 0;       // Read and written in a second, by a copy that no cache holds.
  double operations = 0;  // In f32, counting a multiply-add as two; 0 if unknown.
};

Peaks processor_peaks(int threads);

// From a backend that can time the op `device_copy`, which is how it says that it has a device.
std::optional<Peaks> device_peaks(Backend& backend, double timeout_seconds);

}  // namespace gradgate
