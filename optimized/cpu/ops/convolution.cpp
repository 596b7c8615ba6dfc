// Convolutions as matrix products. An image is spread out once, with its padding, so that each tap
// reads consecutive pixels. Its unfolded matrix is then only a list of offsets.

#include <numeric>
#include <utility>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/products/matrix.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/rows/sums.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

// One axis of a spread image. Output i finds a tap at the slot first_slots[tap] + output_slots[i].
struct SpreadAxis {
  Shape first_slots = {0}, output_slots = {0};
  Shape sources = {0};  // Of each slot, the pixel that it holds, or -1 for padding.

  SpreadAxis() = default;  // Of extent 1.

  // Taps that are whole strides apart share their slots.
  SpreadAxis(const plugin::Window& window, std::int64_t extent, std::int64_t outputs)
      : first_slots(window.size), output_slots(outputs), sources() {
    std::iota(output_slots.begin(), output_slots.end(), 0);
    const std::int64_t period = window.stride / std::gcd(window.stride, window.dilation);
    const std::int64_t shift = std::min(outputs, period * window.dilation / window.stride);
    for (std::int64_t phase = 0; phase < std::min(period, window.size); ++phase) {
      for (std::int64_t tap = phase; tap < window.size; tap += period) {
        const std::int64_t shared = tap == phase ? 0 : outputs - shift;
        first_slots[tap] = size() - shared;
        for (std::int64_t output = shared; output < outputs; ++output) {
          const std::int64_t position = window.position(output, tap);
          sources.push_back(position >= 0 && position < extent ? position : -1);
        }
      }
    }
  }

  std::int64_t size() const { return std::ssize(sources); }

  // Consecutive slots that hold evenly spaced pixels.
  struct Run {
    std::int64_t slot, source, count, stride;
  };

  std::vector<Run> runs() const {
    std::vector<Run> all;
    for (std::int64_t slot = 0; slot < size(); ++slot) {
      if (sources[slot] < 0) continue;
      const bool follows = slot > 0 && sources[slot - 1] >= 0;
      const std::int64_t stride = follows ? sources[slot] - sources[slot - 1] : 0;
      if (stride > 0 && (all.back().count == 1 || all.back().stride == stride)) {
        all.back().stride = stride;
        ++all.back().count;
      } else {
        all.push_back({slot, sources[slot], 1, 1});
      }
    }
    return all;
  }

  bool is_identity(std::int64_t extent) const {
    return size() == extent && are_adjacent(Lines::listed(sources), 0, extent) && sources[0] == 0;
  }
};

// i * outer_stride + first[j] * middle_stride + second[k], in that order.
Shape combined(std::int64_t count, std::int64_t outer_stride, const Lines& first,
               std::int64_t middle_stride, const Lines& second) {
  Shape offsets;
  offsets.reserve(count * first.count * second.count);
  for (std::int64_t outer = 0; outer < count; ++outer) {
    for (std::int64_t middle = 0; middle < first.count; ++middle) {
      for (std::int64_t inner = 0; inner < second.count; ++inner) {
        offsets.push_back(outer * outer_stride + first[middle] * middle_stride + second[inner]);
      }
    }
  }
  return offsets;
}

// [N, C, rows, W], where a signal has one row, and a volume those of all its slices.
Shape as_images(const Shape& shape) {
  return {shape[0], shape[1], plugin::product({shape.begin() + 2, shape.end() - 1}), shape.back()};
}

SpreadAxis spread_rows(const Arguments& given, const Shape& wide, const Shape& narrow) {
  SpreadAxis rows;
  for (std::size_t axis = 2; axis + 1 < wide.size(); ++axis) {
    const SpreadAxis inner(given.window(axis - 2), wide[axis], narrow[axis]);
    for (Shape SpreadAxis::*slots : {&SpreadAxis::first_slots, &SpreadAxis::output_slots}) {
      rows.*slots =
          combined(1, 0, Lines::listed(rows.*slots), inner.size(), Lines::listed(inner.*slots));
    }
    for (const std::int64_t outer : std::exchange(rows.sources, {})) {
      for (const std::int64_t source : inner.sources)
        rows.sources.push_back((outer | source) < 0 ? -1 : outer * wide[axis] + source);
    }
  }
  return rows;
}

