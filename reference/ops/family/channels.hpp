// Maps and sums over a tensor whose elements each belong to a channel. A formula takes the channel
// and one element of each input, and is generic in their type, so that it can take four at once.
#pragma once

#include <vector>

#include "reference/numerics/call.hpp"
#include "reference/numerics/lanes.hpp"
#include "reference/numerics/ranges.hpp"

namespace gradgate {

// The input's elements in a run of at most Block::kCapacity.
Block block_of(const Input<Bounded<double>>& input, Run run);

// A tensor seen as outer x channels x inner.
struct Channels {
  std::int64_t outer = 1;
  std::int64_t channels = 1;
  std::int64_t inner = 1;

  Channels(const Shape& shape, std::size_t channel_axis);

  std::int64_t count() const { return outer * inner; }

  template <class Scalar, class Formula, class... Inputs>
  void map(Output<Scalar>& whole, const Formula& formula, const Inputs&... inputs) const {
    if constexpr (kCarriesBound<Scalar>) {
      if (!whole.is_wanted()) return;
    }
    set_in_ranges(whole, groups(), group_cost(), [&](Output<Scalar>& output, auto first, auto end) {
      const auto take = [&](std::int64_t index, std::int64_t channel) {
        output.set(index, formula(channel, inputs[index]...));
      };
      if constexpr (std::is_same_v<Scalar, Bounded<double>>) {
        for_each_run(in_groups(first, end), take, [&](Run run, std::int64_t channel) {
          Block results;
          if (!map_lanes(run.count, results, std::bind_front(formula, channel),
                         block_of(inputs, run)...)) {
            return false;
          }
          output.set({run, results.values.data(), results.errors.data()});
          return true;
        });
      } else {
        for_each(in_groups(first, end), take);
      }
    });
  }

  // The formula gives an array with one term for each of a channel's sums.
  template <std::size_t kSums, class Scalar, class Formula, class... Inputs>
  auto sum(const Formula& formula, const Input<Scalar>& input, const Inputs&... others) const {
    std::vector<std::array<Sum<Scalar>, kSums>> sums(channels);
    const auto take = [&](std::int64_t index, std::int64_t channel) {
      const std::array<Scalar, kSums> terms = formula(channel, input[index], others[index]...);
      for (std::size_t sum = 0; sum < kSums; ++sum) sums[channel][sum].add(terms[sum]);
    };
    // A tape takes its steps on one thread.
    const Ranges ranges(groups(), kCarriesBound<Scalar> ? group_cost() : 0);
    evaluate_each(ranges, [&](std::int64_t first, std::int64_t end) {
      if constexpr (std::is_same_v<Scalar, Bounded<double>>) {
        if (!needs_partial_sums()) {
          return for_each_run(in_groups(first, end), take, [&](Run run, std::int64_t channel) {
            return sum_lanes(run.count, sums[channel], std::bind_front(formula, channel),
                             block_of(input, run), block_of(others, run)...);
          });
        }
      }
      for_each(in_groups(first, end), take);
    });
    return sums;
  }

  // For each channel, the sum of x - centre or of its square, in row-major order.
  std::vector<double> deviations(const Tensor& x, const std::vector<double>& centres,
                                 bool are_squared) const;

 private:
  using ElementVisitor = std::function<void(std::int64_t index, std::int64_t channel)>;
  using RunVisitor = std::function<bool(Run, std::int64_t channel)>;

  struct Some {
    std::int64_t first, end;
  };

  // Threads take groups of channels. Where those are interleaved, a group fills whole cache lines.
  std::int64_t group_size() const { return inner >= 64 ? kVectorWidth : 64; }
  std::int64_t groups() const { return (channels + group_size() - 1) / group_size(); }
  double group_cost() const { return 3 * static_cast<double>(group_size() * count()); }
  Some in_groups(std::int64_t first, std::int64_t end) const {
    return {first * group_size(), std::min(end * group_size(), channels)};
  }

  void for_each(Some some, const ElementVisitor& visit) const;

  // Falls back to visit_element for a very short run, or one for which visit_run returns false.
  void for_each_run(Some some, const ElementVisitor& visit_element,
                    const RunVisitor& visit_run) const;
};

}  // namespace gradgate
