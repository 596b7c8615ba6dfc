// Writes generated cases as folders, for kernels that run elsewhere.
#pragma once

#include <filesystem>

#include "conformance/run.hpp"

namespace gradgate {

inline constexpr std::int64_t kDefaultExportedCases = 20;  // For each op and type.

struct Exported {
  std::int64_t cases = 0;
  std::int64_t groups = 0;
  std::uint64_t input_bytes = 0;
};

// The cases are those of a run with these options, but for the invalid calls, whose refusal leaves
// no outputs to judge. The folder must be absent or empty, and is as it was after an InputError or
// Interrupted.
Exported export_cases(const Catalogue& catalogue, const RunOptions& options,
                      const std::filesystem::path& folder);

}  // namespace gradgate
