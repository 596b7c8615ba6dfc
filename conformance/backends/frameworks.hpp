// The backends that run in Python: PyTorch, TensorFlow and JAX.
#pragma once

#include <array>
#include <string_view>

#include "conformance/backends/backend.hpp"

namespace gradgate {

inline constexpr std::array<std::string_view, 3> kFrameworks = {"jax", "tensorflow", "torch"};

// The options are NAME=VALUE, joined by commas. `python` chooses the interpreter, and the rest are
// the adapter's. Throws BackendUnavailable.
std::unique_ptr<Backend> open_framework(const std::string& name, const std::string& options,
                                        const WorkerLimits& limits);

}  // namespace gradgate
