// The suite as one test for each op and type, for any test framework. See docs/gtest.md.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "gradgate/kernels.hpp"
#include "gradgate/prefix.hpp"

namespace gradgate {

// Each is the option of `gradgate run` with the same name.
struct ConformanceOptions {
  std::vector<std::string> ops = {};  // Names, aliases or globs; empty for all.
  std::vector<DType> dtypes = {};     // Empty for all.
  std::string level = "standard";
  std::optional<std::int64_t> cases = {};
  std::uint64_t seed = 1;
  std::string arithmetic = {};  // By default as the kernels declare, up to "stepwise".
  bool strict = false;
  bool allow_declared = false;
  double timeout = 10;  // In seconds.
  std::string products = "exact";
  std::string functions = "accurate";
};

struct ConformanceResult {
  bool passed = false;  // Only if the op was checked in this type, and conforms.
  std::string report;   // The counts, and each finding with a line that replays it.
};

struct ConformanceTest {
  std::string name;  // Such as "softmax_grad_f32".
  // Takes the arguments with which this program runs this test alone, for replay lines.
  std::function<ConformanceResult(const std::vector<std::string>& arguments)> run;
};

std::ostream& operator<<(std::ostream& stream, const ConformanceTest& test);

// Listing tests opens no backend, so the list is the same on every machine, and an op that a
// backend stops supporting fails. Invalid options, or ones that match nothing, give a failing test.
// Do not call these before main starts.

// A backend as `--backend` takes it, in a worker process.
std::vector<ConformanceTest> conformance_tests(const std::string& backend,
                                               const ConformanceOptions& options = {});

// One test for each kernel that the options choose. Kernels are called on the test's thread.
std::vector<ConformanceTest> conformance_tests(const Kernels& kernels,
                                               const ConformanceOptions& options = {});

}  // namespace gradgate
