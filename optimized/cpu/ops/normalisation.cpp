// layer_norm, rms_norm, add_rms_norm, group_norm and instance_norm.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/ops/normalisation_kernels.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

using plugin::NormalisedRows;

RowShape shape_of(const Arguments& given, const NormalisedRows& rows, bool streams) {
  return {rows.length / rows.positions, rows.positions, given.op != "rms_norm", streams};
}

// Calls visit(a first row, how many) over `count` rows. They come a few at a time if they must pass
// through buffers.
template <class Visit>
void for_each_few(std::int64_t first, std::int64_t count, std::int64_t length, bool is_direct,
                  const Visit& visit) {
  const std::int64_t step = is_direct ? count : kRowsAtOnce * divide_up(kPiece, length + 1);
  for (std::int64_t done = 0; done < count; done += step)
    visit(first + done, std::min(step, count - done));
}

template <class S>
void forward(const Context& context, const Arguments& given) {
  using T = Computed<S>;
  const NormalisedRows rows(given);
  const Pieces<S> x(context, given.inputs[0]), y(context, given.outputs[0]);
  const RowShape shape = shape_of(given, rows, y.streams(x));
  const Source<T> weight(context, given.inputs[1], rows.parameters, 1);
  const Source<T> bias(context, shape.centres ? given.inputs[2] : View::absent(given.call.dtype),
                       rows.parameters, 0);
  const Result<T> means(context, given.statistics.front());
  const Result<T> inverses(context, given.statistics.back());
  const auto kernels = NormalisationKernels<S>::of(context.target);
  const double epsilon = given.real("epsilon");
  const std::int64_t short_rows = kRowsAtOnce * (kTaskElements / (rows.length + 1));
  const std::int64_t block = rows.groups > 1 ? 1 : std::max<std::int64_t>(short_rows, 1);
  for_each_item(context, divide_up(rows.count, block), block * rows.length, [&](std::int64_t item) {
    const std::int64_t first = item * block, parameter = first % rows.groups * shape.channels;
    const auto run = [&](std::int64_t row, std::int64_t count) {
      const InputPiece from(x, row * rows.length, count * rows.length);
      const OutputPiece to(y, row * rows.length, count * rows.length);
      kernels.forward(shape, epsilon,
                      {count, from.data(), weight.data() + parameter, bias.data() + parameter,
                       to.data(), means.data() + row, inverses.data() + row});
      to.commit();
    };
    for_each_few(first, std::min(block, rows.count - first), rows.length, x.is_direct(), run);
  });
  if (shape.centres) means.commit();
  inverses.commit();
}

// Adds rows in pairs, until the first holds their sum.
template <class T>
void add_up(Target target, T* rows, std::int64_t count, std::int64_t length) {
  const RowRule<T> add(target, "add");
  for (; count > 1; count -= count / 2) {
    add.map({{rows, rows + (count - count / 2) * length}, {1}}, count / 2 * length, rows);
  }
}

template <class T>
void store_parameter(const Context& context, const T* values, const View& output) {
  if (output.is_absent()) return;
  const Result<T> result(context, output);
  std::copy_n(values, output.size(), result.data());
  result.commit();
}

template <class S>
void backward(const Context& context, const Arguments& given) {
  using T = Computed<S>;
  const NormalisedRows rows(given);
  const Pieces<S> dy(context, given.dy), x(context, given.inputs[0]);
  const Source<T> weight(context, given.inputs[1], rows.parameters, 1);
  const Source<T> means(context, given.statistics.front()),
      inverses(context, given.statistics.back());
  const Pieces<S> dx(context, given.outputs[0]);
  const RowShape shape = shape_of(given, rows, dx.streams(dy));
  const auto kernels = NormalisationKernels<S>::of(context.target);

  // Each block of samples sums the parameters' gradients apart. In a block no longer than the root
  // of their number, even equal terms drift by less than a sum of them all is expected to.
  const std::int64_t samples = rows.count / rows.groups, parameters = rows.groups * shape.channels;
  const std::int64_t block =
      rows.groups > 1 ? 1 : std::max<std::int64_t>(std::llround(std::sqrt(samples)), 1);
  const std::int64_t blocks = std::max<std::int64_t>(divide_up(samples, block), 1);
  const Scratch<T> sums(blocks * 2 * parameters);
  std::fill_n(sums.data(), blocks * 2 * parameters, T(0));
  for_each_item(context, divide_up(rows.count, block), block * rows.length, [&](std::int64_t item) {
    const std::int64_t parameter = item % rows.groups * shape.channels;
    T* dweight = sums.data() + item / rows.groups * 2 * parameters + parameter;
    const auto run = [&](std::int64_t row, std::int64_t count) {
      const std::int64_t start = row * rows.length, size = count * rows.length;
      const InputPiece upstream(dy, start, size), from(x, start, size);
      const OutputPiece to(dx, start, size);
      kernels.backward(shape, {count, upstream.data(), from.data(), weight.data() + parameter,
                               means.data() + row, inverses.data() + row, to.data(), dweight,
                               dweight + parameters});
      to.commit();
    };
    for_each_few(item * block, std::min(block, rows.count - item * block), rows.length,
                 x.is_direct(), run);
  });
  add_up(context.target, sums.data(), blocks, 2 * parameters);
  store_parameter(context, sums.data(), given.outputs[1]);
  if (shape.centres) store_parameter(context, sums.data() + parameters, given.outputs[2]);
}

template <class T>
void run_normalisation(const Context& context, const Arguments& given) {
  given.is_backward ? backward<T>(context, given) : forward<T>(context, given);
}

// rms_norm of the total, or its gradient, with a sum before or after.
template <class T>
void run_add_rms_norm(const Context& context, const Arguments& given) {
  const Shape& shape = given.y_shape;
  const std::int64_t size = plugin::product(shape);
  const RowRule<T> add(context.target, "add");
  const Result<T> sum(context, given.outputs[1]);  // The total, or the residual's gradient.
  Arguments inner = given;
  inner.op = "rms_norm";
  if (given.is_backward) {
    inner.inputs = {given.statistics[0], given.inputs[2]};
    inner.statistics = {given.statistics[1]};
    inner.outputs = {view_of(sum.data(), shape), given.outputs[2]};
    backward<T>(context, inner);
    const Source<T> dtotal(context, given.inputs[3], shape, 0);
    add.map({{sum.data(), dtotal.data()}, {1}}, size, sum.data());
    sum.commit();
    store_parameter(context, sum.data(), given.outputs[0]);
    return;
  }
  const Source<T> x(context, given.inputs[0]), residual(context, given.inputs[1]);
  add.map({{x.data(), residual.data()}, {1}}, size, sum.data());
  sum.commit();
  inner.inputs = {view_of(sum.data(), shape), given.inputs[2]};
  inner.statistics = {given.outputs[2]};
  forward<T>(context, inner);
}

}  // namespace

void add_rms_norm(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_add_rms_norm<float>, run_add_rms_norm<double>);
}

void normalisation(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_normalisation<float>, run_normalisation<double>,
              run_normalisation<Bf16>);
}

}  // namespace gradgate::cpu
