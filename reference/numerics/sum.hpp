// Sums that a kernel may take in any order, and the variance built on them.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>

#include "reference/numerics/bounded.hpp"
#include "reference/numerics/sum_profile.hpp"

namespace gradgate {

// a * b as a term of a dot product, whose factors a kernel may have truncated to TF32.
template <PlainScalar Scalar>
Scalar product_term(const Scalar& a, const Scalar& b) {
  return a * b;
}

template <class Value>
Bounded<Value> product_term(const Bounded<Value>& a, const Bounded<Value>& b) {
  Bounded<Value> product = a * b;
  if (active_model.product_roundoff == 0) return product;
  return widened(product, error_of_short_factors(product.magnitude()));
}

template <class Scalar>
class Sum {
 public:
  void add(const Scalar& term) { total_ = total_ + term; }
  void add_product(const Scalar& a, const Scalar& b) { add(a * b); }
  bool is_unbounded() const { return false; }
  Scalar total() const { return total_; }

 private:
  Scalar total_ = Scalar(0.0);
};

// A random walk strays this many standard deviations from its course with probability 2 e^-32.
inline constexpr double kWalkDeviations = 4;

struct TermStatistics {
  std::int64_t count = 0;
  double errors = 0;
  double magnitudes = 0;
  double squares = 0;
};

// If true, add the terms of a long sum one by one and in order, not through add_many.
inline bool needs_partial_sums() { return active_model.bound == Bound::drifting; }

// The error that the additions alone can make, under the active model. The profile may be null.
double summation_error(const TermStatistics& terms, double total_magnitude,
                       const SumProfile* profile);

template <class Value>
class Sum<Bounded<Value>> {
 public:
  using Scalar = Bounded<Value>;

  void add(const Scalar& term) {
    const double magnitude = term.magnitude();
    total_ = total_ + term.value;
    ++terms_.count;
    terms_.errors += term.error;
    terms_.magnitudes += magnitude;
    terms_.squares += magnitude * magnitude;
    if (needs_partial_sums() && terms_.count > kShortSum) [[unlikely]] {
      add_to_profile(term);
    }
  }

  void add_product(const Scalar& a, const Scalar& b) { add(product_term(a, b)); }

  // Adds a subtotal and the statistics of its terms. Not valid if needs_partial_sums().
  void add_many(const Value& total, const TermStatistics& terms) {
    total_ = total_ + total;
    terms_.count += terms.count;
    terms_.errors += terms.errors;
    terms_.magnitudes += terms.magnitudes;
    terms_.squares += terms.squares;
  }

  std::int64_t count() const { return terms_.count; }
  bool is_unbounded() const { return !is_bounded(terms_.errors); }

  Scalar total() const {
    const double added =
        summation_error(terms_, std::fabs(static_cast<double>(total_)), profile_.get());
    return Scalar::result(total_, terms_.errors + added, terms_.errors);
  }

 private:
  [[gnu::noinline]] void add_to_profile(const Scalar& term) {
    if (!profile_) {
      profile_ = std::make_unique<SumProfile>(terms_.magnitudes,
                                              active_model.sum_roundoff / kLimitSafetyFactor);
    }
    profile_->add(value_of(term), static_cast<double>(total_), terms_.magnitudes);
  }

  Value total_ = Value(0.0);
  TermStatistics terms_;
  std::unique_ptr<SumProfile> profile_;
};

// The mean of (x - mean)^2. All terms share the mean's error d, and their deviations sum to zero,
// so d enters as d^2 and not at first order.
template <class Scalar>
class Variance {
 public:
  explicit Variance(const Scalar& mean)
      : mean_error_(error_of(mean)), centre_(rounded(without_error(mean))) {}

  template <class Element>
  Element square_at(const Element& x) const {
    const Element deviation = x - centre_;
    return product_term(deviation, deviation);
  }

  Scalar total(const Sum<Scalar>& squares, std::int64_t count) const {
    Scalar variance = squares.total() / Scalar(static_cast<double>(count));
    // An updating method such as Welford's centres each term on another estimate of the mean.
    // Those errors cancel on average, but at worst they do enter at first order.
    if constexpr (kCarriesBound<Scalar>) {
      const double updating =
          active_model.bound == Bound::expected
              ? 0
              : 2 * mean_error_ *
                    static_cast<double>(std::sqrt(Scalar::wide_magnitude(variance.value)));
      return widened(variance, mean_error_ * mean_error_ + updating);
    }
    return variance;
  }

 private:
  double mean_error_;
  Scalar centre_;
};

}  // namespace gradgate
