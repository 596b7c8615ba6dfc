#include "conformance/checks/gate.hpp"

#include <algorithm>

#include "reference/core/text.hpp"

namespace gradgate {
namespace {

void accept_listed(const std::string& option, const std::string& listed, const char* usual,
                   Liberties& accepted) {
  for (const std::string_view word : split(listed, ',')) {
    const std::string given = lower_case(word), value = given == "fft" ? "winograd" : given;
    std::vector<std::string> known = {usual};
    for (const LooserArithmetic& one : kLooserArithmetics) {
      if (one.option != option) continue;
      known.emplace_back(one.value);
      accepted.*one.liberty |= one.value == value;
    }
    if (!value.empty() && std::ranges::count(known, value) == 0)
      throw_unknown("kind of " + option, word, known);
  }
}

}  // namespace

Liberties relevant_to(const Op& op, Liberties liberties) {
  if (!op.multiply_adds)
    liberties.tf32_products = liberties.fp8_sums = liberties.transforms = false;
  return liberties;
}

Gate Gate::for_declared(Arithmetic declared) const {
  Gate gate = *this;
  if (follows_declared_class)
    gate.arithmetic = std::max(arithmetic, std::min(declared, Arithmetic::stepwise));
  return gate;
}

void Gate::set_arithmetic(const ArithmeticOptions& options) {
  follows_declared_class = options.arithmetic.empty();
  if (!follows_declared_class) arithmetic = parse_arithmetic(options.arithmetic);
  accept_listed("products", options.products, "exact", accepted);
  accept_listed("functions", options.functions, "accurate", accepted);
}

std::vector<std::pair<std::string, std::string>> Gate::arithmetic_options() const {
  std::vector<std::pair<std::string, std::string>> options;
  if (arithmetic != Arithmetic::wide || !follows_declared_class)
    options.emplace_back("arithmetic", name_of(arithmetic));
  for (const std::string option : {"products", "functions"}) {
    std::vector<std::string> values;
    for (const LooserArithmetic& one : kLooserArithmetics) {
      if (one.option == option && accepted.*one.liberty) values.emplace_back(one.value);
    }
    if (!values.empty()) options.emplace_back(option, join(values, ","));
  }
  return options;
}

std::string Gate::option_text(const std::string& name, const std::string& value) const {
  return is_for_python ? name + "=\"" + value + "\"" : "--" + name + " " + value;
}

}  // namespace gradgate
