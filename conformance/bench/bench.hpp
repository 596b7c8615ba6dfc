// Times kernels side by side, each only on a case that it has just passed.
#pragma once

#include "conformance/run.hpp"

namespace gradgate {

inline constexpr double kUsualTimedSeconds = 0.25;

// Of the options, it reads the selection, the seed, the gate, strictness, how to stop and report
// progress, and the seconds to spend on each timing. With no op selected it times those that have
// layers of real networks, and with no type f32.
Report bench(const Catalogue& catalogue, const std::vector<BackendSource>& backends,
             const RunOptions& options, const std::vector<int>& thread_counts);

}  // namespace gradgate
