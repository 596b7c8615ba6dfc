// The one place where a kernel's number meets the reference's.
#pragma once

#include <optional>

#include "conformance/checks/storage.hpp"
#include "reference/call.hpp"

namespace gradgate {

// An output has power if the right answer, scaled by this, would be rejected.
inline constexpr double kPowerScale = 1.25;

// Compares one output with the estimates that stream past it.
class Comparison : public EstimateSink {
 public:
  struct Element {
    std::int64_t index;
    double got;
    double expected;
    double bound;
  };

  struct Settings {
    double stored_spacings = 0.5;
    bool must_be_exact = false;
    double smallest_error = 0;  // Smaller errors are not counted as past the bound.
  };

  // With no tensor, the estimates are residuals that should be zero.
  Comparison(const Tensor* got, Settings settings) : got_(got), settings_(settings) {}

  void accept(std::span<const Estimate> estimates) override;
  void accept_run(const EstimateRun& estimates) override;

  // An output that is zero by construction needs none.
  bool has_power() const { return rejects_scaling_ || (!has_non_zero_ && unbounded == 0); }
  bool rejects_scaling() const { return rejects_scaling_; }
  double size() const;     // The root mean square of the right values.
  UlpCounts ulps() const;  // Empty unless the output is floating-point.

  std::int64_t past_bound = 0;
  std::int64_t inexact = 0;
  std::int64_t unbounded = 0;
  double worst_share = 0;  // Of error to bound.
  double largest_error = 0;
  std::optional<Element> worst;  // Of those past the bound.
  std::optional<Element> first_inexact;

 private:
  bool accept_ordinary(const EstimateRun& estimates);
  void note_past_bound(const Element& element, double share);

  const Tensor* got_;
  Settings settings_;
  bool rejects_scaling_ = false;
  bool has_non_zero_ = false;
  double worst_past_share_ = 0;
  double squares_ = 0;
  std::int64_t finite_count_ = 0;
  std::int64_t seen_ = 0;
  UlpCounts erring_;  // The first bin is not kept, so that exact elements cost nothing.
};

}  // namespace gradgate
