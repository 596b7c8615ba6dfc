#include "reference/numerics/ranges.hpp"

#include "reference/numerics/evaluate.hpp"

namespace gradgate {

void evaluate_each(const Ranges& ranges, const Ranges::Body& body) {
  if (!ranges.is_split()) return ranges.for_each(body);
  std::vector<std::int64_t> longest_sums(ranges.count());
  ranges.for_each([&, model = active_model](std::int64_t first, std::int64_t end) {
    const ActiveModelScope scope(model);
    body(first, end);
    longest_sums[ranges.number_of(first)] = take_longest_sum();
  });
  note_sum(std::ranges::max(longest_sums));
}

template <class Value>
void set_in_parallel(std::span<Output<Bounded<Value>>> outputs, const Ranges& ranges,
                     const OutputRangeBody<Bounded<Value>>& body) {
  using Forks = std::vector<std::unique_ptr<EstimateSink>>;
  std::vector<Forks> all(ranges.count());
  for (auto& output : outputs) output.flush();
  evaluate_each(ranges, [&](std::int64_t first, std::int64_t end) {
    Forks& forks = all[ranges.number_of(first)];
    std::vector<Output<Bounded<Value>>> own;
    for (const auto& output : outputs) {
      forks.push_back(output.is_wanted() ? output.sink()->fork() : nullptr);
      own.push_back(output.sent_to(forks.back().get()));
    }
    body(own, first, end);
    for (auto& output : own) output.flush();
  });
  for (const Forks& forks : all) {
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      if (forks[output]) outputs[output].sink()->join(*forks[output]);
    }
  }
}

template void set_in_parallel(std::span<Output<Bounded<double>>>, const Ranges&,
                              const OutputRangeBody<Bounded<double>>&);
template void set_in_parallel(std::span<Output<Bounded<Extended>>>, const Ranges&,
                              const OutputRangeBody<Bounded<Extended>>&);
template void set_in_parallel(std::span<Output<Bounded<Precise>>>, const Ranges&,
                              const OutputRangeBody<Bounded<Precise>>&);

}  // namespace gradgate
