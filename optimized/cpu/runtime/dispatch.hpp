// Calling a function that HWY_EXPORT lists, on a given target.
#pragma once

#include <hwy/targets.h>

#include <cstddef>

#include "optimized/cpu/runtime/target.hpp"

// Stands in for HWY_DYNAMIC_DISPATCH, whose choice is shared by the whole process: by other users
// of Highway, and by every open instance of this backend.
#define GRADGATE_DISPATCH(target, function) \
  ::gradgate::cpu::entry_for(target, HWY_DISPATCH_TABLE(function))

// Defines Kernels<T>::of for float and double, from the functions that give each target's table.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none.
#define GRADGATE_EXPORT_KERNELS(Kernels, for_float, for_double) \
  HWY_EXPORT(for_float);                                        \
  HWY_EXPORT(for_double);                                       \
  template <class T>                                            \
  Kernels<T> Kernels<T>::of(Target target) {                    \
    if constexpr (sizeof(T) == sizeof(float)) {                 \
      return GRADGATE_DISPATCH(target, for_float)();            \
    } else {                                                    \
      return GRADGATE_DISPATCH(target, for_double)();           \
    }                                                           \
  }                                                             \
  template struct Kernels<float>;                               \
  template struct Kernels<double>;
// NOLINTEND(bugprone-macro-parentheses)

namespace gradgate::cpu {

template <class Function, std::size_t kSize>
Function entry_for(Target target, const Function (&table)[kSize]) {
  hwy::ChosenTarget chosen;
  chosen.Update(target.bit);
  return table[kSize == 1 ? 0 : chosen.GetIndex()];
}

}  // namespace gradgate::cpu
