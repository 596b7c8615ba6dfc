// Compares the two sides of <backward(u), v> = <u, derivative of the forward along v>.
#pragma once

#include <cmath>
#include <vector>

#include "gradcheck/derivative.hpp"
#include "gradcheck/noise.hpp"

namespace gradgate::differences {

// By Hoeffding's inequality, errors of at most e_i with random signs sum to more than d * sqrt(sum
// of e_i^2) with probability under 2 exp(-d^2 / 2). Reporting an element as wrong uses d = 6
// (3e-8). A suspicion only leads to a closer look, so it uses a smaller d.
inline constexpr double kDeviationsForBlame = 6;
inline constexpr double kDeviationsForSuspicion = 3;

struct Comparison {
  double claimed = 0;
  double measured = 0;
  double uncertainty = 0;
  // The uncertainty without the outputs that no step changed, unless none changed.
  double sharp_uncertainty = 0;
  double forward_uncertainty = 0;  // Without the backward's rounding.

  double discrepancy() const { return claimed - measured; }
  bool is_within(double allowed) const { return std::fabs(discrepancy()) <= allowed; }
};

// Over the listed outputs, or all of them if none is listed.
Comparison compare(const Probe& probe, const Direction& direction, const std::vector<Slope>& slopes,
                   double deviations, std::span<const std::int64_t> outputs = {});

}  // namespace gradgate::differences