// A convolution maps wide images to narrow ones. Its transpose swaps the roles of the three steps.
template <class T>
class Convolution {
 public:
  Convolution(const Context& context, const Arguments& given, const Shape& wide,
              const Shape& narrow)
      : context_(context),
        wide_(as_images(wide)),
        narrow_(as_images(narrow)),
        down_(spread_rows(given, wide, narrow)),
        across_(given.window(wide.size() - 3), wide_[3], narrow_[3]),
        is_spread_(!down_.is_identity(wide_[2]) || !across_.is_identity(wide_[3])),
        weight_(context, given.inputs[1]),
        groups_(given.integer("groups")),
        filters_(narrow_[1] / groups_),
        plane_(down_.size() * across_.size()),
        pixels_(narrow_[2] * narrow_[3]),
        taps_(combined(wide_[1] / groups_, plane_, Lines::listed(down_.first_slots), across_.size(),
                       Lines::listed(across_.first_slots))),
        wide_pixels_(combined(wide_[0], wide_[1] * plane_, Lines::listed(down_.output_slots),
                              across_.size(), {narrow_[3]})),
        narrow_pixels_(combined(wide_[0], narrow_[1] * pixels_, {1}, 0, {pixels_})) {}

  // Calls use with the spread images.
  template <class Use>
  void with_spread(const View& wide, const Use& use) const {
    const Source<T> images(context_, wide);
    if (!is_spread_) return use(images.data());
    const Scratch<T> spread(planes() * plane_);
    for_each_item(context_, planes(), plane_, [&](std::int64_t plane) {
      std::fill_n(spread.data() + plane * plane_, plane_, T(0));
      for_each_pixel(plane, spread.data(), images.data(), [](T& slot, T pixel) { slot = pixel; });
    });
    use(spread.data());
  }

  void store_narrow(const T* spread, const View& output, const View& bias) const {
    const Result<T> result(context_, output);
    if (!bias.is_absent()) fill_planes(result.data(), narrow_, bias);
    for_each_group([&](const Context& context, std::int64_t group) {
      multiply<T>(context, {weight(group), unfolded(spread, group), of_group(result.data(), group),
                            bias.is_absent() ? Writing::overwrite : Writing::add});
    });
    result.commit();
  }

  void store_weight(const T* spread, const Source<T>& narrow, const View& output) const {
    const Result<T> result(context_, output);
    for_each_group([&](const Context& context, std::int64_t group) {
      multiply<T>(context, {of_group(narrow.data(), group), unfolded(spread, group).transposed(),
                            weight_matrix(result.data(), group), Writing::overwrite});
    });
    result.commit();
  }

  void store_wide(const Source<T>& narrow, const View& output, const View& bias) const {
    const Result<T> result(context_, output);
    const bool is_added_to =
        is_spread_ || !bias.is_absent() || std::ssize(taps_) * groups_ > wide_[1];
    if (is_added_to) fill_planes(result.data(), wide_, bias);
    const Scratch<T> scratch(is_spread_ ? planes() * plane_ : 0);
    T* spread = is_spread_ ? scratch.data() : result.data();
    // Taps overlap within an image, so threads take whole images.
    const std::int64_t parts = std::min<std::int64_t>(wide_[0], context_.threads);
    context_.run(parts, [&](std::int64_t part) {
      const std::int64_t first = part * wide_[0] / parts,
                         count = (part + 1) * wide_[0] / parts - first;
      if (is_spread_)
        std::fill_n(spread + first * wide_[1] * plane_, count * wide_[1] * plane_, T(0));
      for (std::int64_t group = 0; group < groups_; ++group) {
        multiply<T>(context_.single_threaded(),
                    {weight(group).transposed(),
                     of_group(narrow.data(), group).some_columns(first * pixels_, count * pixels_),
                     unfolded(spread, group).some_columns(first * pixels_, count * pixels_),
                     is_added_to ? Writing::add : Writing::overwrite});
      }
    });
    if (is_spread_) add_back(spread, result.data());
    result.commit();
  }

 private:
  std::int64_t planes() const { return wide_[0] * wide_[1]; }

  template <class Element>
  Matrix<Element> weight_matrix(Element* weights, std::int64_t group) const {
    const std::int64_t depth = std::ssize(taps_);
    return Matrix<Element>::dense(weights + group * filters_ * depth, filters_, depth);
  }

  Matrix<const T> weight(std::int64_t group) const { return weight_matrix(weight_.data(), group); }

