// The ends of rows, and the blocks of sums, which need no vector code of their own.

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "optimized/cpu/rows/kernels.hpp"
#include "optimized/cpu/runtime/compensated_sum.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::int64_t kMostLanes = 16;
constexpr std::int64_t kTermsAtOnce = 1024;

}  // namespace

template <class T>
RowRule<T>::RowRule(Target target, std::string_view name) {
  load_rule(target, name, table_);
  if (table_.rule.map == nullptr) throw std::logic_error("there is no rule " + std::string(name));
}

template <class T>
bool RowRule<T>::reads(std::size_t row) const {
  constexpr std::array kLoads = {"a()", "b()", "c()", "d()", "dy()"};
  return table_.rule.formula.find(kLoads[row]) != std::string_view::npos;
}

template <class T>
void RowRule<T>::map_few(const RowOperands<T>& operands, std::int64_t count, T* result) const {
  if (count == 0) return;
  T padded[6][kMostLanes] = {};
  RowOperands<T> few = operands;
  for (std::size_t row = 0; row < few.rows.size(); ++row) {
    if (few.rows[row] != nullptr) std::copy_n(few.rows[row], count, padded[row]);
    few.rows[row] = padded[row];
  }
  table_.rule.map(few, table_.lanes, padded[5], false);
  std::copy_n(padded[5], count, result);
}

template <class T>
void RowRule<T>::map(const RowOperands<T>& operands, std::int64_t count, T* result,
                     bool streams) const {
  const auto past_vector = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(result) /
                                                     sizeof(T) % table_.lanes);
  const std::int64_t head =
      streams ? std::min(count, (table_.lanes - past_vector) % table_.lanes) : 0;
  const std::int64_t end = count - (count - head) % table_.lanes;
  map_few(operands, head, result);
  table_.rule.map(operands.advanced(head), end - head, result + head, streams);
  map_few(operands.advanced(end), count - end, result + end);
}

template <class T>
double RowRule<T>::sum(const RowOperands<T>& operands, std::int64_t count) const {
  T terms[kTermsAtOnce];
  CompensatedSum total;
  for (std::int64_t start = 0; start < count; start += kTermsAtOnce) {
    const std::int64_t length = std::min(kTermsAtOnce, count - start);
    map(operands.advanced(start), length, terms);
    total.add(table_.sum(terms, length));
  }
  return total.value();
}

template <class T>
T RowRule<T>::largest(const T* row, std::int64_t count) const {
  const std::int64_t whole = count - count % table_.lanes;
  T best = table_.largest(row, whole);
  for (std::int64_t index = whole; index < count; ++index) {
    if (row[index] > best || std::isnan(row[index])) best = row[index];
  }
  return best;
}

template class RowRule<float>;
template class RowRule<double>;

}  // namespace gradgate::cpu
