#include "reference/ops/family/channels.hpp"

namespace gradgate {
namespace {

// Widely strided rows map to few cache sets, and must still be cached for the next channel.
constexpr std::int64_t kLongestStridedRun = 64;

// Sums four channels at once, to hide the latency of each channel's serial additions.
template <bool kSquares, class Read>
void add_deviations(const Channels& layout, const Read& read, const std::vector<double>& centres,
                    Run some, std::vector<double>& sums) {
  const std::int64_t inner = layout.inner, row_length = layout.channels * inner;
  for (std::int64_t top = 0; top < layout.outer; top += kLongestStridedRun) {
    const std::int64_t end = std::min(top + kLongestStridedRun, layout.outer) * row_length;
    for (auto first = some.first; first < some.first + some.count; first += kVectorWidth) {
      const std::int64_t second = std::min(first + 1, layout.channels - 1);
      const std::int64_t third = std::min(first + 2, layout.channels - 1);
      const std::int64_t fourth = std::min(first + 3, layout.channels - 1);
      const Doubles centre{centres[first], centres[second], centres[third], centres[fourth]};
      Doubles sum{sums[first], sums[second], sums[third], sums[fourth]};
      for (std::int64_t row = top * row_length; row < end; row += row_length) {
        for (std::int64_t at = row; at < row + inner; ++at) {
          const Doubles deviation = Doubles{read(at + first * inner), read(at + second * inner),
                                            read(at + third * inner), read(at + fourth * inner)} -
                                    centre;
          sum += kSquares ? deviation * deviation : deviation;
        }
      }
      for (std::int64_t lane = 0; lane < std::min(kVectorWidth, layout.channels - first); ++lane) {
        sums[first + lane] = sum[lane];
      }
    }
  }
}

}  // namespace

Block block_of(const Input<Bounded<double>>& input, Run run) {
  Block block;
  if (input.plain_tensor() == nullptr) {
    for (std::int64_t place = 0; place < run.count || place % kVectorWidth != 0; ++place) {
      const Bounded<double> element = input[run.index(std::min(place, run.count - 1))];
      block.values[place] = element.value;
      block.errors[place] = element.error;
    }
    return block;
  }
  with_reader(*input.plain_tensor(), [&](const auto& read) {
    vectorised([&block, read, run, model = active_model] {
      for_each_vector(run, read, [&](std::int64_t place, Doubles values) {
        block.set(place, Lanes::of_inputs(values, model));
      });
    });
  });
  return block;
}

Channels::Channels(const Shape& shape, std::size_t channel_axis) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (axis < channel_axis ? outer : axis == channel_axis ? channels : inner) *= shape[axis];
  }
}

std::vector<double> Channels::deviations(const Tensor& x, const std::vector<double>& centres,
                                         bool are_squared) const {
  std::vector<double> sums(channels);
  Ranges(groups(), group_cost() / 4).for_each([&](std::int64_t first, std::int64_t end) {
    const Some own = in_groups(first, end);
    const Run some{own.first, 1, own.end - own.first};
    with_reader(x, [&](const auto& read) {
      vectorised([&] {
        are_squared ? add_deviations<true>(*this, read, centres, some, sums)
                    : add_deviations<false>(*this, read, centres, some, sums);
      });
    });
  });
  return sums;
}

void Channels::for_each(Some some, const ElementVisitor& visit) const {
  for (std::int64_t row = 0; row < outer && inner > 0 && channels > 0; ++row) {
    for (std::int64_t channel = some.first; channel < some.end; ++channel) {
      const std::int64_t first = (row * channels + channel) * inner;
      for (std::int64_t index = first; index < first + inner; ++index) visit(index, channel);
    }
  }
}

void Channels::for_each_run(Some some, const ElementVisitor& visit_element,
                            const RunVisitor& visit_run) const {
  if (channels == 0 || inner == 0) return;
  const auto visit = [&](Run run, std::int64_t channel) {
    if (run.count > 2 && visit_run(run, channel)) return;
    for (std::int64_t place = 0; place < run.count; ++place)
      visit_element(run.index(place), channel);
  };
  const bool runs_inside = inner >= std::min(outer, kLongestStridedRun / 4);
  for (std::int64_t row = 0; row < outer; row += runs_inside ? 1 : kLongestStridedRun) {
    for (std::int64_t channel = some.first; channel < some.end; ++channel) {
      for (std::int64_t step = 0; step < inner; step += runs_inside ? Block::kCapacity : 1) {
        const std::int64_t first = (row * channels + channel) * inner + step;
        visit(runs_inside ? Run{first, 1, std::min(Block::kCapacity, inner - step)}
                          : Run{first, channels * inner, std::min(kLongestStridedRun, outer - row)},
              channel);
      }
    }
  }
}

}  // namespace gradgate