  template <class Element>
  Matrix<Element> unfolded(Element* spread, std::int64_t group) const {
    return {spread + group * (wide_[1] / groups_) * plane_, Lines::listed(taps_),
            Lines::listed(wide_pixels_)};
  }

  template <class Element>
  Matrix<Element> of_group(Element* narrow, std::int64_t group) const {
    return {
        narrow + group * filters_ * pixels_, {filters_, pixels_}, Lines::listed(narrow_pixels_)};
  }

  template <class Body>
  void for_each_group(const Body& body) const {
    const bool shares_groups = groups_ >= context_.threads;
    const Context alone = context_.single_threaded();
    for_each_item(shares_groups ? context_ : alone, groups_,
                  std::ssize(taps_) * std::ssize(wide_pixels_),
                  [&](std::int64_t group) { body(shares_groups ? alone : context_, group); });
  }

  void fill_planes(T* images, const Shape& shape, const View& bias) const {
    const Source<T> values(context_, bias, {shape[1]}, 0);
    const std::int64_t size = shape[2] * shape[3];
    for_each_item(context_, shape[0] * shape[1], size, [&](std::int64_t plane) {
      fill_with(images + plane * size, size, values[plane % shape[1]]);
    });
  }

  // Calls visit(a slot, the pixel that it holds) over one plane.
  template <class Slot, class Pixel, class Visit>
  void for_each_pixel(std::int64_t plane, Slot* spread, Pixel* images, Visit visit) const {
    for (std::int64_t row = 0; row < down_.size(); ++row) {
      if (down_.sources[row] < 0) continue;
      for (const auto [first, source, count, stride] : runs_) {
        Slot* __restrict slots = spread + plane * plane_ + row * across_.size() + first;
        Pixel* __restrict pixels =
            images + (plane * wide_[2] + down_.sources[row]) * wide_[3] + source;
        const auto visit_run = [&, count = count](auto step) {
          for (std::int64_t slot = 0; slot < count; ++slot) visit(slots[slot], pixels[slot * step]);
        };
        stride == 1   ? visit_run(kStride<1>)
        : stride == 2 ? visit_run(kStride<2>)
                      : visit_run(stride);
      }
    }
  }

  void add_back(const T* spread, T* images) const {
    for_each_item(context_, planes(), plane_, [&](std::int64_t plane) {
      for_each_pixel(plane, spread, images, [](T slot, T& pixel) { pixel += slot; });
    });
  }

  const Context& context_;
  Shape wide_, narrow_;
  SpreadAxis down_, across_;
  std::vector<SpreadAxis::Run> runs_ = across_.runs();
  bool is_spread_;  // Otherwise the images serve as they are.
  Source<T> weight_;
  std::int64_t groups_, filters_, plane_, pixels_;
  Shape taps_, wide_pixels_, narrow_pixels_;
};

template <class T>
void run_convolution(const Context& context, const Arguments& given) {
  const bool is_transposed = given.op.starts_with("conv_transpose");
  const View& x = given.inputs[0];
  const Convolution<T> op(context, given, is_transposed ? given.y_shape : x.shape,
                          is_transposed ? x.shape : given.y_shape);
  if (!given.is_backward) {
    if (is_transposed) return op.store_wide({context, x}, given.outputs[0], given.inputs[2]);
    return op.with_spread(
        x, [&](const T* spread) { op.store_narrow(spread, given.outputs[0], given.inputs[2]); });
  }
  const View no_bias = View::absent(given.call.dtype);
  const Source<T> narrow(context, is_transposed ? x : given.dy);
  op.with_spread(is_transposed ? given.dy : x, [&](const T* spread) {
    if (is_transposed) op.store_narrow(spread, given.outputs[0], no_bias);
    op.store_weight(spread, narrow, given.outputs[1]);
  });
  if (!is_transposed) op.store_wide(narrow, given.outputs[0], no_bias);
  if (given.outputs[2].is_absent()) return;
  store_sums<T>(context, given.dy, given.outputs[2].with_unit_axes(1, x.rank() - 2));
}

}  // namespace

void convolution(const Context& context, const gradgate_call& call) {
  run_in_type(context.with_rounded_factors(is_bf16(call.dtype)), call, run_convolution<float>,
              run_convolution<double>);
}

}  // namespace gradgate::cpu
