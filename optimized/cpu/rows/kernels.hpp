// Vector kernels over contiguous rows of float or double, from which most ops are composed.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

template <class T>
struct RowOperands {
  std::array<const T*, 5> rows{};  // a, b, c, d and dy, as a rule calls them.
  std::array<T, 4> constants{};    // p, q, r and s.

  RowOperands advanced(std::int64_t count) const {
    RowOperands later = *this;
    for (const T*& row : later.rows) row += row == nullptr ? 0 : count;
    return later;
  }
};

// Applies one rule of kernels.cpp to each element. The result may overwrite one of the rows.
template <class T>
class RowRule {
 public:
  using Vectors = void (*)(const RowOperands<T>&, std::int64_t count, T* result, bool streams);

  RowRule(Target target, std::string_view name);

  bool reads(std::size_t row) const;

  // If it streams, the result goes past the cache, and finish_streams must follow.
  void map(const RowOperands<T>& operands, std::int64_t count, T* result,
           bool streams = false) const;
  double sum(const RowOperands<T>& operands, std::int64_t count) const;  // Accurate at any length.
  double total(const T* row, std::int64_t count) const { return table_.sum(row, count); }
  T largest(const T* row, std::int64_t count) const;  // NaN if any is, and -inf for none.

  struct Rule {
    Vectors map = nullptr;
    std::string_view formula;
  };

  // What one dispatch target offers. All but the sum take a multiple of `lanes` elements.
  struct Table {
    std::int64_t lanes;
    Rule rule;
    double (*sum)(const T*, std::int64_t count);
    T (*largest)(const T*, std::int64_t count);
  };

 private:
  void map_few(const RowOperands<T>& operands, std::int64_t count, T* result) const;

  Table table_;
};

// Defined for each target by kernels.cpp. The map is null for an unknown name.
void load_rule(Target target, std::string_view name, RowRule<float>::Table& table);
void load_rule(Target target, std::string_view name, RowRule<double>::Table& table);

}  // namespace gradgate::cpu
