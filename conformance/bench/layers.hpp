// The cases that `bench` times: dense, with plain values.
#pragma once

#include "conformance/selection.hpp"

namespace gradgate {

struct TimedCase {
  Case description;
  std::string layer;  // See Timing::layer.
};

// The pinned shape, or else the op's layers of real networks, or else one shape of about a million
// elements; each with every pinned value of each attribute. Throws an InputError if none fits.
std::vector<TimedCase> timed_cases(const Subject& subject, std::uint64_t seed);

}  // namespace gradgate
