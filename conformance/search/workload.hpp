// A list of the calls that a model makes. docs/formats.md has the file's format.
#pragma once

#include <filesystem>

#include "conformance/search/generator.hpp"
#include "reference/catalogue/catalogue.hpp"

namespace gradgate {

// With plain values and dense layouts, each forward before its backward. Throws an InputError that
// names the file and the call.
std::vector<WorkloadCall> read_workload(const Catalogue& catalogue,
                                        const std::filesystem::path& path);

// Of calls in JSON, writes those that the catalogue can state, and gives their number.
std::size_t write_workload(const Catalogue& catalogue, const std::vector<std::string>& calls,
                           const std::filesystem::path& path);

}  // namespace gradgate
