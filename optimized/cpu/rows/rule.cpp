// The ends of rows, and the blocks of sums, which need no vector code of their own.

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "optimized/cpu/rows/kernels.hpp"
#include "optimized/cpu/rows/pieces.hpp"
#include "optimized/cpu/runtime/compensated_sum.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::int64_t kMostLanes = 32;

}  // namespace

template <class S>
RowRule<S>::RowRule(Target target, std::string_view name)
    : kernels_(RowKernels<S>::of(target)), rule_(kernels_.find_rule(name)) {
  if (rule_.map == nullptr) throw std::logic_error("there is no rule " + std::string(name));
}

template <class S>
bool RowRule<S>::reads(std::size_t row) const {
  constexpr std::array kLoads = {"a()", "b()", "c()", "d()", "dy()"};
  return rule_.formula.find(kLoads[row]) != std::string_view::npos;
}

template <class S>
void RowRule<S>::map_few(const RowOperands<S>& operands, std::int64_t count, S* result) const {
  if (count == 0) return;
  S padded[6][kMostLanes] = {};
  RowOperands<S> few = operands;
  for (std::size_t row = 0; row < few.rows.size(); ++row) {
    if (few.rows[row] != nullptr) std::copy_n(few.rows[row], count, padded[row]);
    few.rows[row] = padded[row];
  }
  rule_.map(few, kernels_.lanes, padded[5], false);
  std::copy_n(padded[5], count, result);
}

template <class S>
void RowRule<S>::map(const RowOperands<S>& operands, std::int64_t count, S* result,
                     bool streams) const {
  const std::int64_t part = kernels_.lanes - 1;  // A mask, as the lanes are a power of two.
  const auto place =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(result) / sizeof(S));
  const std::int64_t head = streams ? std::min(count, -place & part) : 0;
  const std::int64_t end = count - ((count - head) & part);
  map_few(operands, head, result);
  rule_.map(operands.advanced(head), end - head, result + head, streams);
  map_few(operands.advanced(end), count - end, result + end);
}

template <class S>
double RowRule<S>::sum(const RowOperands<S>& operands,
                       std::int64_t count) const requires std::is_floating_point_v<S> {
  S terms[kPiece];
  CompensatedSum total;
  for (std::int64_t start = 0; start < count; start += kPiece) {
    const std::int64_t length = std::min(kPiece, count - start);
    map(operands.advanced(start), length, terms);
    total.add(kernels_.sum(terms, length));
  }
  return total.value();
}

template <class S>
Computed<S> RowRule<S>::largest(const S* row, std::int64_t count) const {
  const std::int64_t whole = count - count % kernels_.lanes;
  Computed<S> best = kernels_.largest(row, whole);
  for (std::int64_t index = whole; index < count; ++index) {
    if (row[index] > best || std::isnan(+row[index])) best = row[index];
  }
  return best;
}

template class RowRule<float>;
template class RowRule<double>;
template class RowRule<Bf16>;

}  // namespace gradgate::cpu
