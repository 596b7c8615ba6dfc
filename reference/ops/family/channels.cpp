#include "reference/ops/family/channels.hpp"

namespace gradgate {
namespace {

// Rows that are far apart share few sets of the cache, and the next channel must find them there.
constexpr std::int64_t kLongestStridedRun = 64;

// Several channels at once, since each addition must wait for the one before it.
template <bool kSquares, class Read>
void add_deviations(const Channels& layout, const Read& read, const std::vector<double>& centres,
                    std::vector<double>& sums) {
  for (std::int64_t row = 0; row < layout.outer; ++row) {
    for (std::int64_t first = 0; first < layout.channels; first += kVectorWidth) {
      std::array<std::int64_t, kVectorWidth> starts{};
      Doubles centre{}, sum{};
      for (std::int64_t lane = 0; lane < kVectorWidth; ++lane) {
        const std::int64_t channel = std::min(first + lane, layout.channels - 1);
        starts[lane] = (row * layout.channels + channel) * layout.inner;
        centre[lane] = centres[channel];
        sum[lane] = sums[channel];
      }
      for (std::int64_t step = 0; step < layout.inner; ++step) {
        const Doubles deviation = Doubles{read(starts[0] + step), read(starts[1] + step),
                                          read(starts[2] + step), read(starts[3] + step)} -
                                  centre;
        sum += kSquares ? deviation * deviation : deviation;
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
  const Tensor* plain = input.plain_tensor();
  if (plain != nullptr) plain->get(run, block.values.data());
  for (std::int64_t place = plain == nullptr ? 0 : run.count;
       place < run.count || place % kVectorWidth != 0; ++place) {
    const Bounded<double> element = input[run.index(std::min(place, run.count - 1))];
    block.values[place] = element.value;
    block.errors[place] = element.error;
  }
  if (plain == nullptr) return block;
  vectorised([&] {
    for (std::int64_t place = 0; place < run.count; place += kVectorWidth) {
      const Lanes lanes = Lanes::result(load_doubles(&block.values[place]), Doubles{});
      store_doubles(lanes.error, &block.errors[place]);
    }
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
  x.with_reader([&](const auto& read) {
    vectorised([&] {
      are_squared ? add_deviations<true>(*this, read, centres, sums)
                  : add_deviations<false>(*this, read, centres, sums);
    });
  });
  return sums;
}

void Channels::for_each(const ElementVisitor& visit) const {
  const std::int64_t size = outer * channels * inner;
  for (std::int64_t index = 0; index < size;) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (const std::int64_t end = index + inner; index < end; ++index) visit(index, channel);
    }
  }
}

void Channels::for_each_run(const ElementVisitor& visit_element,
                            const RunVisitor& visit_run) const {
  if (channels == 0 || inner == 0) return;
  const auto visit = [&](Run run, std::int64_t channel) {
    if (run.count > 2 && visit_run(run, channel)) return;
    for (std::int64_t place = 0; place < run.count; ++place)
      visit_element(run.index(place), channel);
  };
  const bool runs_inside = inner >= std::min(outer, kLongestStridedRun / 4);
  for (std::int64_t row = 0; row < outer; row += runs_inside ? 1 : kLongestStridedRun) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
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
