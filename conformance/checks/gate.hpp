// What the gate's maintainer accepts.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "conformance/cases/case.hpp"
#include "reference/numerics/error_model.hpp"

namespace gradgate {

// The options that accept arithmetic, by name. An empty text leaves the default.
struct ArithmeticOptions {
  std::string arithmetic, products, functions;
};

// A liberty, and the option that accepts it from any kernel.
struct LooserArithmetic {
  bool Liberties::*liberty;
  const char *option, *value;
  const char* phrase;
};

// The smallest errors first, so that the first to explain a failure is the likeliest.
inline constexpr auto kLooserArithmetics = std::to_array<LooserArithmetic>(
    {{&Liberties::transforms, "products", "winograd", "Winograd or FFT convolution"},
     {&Liberties::fast_functions, "functions", "fast", "a GPU's fast functions"},
     {&Liberties::fp8_sums, "products", "fp8", "FP8 accumulation"},
     {&Liberties::tf32_products, "products", "tf32", "TF32 products"}});

// Of these liberties, those that can change the op's bounds.
Liberties relevant_to(const Op& op, Liberties liberties);

struct Gate {
  Arithmetic arithmetic = Arithmetic::wide;
  // Whether declared liberties widen the bounds. Off, so a backend cannot loosen its own test.
  bool allows_liberties = false;
  double timeout_seconds = 10;  // For one call; scaled by 1 + elements / ten million.
  std::uint64_t memory_limit = kDefaultMemoryLimit;
  std::optional<Liberties> most_liberties;  // What a baseline recorded of the backend.
  bool follows_declared_class = true;       // As far as `stepwise`.
  Liberties accepted;                       // From any backend.
  bool is_for_python = false;

  Gate for_declared(Arithmetic declared) const;
  Liberties granted(const Op& op) const { return relevant_to(op, accepted); }

  void set_arithmetic(const ArithmeticOptions& options);  // Throws an InputError for a bad one.
  // The options that give this gate's arithmetic, as names and values.
  std::vector<std::pair<std::string, std::string>> arithmetic_options() const;

  // As the caller would write it, in a command or in Python.
  std::string option_text(const std::string& name, const std::string& value) const;
};

}  // namespace gradgate
