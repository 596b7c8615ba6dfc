// The vector kernels of softmax and its relatives, each over one row. See map_row for `streams`.
#pragma once

#include <cstdint>

#include "optimized/cpu/runtime/bfloat16.hpp"
#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

template <class S>
struct SoftmaxKernels {
  using Real = Computed<S>;

  // Of the elements that are not NaN; -inf for none.
  Real (*largest)(const S* x, std::int64_t count);
  // The sum of exp((x - shift) * scale), whose terms go to `powers` unless that is null. No
  // exponent may be above 0. Meanwhile it fetches the row that follows x.
  double (*exponentials)(const S* x, std::int64_t count, Real shift, Real scale, Real* powers);
  void (*scale)(const Real* x, std::int64_t count, Real factor, S* result, bool streams);
  // y * (dy - sum(y * dy)) * factor
  void (*gradient)(const S* y, const S* dy, std::int64_t count, Real factor, S* dx, bool streams);

  static SoftmaxKernels of(Target target);
};

}  // namespace gradgate::cpu
