// The vector kernels of softmax and its relatives, each over one row. See map_row for `streams`.
#pragma once

#include <cstdint>

#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

template <class T>
struct SoftmaxKernels {
  // Of the elements that are not NaN; -inf for none.
  T (*largest)(const T* x, std::int64_t count);
  // The sum of exp((x - shift) * scale), whose terms go to `powers` unless that is null. No
  // exponent may be above 0. Meanwhile it fetches the row that follows x.
  double (*exponentials)(const T* x, std::int64_t count, T shift, T scale, T* powers);
  void (*scale)(const T* x, std::int64_t count, T factor, T* result, bool streams);
  // y * (dy - sum(y * dy)) * factor
  void (*gradient)(const T* y, const T* dy, std::int64_t count, T factor, T* dx, bool streams);

  static SoftmaxKernels of(Target target);
};

}  // namespace gradgate::cpu
