// Vector kernels over contiguous rows of float, double or Bf16, from which most ops are composed.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "optimized/cpu/runtime/bfloat16.hpp"
#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

template <class S>
struct RowOperands {
  std::array<const S*, 5> rows{};          // a, b, c, d and dy, as a rule calls them.
  std::array<Computed<S>, 4> constants{};  // p, q, r and s.

  RowOperands advanced(std::int64_t count) const {
    RowOperands later = *this;
    for (const S*& row : later.rows) row += row == nullptr ? 0 : count;
    return later;
  }
};

// What one dispatch target offers. All but the sum take a multiple of `lanes` elements.
template <class S>
struct RowKernels {
  struct Rule {
    void (*map)(const RowOperands<S>&, std::int64_t count, S* result, bool streams) = nullptr;
    std::string_view formula;
  };

  std::int64_t lanes;
  Rule (*find_rule)(std::string_view name);  // Its map is null for an unknown name.
  double (*sum)(const S*, std::int64_t count);
  Computed<S> (*largest)(const S*, std::int64_t count);

  static RowKernels of(Target target);
};

// Applies one rule of kernels.cpp to each element. The result may overwrite one of the rows.
template <class S>
class RowRule {
 public:
  RowRule(Target target, std::string_view name);

  bool reads(std::size_t row) const;

  // If it streams, the result goes past the cache, and finish_streams must follow.
  void map(const RowOperands<S>& operands, std::int64_t count, S* result,
           bool streams = false) const;
  // Accurate at any length. Not for Bf16, in which it would round each term.
  double sum(const RowOperands<S>& operands,
             std::int64_t count) const requires std::is_floating_point_v<S>;
  double total(const S* row, std::int64_t count) const { return kernels_.sum(row, count); }
  Computed<S> largest(const S* row, std::int64_t count) const;  // NaN if any is, and -inf for none.

 private:
  void map_few(const RowOperands<S>& operands, std::int64_t count, S* result) const;

  RowKernels<S> kernels_;
  typename RowKernels<S>::Rule rule_;
};

}  // namespace gradgate::cpu
