// The fast formulas for large products, convolutions and attention. See Mathematics::screen.
#pragma once

#include "reference/graph/product.hpp"
#include "reference/numerics/ranges.hpp"

namespace gradgate {

using ScreenCall = Call<Bounded<double>>;

// An input's elements. Those of an f32 tensor are not copied.
class ScreenedFactor {
 public:
  explicit ScreenedFactor(const Input<Bounded<double>>& input);

  Matrix<const float> at(const Grid& grid) const { return {grid, data_}; }

 private:
  Tensor widened_;
  const float* data_;
};

// Sums of products of inputs. Their bounds count the magnitudes of only a sample of the terms.
class ScreenedSums {
 public:
  explicit ScreenedSums(std::int64_t size) : values(size), magnitudes_(size) {}

  void add_product(const Grid& sums, const Matrix<const float>& a, const Matrix<const float>& b);
  void set_totals(Output<Bounded<double>>& output) const;  // Unless one of them is not finite.

  DoubleArray values;  // Any other term may be added here.

 private:
  DoubleArray magnitudes_;
  std::vector<std::int32_t> counts_;  // Of each sum's terms. Empty if all have `shared_count_`.
  std::int64_t shared_count_ = 0;
  double sampled_share_ = 0;  // The largest of any product.
};

void screen_attention(ScreenCall& call, bool is_backward);

// The roundings that an expected bound allows in a sum of this many terms.
inline double expected_roundings(double terms) {
  return std::clamp(terms - 1, 0.0, 2 * std::sqrt(terms));
}

// Sets each element to its value, with error_of(index) and the rounding of the result. Each thread
// has its own copy of error_of.
template <class Error>
void set_screened(Output<Bounded<double>>& whole, const DoubleArray& values,
                  const Error& errors_of) {
  constexpr std::int64_t kRun = 256;
  set_in_ranges(whole, values.size(), 6, [&](auto& output, std::int64_t start, std::int64_t end) {
    std::array<double, kRun> some, errors;
    const ErrorModel model = active_model;
    Error error_of = errors_of;
    for (std::int64_t first = start; first < end; first += kRun) {
      const std::int64_t count = std::min(kRun, end - first);
      for (std::int64_t place = 0; place < count; ++place) {
        some[place] = values[first + place];
        errors[place] =
            error_of(first + place) + model.roundoff * std::fabs(some[place]) + model.underflow;
      }
      std::fill(some.begin() + count, some.end(), some[count - 1]);
      std::fill(errors.begin() + count, errors.end(), errors[count - 1]);
      output.set({{first, 1, count}, some.data(), errors.data()});
    }
  });
}

}  // namespace gradgate
