// Splits a formula's loop over spare cores.
#pragma once

#include "reference/core/parallel.hpp"
#include "reference/numerics/call.hpp"

namespace gradgate {

// As Ranges::for_each, with this thread's error model. It also notes the ranges' longest sum here.
void evaluate_each(const Ranges& ranges, const Ranges::Body& body);

template <class Scalar>
using OutputRangeBody = std::function<void(std::span<Output<Scalar>>, std::int64_t, std::int64_t)>;

template <class Value>
void set_in_parallel(std::span<Output<Bounded<Value>>> outputs, const Ranges& ranges,
                     const OutputRangeBody<Bounded<Value>>& body);

// Calls body(outputs, first, end) over the items. It must set elements only through the outputs
// that it is given, and must change nothing that another range reads. `cost` is as in Ranges.
template <class Scalar, class Body>
void set_in_ranges(std::span<Output<Scalar>> outputs, std::int64_t items, double cost,
                   const Body& body) {
  if constexpr (kCarriesBound<Scalar>) {
    const Ranges ranges(items, cost);
    const auto can_fork = [](const Output<Scalar>& output) {
      return !output.is_wanted() || output.sink()->can_fork();
    };
    if (ranges.is_split() && std::ranges::all_of(outputs, can_fork))
      return set_in_parallel(outputs, ranges, OutputRangeBody<Scalar>(std::cref(body)));
  }
  body(outputs, std::int64_t{0}, items);
}

// Likewise for one output: body(output, first, end).
template <class Scalar, class Body>
void set_in_ranges(Output<Scalar>& output, std::int64_t items, double cost, const Body& body) {
  set_in_ranges(std::span(&output, 1), items, cost,
                [&](std::span<Output<Scalar>> own, std::int64_t first, std::int64_t end) {
                  body(own[0], first, end);
                });
}

}  // namespace gradgate
