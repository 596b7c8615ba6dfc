// What source_mutants.py writes into its copy of the cpu kernels. Each site holds the original and
// its mutant, so that one build serves all mutants.
//
// `a < b` becomes `a < Site<7, Less>() < b`. That keeps the precedence and the associativity, so
// the script need not find the operands.
#pragma once

#include <type_traits>
#include <utility>

namespace gradgate::schemata {

struct Record {
  bool is_watched;  // Any other site costs one test, since some lie in the innermost loops.
  bool was_executed;
  bool diverged;  // The mutant would have computed something else there.
};

inline constexpr int kMostSites = 8192;

inline int active_site = -1;
inline Record own_records[kMostSites];
inline volatile Record* records = own_records;  // Or memory that the caller reads.

// The plugin's symbols thus tell which sites were compiled for its target.
template <int kSite>
[[gnu::used]] inline char compiled_site = 0;

template <int kSite>
[[gnu::always_inline]] inline bool is_active(bool diverges = true) {
  static_assert(kSite < kMostSites);
  static_cast<void>(&compiled_site<kSite>);
  if (!records[kSite].is_watched) [[likely]]
    return false;
  if (active_site == kSite) return true;
  records[kSite].was_executed = true;
  if (diverges) {
    records[kSite].diverged = true;
    records[kSite].is_watched = false;  // There is no more to learn in this call.
  }
  return false;
}

// Only whole numbers and pointers are compared. Floats have NaN and -0, and vectors no `!=`.
template <class T>
bool may_differ(const T& a, const T& b) {
  if constexpr (std::is_integral_v<T> || std::is_pointer_v<T>) {
    return a != b;
  } else {
    return true;
  }
}

template <int kSite, class T>
[[gnu::always_inline]] inline T choose(T original, T mutant) {
  if (!records[kSite].is_watched) [[likely]]
    return original;
  return is_active<kSite>(may_differ(original, mutant)) ? mutant : original;
}

template <int kSite, class Change>
struct Site {};

template <int kSite, class Change, class T>
struct Operand {
  T&& value;
};

// NOLINTBEGIN(bugprone-macro-parentheses): they are operators and names.
#define GRADGATE_MUTATE_OPERATOR(Change, op, mutant)                  \
  struct Change {};                                                   \
  template <class A, int kSite>                                       \
  Operand<kSite, Change, A> operator op(A&& a, Site<kSite, Change>) { \
    return {std::forward<A>(a)};                                      \
  }                                                                   \
  template <int kSite, class A, class B>                              \
  auto operator op(Operand<kSite, Change, A> left, const B& b) {      \
    auto& a = left.value;                                             \
    return choose<kSite, decltype(a op b)>(a op b, mutant);           \
  }
// NOLINTEND(bugprone-macro-parentheses)

GRADGATE_MUTATE_OPERATOR(Less, <, a <= b)
GRADGATE_MUTATE_OPERATOR(AtMost, <=, a < b)
GRADGATE_MUTATE_OPERATOR(Greater, >, a >= b)
GRADGATE_MUTATE_OPERATOR(AtLeast, >=, a > b)
GRADGATE_MUTATE_OPERATOR(Plus, +, a - b)
GRADGATE_MUTATE_OPERATOR(Minus, -, a + b)
GRADGATE_MUTATE_OPERATOR(Times, *, a + b)
GRADGATE_MUTATE_OPERATOR(PlusOne, +, a)
GRADGATE_MUTATE_OPERATOR(MinusOne, -, a)

#undef GRADGATE_MUTATE_OPERATOR

// `+=` groups from the right.
struct Accumulate {};

template <int kSite, class B>
Operand<kSite, Accumulate, B> operator+=(Site<kSite, Accumulate>, B&& b) {
  return {std::forward<B>(b)};
}

template <class A, int kSite, class B>
void operator+=(A& a, Operand<kSite, Accumulate, B> right) {
  A sum = a;
  sum += right.value;
  a = choose<kSite, A>(sum, right.value);
}

template <int kSite, class Original, class Other>
auto either(Original original, Other other) {
  return [=](const auto&... arguments) {
    return choose<kSite>(original(arguments...), other(arguments...));
  };
}

}  // namespace gradgate::schemata
