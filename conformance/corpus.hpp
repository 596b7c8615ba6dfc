// Saved failures, which a run replays before it generates any case.
#pragma once

#include <filesystem>
#include <vector>

namespace gradgate {

// The case folders under the roots, in order. Throws an InputError for a root that cannot be read.
std::vector<std::filesystem::path> list_corpus(const std::vector<std::filesystem::path>& roots);

}  // namespace gradgate
