// Reading results.json back.
#pragma once

#include <filesystem>
#include <string>

#include "conformance/results.hpp"

namespace gradgate {

inline constexpr const char* kResultsFileName = "results.json";
inline constexpr std::uint64_t kLargestResultsFile = 256 << 20;

// The file itself, given it or the folder that holds it.
std::filesystem::path results_path(const std::filesystem::path& target);

// Ignores keys that it does not know. Throws an InputError that names the file, the key and the
// cause.
Results read_results(const std::filesystem::path& path);

}  // namespace gradgate
