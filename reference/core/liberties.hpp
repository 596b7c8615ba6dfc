// What a backend may declare of its arithmetic beyond its class, and a gate may accept.
#pragma once

#include <algorithm>
#include <array>

namespace gradgate {

inline constexpr double kUsualFunctionUlps = 4;

struct Liberties {
  bool truncating_stores = false;
  bool tf32_products = false;
  double function_ulps = kUsualFunctionUlps;
  bool fp8_sums = false;    // Products of FP8 factors are summed with 13 fraction bits.
  bool transforms = false;  // Convolutions are Winograd's, or go through a Fourier transform.
  bool fast_functions = false;
  double relative_error = 0, absolute_error = 0;  // Of each output, as its vendor states them.

  Liberties within(const Liberties& most) const;  // Only those that `most` has too.
  Liberties with(const Liberties& further) const;
  bool exceed(const Liberties& most) const { return within(most) != *this; }

  bool operator==(const Liberties&) const = default;
};

// The members, under their keys in results and baselines.
struct LibertyFlag {
  const char* key;
  bool Liberties::*member;
  const char* phrase;
};

struct LibertyAmount {
  const char* key;
  double Liberties::*member;
};

inline constexpr auto kLibertyFlags = std::to_array<LibertyFlag>(
    {{"truncating_stores", &Liberties::truncating_stores, "truncating stores"},
     {"tf32_products", &Liberties::tf32_products, "TF32 products"},
     {"fp8_sums", &Liberties::fp8_sums, "FP8 accumulation"},
     {"transforms", &Liberties::transforms, "Winograd or FFT convolution"},
     {"fast_functions", &Liberties::fast_functions, "fast functions"}});

inline constexpr auto kLibertyAmounts =
    std::to_array<LibertyAmount>({{"function_ulps", &Liberties::function_ulps},
                                  {"relative_error", &Liberties::relative_error},
                                  {"absolute_error", &Liberties::absolute_error}});

inline Liberties Liberties::within(const Liberties& most) const {
  Liberties both = *this;
  for (const LibertyFlag& flag : kLibertyFlags) both.*flag.member &= most.*flag.member;
  for (const auto& [key, amount] : kLibertyAmounts)
    both.*amount = std::min(both.*amount, most.*amount);
  return both;
}

inline Liberties Liberties::with(const Liberties& further) const {
  Liberties either = *this;
  for (const LibertyFlag& flag : kLibertyFlags) either.*flag.member |= further.*flag.member;
  for (const auto& [key, amount] : kLibertyAmounts)
    either.*amount = std::max(either.*amount, further.*amount);
  return either;
}

}  // namespace gradgate
