// The only place where a kernel's values are compared with the reference's.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "conformance/checks/storage.hpp"
#include "reference/numerics/call.hpp"

namespace gradgate {

// An output has power if the right answer, scaled by this, would be rejected.
inline constexpr double kPowerScale = 1.25;

// Compares one output with the reference's estimates as they are computed.
class Comparison : public EstimateSink {
 public:
  struct Element {
    std::int64_t index;
    double got;
    double expected;
    double bound;
  };

  // The count and the worst of a set of failing elements.
  struct Excess {
    std::int64_t count = 0;
    std::optional<Element> worst;
    double worst_share = 0;  // Error divided by bound.

    void add(const Element& element, double share);
    void add(const Excess& later);
  };

  // A slice whose errors lean along its right values by more than rounding explains.
  struct Bias {
    static constexpr std::int64_t kNorm =
        -1;  // In place of a slice: the errors' norm is too large.

    std::int64_t slice;
    double scale;    // The relative error that fits it best.
    double allowed;  // Likewise.
    Element largest;
  };

  struct Settings {
    double stored_spacings = 0.5;
    bool must_be_exact = false;
    // If set, the reference need only compute these elements. Sorted.
    std::optional<std::vector<std::int64_t>> needed;
    double relative_error = 0, absolute_error = 0;  // See Liberties.
  };

  // With no tensor, the estimates are residuals that should be zero.
  Comparison(const Tensor* got, Settings settings) : got_(got), settings_(std::move(settings)) {}

  void accept(std::span<const Estimate> estimates) override;
  void accept_run(const EstimateRun& estimates) override;
  void accept_slices(const SliceBounds& bounds) override;
  bool needs(std::int64_t index) const override;
  bool can_fork() const override { return true; }
  std::unique_ptr<EstimateSink> fork() const override;
  void join(const EstimateSink& fork) override;

  // Needs half the elements judged, and one that would reject a 25% error unless all are zero.
  bool has_power() const;
  double size() const;     // The root mean square of the right values.
  UlpCounts ulps() const;  // Empty unless the output is floating-point.

  std::int64_t elements() const { return seen_; }
  // Counts elements that have no bound, or a bound above 25% of both their own magnitude and the
  // output's root mean square.
  std::int64_t unjudged() const;

  // Sorted indices of the thousand or so elements that are furthest past their bounds.
  std::vector<std::int64_t> furthest() const;

  Excess past_bound;
  Excess finite_answers;     // Those past the bound whose right value fits the output's type.
  Excess missed_overflows;   // Those that are finite although the right value overflows.
  Excess inexact;            // Its `worst` is the first inexact element.
  std::optional<Bias> bias;  // The whole output's, or else the worst row's or column's.
  double worst_share = 0;    // The largest error divided by its bound.
  double largest_error = 0;

 private:
  bool has_stated_error() const {
    return settings_.relative_error > 0 || settings_.absolute_error > 0;
  }
  bool accept_ordinary(const EstimateRun& estimates);
  void note_loose_bound(double bound);
  void note_far(double share, std::int64_t index);
  void note_past_bound(const Element& element, double share, bool overflows);

  const Tensor* got_;
  Settings settings_;
  bool rejects_scaling_ = false;
  bool has_non_zero_ = false;
  double squares_ = 0;
  std::int64_t finite_count_ = 0;
  std::int64_t seen_ = 0;
  std::int64_t unbounded_ = 0;
  std::map<int, std::int64_t> loose_bounds_;  // Counts bounds over 25% of the value, by exponent.
  std::vector<std::pair<double, std::int64_t>> furthest_;  // (error / bound, index)
  UlpCounts erring_;  // ulps() derives the first bin, so that exact elements cost nothing here.
};

}  // namespace gradgate
