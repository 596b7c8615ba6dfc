// The named settings of an op.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace gradgate {

// In the order of the GRADGATE_ATTRIBUTE_ kinds in backend.h.
using AttributeValue =
    std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>;

std::string attribute_text(const AttributeValue& value);

// Unlike ==, it treats NaN as equal to NaN, and -0 as different from 0.
bool is_same_value(const AttributeValue& a, const AttributeValue& b);

// Keeps the order in which names were first set.
class Attributes {
 public:
  using Entry = std::pair<std::string, AttributeValue>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  void set(std::string_view name, AttributeValue value);
  const AttributeValue* find(std::string_view name) const;
  const AttributeValue& at(std::string_view name) const;

  bool boolean(std::string_view name) const { return std::get<bool>(at(name)); }
  std::int64_t integer(std::string_view name) const { return std::get<std::int64_t>(at(name)); }
  double real(std::string_view name) const { return std::get<double>(at(name)); }
  const std::string& text(std::string_view name) const { return std::get<std::string>(at(name)); }
  const std::vector<std::int64_t>& integers(std::string_view name) const {
    return std::get<std::vector<std::int64_t>>(at(name));
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  std::size_t size() const { return entries_.size(); }
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Entry> entries_;
};

struct AttributeRule {
  std::string name;
  std::string description;
  AttributeValue default_value;  // Also fixes the attribute's kind.
  // What generators draw from, simplest first; a repeated value is drawn more often. For text,
  // these are also the only values allowed, unless it is free.
  std::vector<AttributeValue> choices;
  bool is_free_text = false;
  std::string torch_name;  // PyTorch's name for it, if different.
  // The range of a number, or of each number in a list, and a list's length (0 for any).
  double least = -HUGE_VAL;
  double most = HUGE_VAL;
  std::size_t length = 0;
  bool hides_outputs = false;  // Some outputs are not computed, unless it has its first choice.
  // It keeps its default unless a backend names it among its attributes, since a kernel that was
  // written without it would ignore it. Case ids leave out that default.
  bool is_opt_in = false;

  AttributeRule in_torch(std::string other_name) const;
  AttributeRule within(double low, double high = HUGE_VAL) const;

  bool goes_by(std::string_view wanted) const;  // By either name, in any letter case.
  std::string domain_text() const;              // Empty where any value of its kind will do.
  // Separate from accept, since an invalid case must be able to hold out-of-range values.
  void require_in_domain(const AttributeValue& value) const;

  // The value in this attribute's kind and spelling: 1 for 1.0, "nhwc" for "NHWC", or the value as
  // attribute_text writes it. Throws an InputError that names the attribute.
  AttributeValue accept(const AttributeValue& given) const;

  std::vector<AttributeValue> distinct_choices() const;
};

}  // namespace gradgate
