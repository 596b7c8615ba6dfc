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

// Calls visit(an element of the indexed tensor, its place among those chosen), for dense tensors.
template <class Visit>
void for_each_chosen(const Arguments& given, const Visit& visit) {
  const View table = view_of<float>(nullptr, given.inputs[0].shape);
  View index = given.inputs[1];
  if (given.op == "embedding") {
    const std::int64_t skipped = given.is_backward ? given.integer("padding_index") : -1;
    const std::int64_t width = table.shape[1];
    std::int64_t place = 0;
    for (const std::int64_t row : read_indices(index, table.shape[0])) {
      for (std::int64_t step = 0; step < width && row != skipped; ++step)
        visit(row * width + step, place + step);
      place += width;
    }
    return;
  }
  const std::size_t axis = given.axis();
  if (given.op == "index_select")
    index = index.with_unit_axes(1, table.rank() - 1 - axis).broadcast_to(given.y_shape);
  const std::vector<std::int64_t> indices = read_indices(index, table.shape[axis]);
  View others = table;
  others.shape = index.shape;
  others.strides[axis] = 0;
  Runs(others, view_of<float>(nullptr, index.shape)).for_each([&](const Run& run) {
    for (std::int64_t step = 0; step < run.length; ++step) {
      const std::int64_t place = run.second + step * run.second_stride;
      visit(run.first + step * run.first_stride + indices[place] * table.strides[axis], place);
    }
  });
}

template <class T>
void run_indexing(const Context& context, const Arguments& given) {
  const bool is_scatter = given.op == "scatter_add";
  if (is_scatter == given.is_backward) {
    const Source<T> table(context, is_scatter ? given.dy : given.inputs[0]);
    const Result<T> chosen(context, given.outputs.back());
    for_each_chosen(given, [&](auto element, auto place) { chosen[place] = table[element]; });
    chosen.commit();
    if (is_scatter) copy(given.dy, given.outputs[0]);
    return;
  }
  Totals totals(given.inputs[0].size());
  if (is_scatter) {
    const Source<T> x(context, given.inputs[0]);
    for (std::size_t element = 0; element < totals.size(); ++element)
      totals[element].add(x[element]);
  }
  const Source<T> terms(context, is_scatter ? given.inputs[2] : given.dy);
  for_each_chosen(given, [&](auto element, auto place) { totals[element].add(terms[place]); });
  store_totals<T>(context, totals, given.outputs[0]);
}

}  // namespace

void rearrangement(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_rearrangement<float>, run_rearrangement<double>);
}

void indexing(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_indexing<float>, run_indexing<double>);
}

}  // namespace gradgate::cpu
