// Four numbers at a time, for the reference's long loops. The width is fixed and nothing is fused,
// so every machine gets the same bits.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace gradgate {

inline constexpr std::int64_t kVectorWidth = 4;

using Doubles = double __attribute__((vector_size(32)));
using WideDoubles = double __attribute__((vector_size(64)));
using Floats = float __attribute__((vector_size(16)));
using Words = std::uint64_t __attribute__((vector_size(32)));
using WideWords = std::uint64_t __attribute__((vector_size(64)));
using Flags = decltype(Doubles{} < Doubles{});  // All ones where true.

[[gnu::always_inline]] inline Doubles load_doubles(const double* source) {
  Doubles result;
  std::memcpy(&result, source, sizeof result);
  return result;
}

[[gnu::always_inline]] inline void store_doubles(Doubles values, double* destination) {
  std::memcpy(destination, &values, sizeof values);
}

[[gnu::always_inline]] inline Doubles all_lanes(double value) {
  return Doubles{value, value, value, value};
}

[[gnu::always_inline]] inline Doubles magnitudes_of(Doubles values) {
  return Doubles(Words(values) & ~(std::uint64_t{1} << 63));
}

// Returns `second` if either is NaN.
[[gnu::always_inline]] inline Doubles larger_of(Doubles first, Doubles second) {
  return first > second ? first : second;
}

[[gnu::always_inline]] inline Doubles kept_where(Flags flags, Doubles values) {
  return Doubles(Flags(values) & flags);
}

[[gnu::always_inline]] inline Flags lanes_below(std::int64_t count) {
  return Flags{0, 1, 2, 3} < count;
}

[[gnu::always_inline]] inline double sum_of_lanes(Doubles values) {
  return (values[0] + values[1]) + (values[2] + values[3]);
}

[[gnu::always_inline]] inline bool is_any(Flags flags) {
  return (flags[0] | flags[1] | flags[2] | flags[3]) != 0;
}

#ifdef __x86_64__
// GCC 12 does not clear the registers' upper halves on every way out of a function. On Intel's
// processors, the plain code that follows can then take ten times as long.
struct ClearsUpperHalves {
  [[gnu::target("avx")]] ~ClearsUpperHalves() { __builtin_ia32_vzeroupper(); }
};

template <class Body>
[[gnu::target("avx2"), gnu::flatten]] auto with_avx2(const Body& body) {
  const ClearsUpperHalves at_the_end;
  return body();
}

template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] auto with_fma(const Body& body) {
  const ClearsUpperHalves at_the_end;
  return body();
}

template <class Body>
[[gnu::target("avx512f,avx512dq,avx512vl,fma"), gnu::flatten]] void with_avx512(const Body& body) {
  const ClearsUpperHalves at_the_end;
  body(std::type_identity<WideDoubles>());
}
#endif

// Runs the body with AVX2 if the processor has it. Everything that the body calls is inlined and
// compiled a second time, so keep it to the loop.
template <class Body>
auto vectorised(const Body& body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return with_avx2(body);
#endif
  return body();
}

// Likewise, for the files that are compiled to fuse multiplications with additions. Their last
// bits may differ between machines, so no input of a case may come from them.
template <class Body>
auto fused(const Body& body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_fma(body);
#endif
  return body();
}

// For a loop that is generic in its vector of doubles, whose type the body is told. As `fused`, but
// eight at a time with AVX-512. The body must compare no vectors, which GCC would do lane by lane.
// In a file that is not compiled to fuse, every machine still gets the same bits.
template <class Body>
void widest(const Body& body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return with_avx512(body);
#endif
  fused([&] { body(std::type_identity<Doubles>()); });
}

}  // namespace gradgate
