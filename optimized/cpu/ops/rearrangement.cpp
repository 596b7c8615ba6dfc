// Ops that copy elements from place to place, as bits, and the sums that are their gradients.

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

using plugin::copy;
using plugin::Run;
using plugin::Runs;

void fill_with_zeros(const View& view) {
  const std::uint64_t zero = 0;
  copy(View::dense(&zero, view.dtype, {}).broadcast_to(view.shape), view);
}

// The elements of x, or of dx, in the order of y.
View rearranged(const Arguments& given, View x) {
  if (given.op == "permute") return x.permuted(given.integers("order"));
  if (given.op == "slice") {
    return x.sliced(given.axis(), slice_place(given, "start"), given.y_shape[given.axis()],
                    given.integer("step"));
  }
  const std::vector<bool> flips = given.axes();
  for (std::size_t axis = 0; axis < flips.size(); ++axis) {
    if (flips[axis]) x = x.sliced(axis, x.shape[axis] - 1, x.shape[axis], -1);
  }
  return x;
}

void concatenate(const Arguments& given) {
  const std::size_t axis = given.axis();
  std::int64_t first = 0;
  for (std::size_t index = 0; index < given.inputs.size(); ++index) {
    const View& part = given.inputs[index];
    if (part.is_absent()) continue;
    const View range =
        (given.is_backward ? given.dy : given.outputs[0]).sliced(axis, first, part.shape[axis]);
    given.is_backward ? copy(range, given.outputs[index]) : copy(part, range);
    first += part.shape[axis];
  }
}

// Calls visit(a block of x, its copy in y) for the middle and each border, corners included.
template <class Visit>
void for_each_block(const Arguments& given, const View& x, const View& y, std::size_t pair,
                    const Visit& visit) {
  const Shape pads = given.integers("padding");
  if (2 * pair == pads.size()) return visit(x, y);
  const std::size_t axis = x.rank() - 1 - pair;
  const std::int64_t extent = x.shape[axis];
  const std::int64_t before = pads[2 * pair];
  const std::int64_t after = pads[2 * pair + 1];
  const std::int64_t mirror = given.op == "reflect_pad" ? 1 : 0;
  for_each_block(given, x.sliced(axis, mirror * before, before, -mirror), y.sliced(axis, 0, before),
                 pair + 1, visit);
  for_each_block(given, x, y.sliced(axis, before, extent), pair + 1, visit);
  for_each_block(given, x.sliced(axis, extent - 1 - mirror, after, -mirror),
                 y.sliced(axis, before + extent, after), pair + 1, visit);
}

template <class T>
void fold_padding(const Context& context, const Arguments& given) {
  const Source<T> dy(context, given.dy);
  Totals totals(given.outputs[0].size());
  constexpr gradgate_dtype kTotal{GRADGATE_TYPE_COMPLEX, 8 * sizeof(CompensatedSum), 1};
  const auto add = [](const View& sums, const View& terms) {
    Runs(sums, terms).for_each([&](const Run& run) {
      for (std::int64_t step = 0; step < run.length; ++step) {
        static_cast<CompensatedSum*>(sums.data)[run.first + step * run.first_stride].add(
            static_cast<const T*>(terms.data)[run.second + step * run.second_stride]);
      }
    });
  };
  for_each_block(given, View::dense(totals.data(), kTotal, given.outputs[0].shape),
                 view_of(dy.data(), given.y_shape), 0, add);
  store_totals<T>(context, totals, given.outputs[0]);
}

template <class T>
void run_rearrangement(const Context& context, const Arguments& given) {
  if (given.op == "concat") return concatenate(given);
  if (given.op.ends_with("_pad")) {
    if (given.is_backward) return fold_padding<T>(context, given);
    return for_each_block(given, given.inputs[0], given.outputs[0], 0, plugin::copy);
  }
  if (!given.is_backward) return copy(rearranged(given, given.inputs[0]), given.outputs[0]);
  if (given.op == "slice") fill_with_zeros(given.outputs[0]);
  copy(given.dy, rearranged(given, given.outputs[0]));
}

}  // namespace

void rearrangement(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_rearrangement<float>, run_rearrangement<double>);
}

}  // namespace gradgate::cpu
