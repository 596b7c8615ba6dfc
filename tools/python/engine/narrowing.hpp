// Narrows an op's cases to those that one function takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reference/op.hpp"

namespace gradgate::python {

struct ExtentRange {
  std::int64_t least = 0;
  std::int64_t most = 0;
  std::int64_t step = 1;
};

struct Narrowing {
  std::vector<std::string> absent_inputs;         // Optional ones that it has no parameter for.
  std::vector<std::string> present_inputs;        // Optional ones that it cannot do without.
  std::optional<std::vector<ExtentRange>> shape;  // Of the forward's first input.
  bool is_dense_only = false;
};

// Also drops the invalid calls, which a function is not asked to refuse.
void narrow(Op& op, const Narrowing& narrowing);

// The inputs that can be left out without changing the outputs' shapes.
std::vector<std::string> optional_inputs(const Op& op);

// The attributes that say whether an input is given, which a function sees from the input itself.
std::vector<std::string> implied_attributes(const Op& op, const std::string& input);

}  // namespace gradgate::python
