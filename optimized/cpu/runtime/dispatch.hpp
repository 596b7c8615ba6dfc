// Calling a function that HWY_EXPORT lists, on a given target.
#pragma once

#include <hwy/targets.h>

#include <cstddef>
#include <tuple>

#include "optimized/cpu/runtime/bfloat16.hpp"
#include "optimized/cpu/runtime/target.hpp"

// Stands in for HWY_DYNAMIC_DISPATCH, whose choice is shared by the whole process: by other users
// of Highway, and by every open instance of this backend.
#define GRADGATE_DISPATCH(target, function) \
  ::gradgate::cpu::entry_for(target, HWY_DISPATCH_TABLE(function))

// Defines Kernels<T>::of for float and double, from the function that gives each target's tuple of
// tables. The second form adds Bf16.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none.
#define GRADGATE_EXPORT_KERNELS(Kernels, tables)                      \
  HWY_EXPORT(tables);                                                 \
  template <class T>                                                  \
  Kernels<T> Kernels<T>::of(Target target) {                          \
    return std::get<Kernels<T>>(GRADGATE_DISPATCH(target, tables)()); \
  }                                                                   \
  template struct Kernels<float>;                                     \
  template struct Kernels<double>;
#define GRADGATE_EXPORT_STORED_KERNELS(Kernels, tables) \
  GRADGATE_EXPORT_KERNELS(Kernels, tables)              \
  template struct Kernels<Bf16>;
// NOLINTEND(bugprone-macro-parentheses)

namespace gradgate::cpu {

template <class Function, std::size_t kSize>
Function entry_for(Target target, const Function (&table)[kSize]) {
  hwy::ChosenTarget chosen;
  chosen.Update(target.bit);
  return table[kSize == 1 ? 0 : chosen.GetIndex()];
}

}  // namespace gradgate::cpu
