// layer_norm, rms_norm, group_norm and instance_norm.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

using plugin::NormalisedRows;

// A parameter for each element of one sample, so that rows can read it as a vector.
template <class T>
Source<T> spread(const Context& context, const NormalisedRows& rows, View parameter, T usual) {
  Shape shape = rows.parameters;
  shape.push_back(rows.positions);
  if (!parameter.is_absent()) parameter = parameter.with_unit_axes(parameter.rank(), 1);
  return {context, parameter, shape, usual};
}

template <class T>
void forward(const Context& context, const Arguments& given) {
  const NormalisedRows rows(given);
  const bool centres = given.op != "rms_norm";
  const Source<T> x(context, given.inputs[0]);
  const Source<T> weight = spread<T>(context, rows, given.inputs[1], 1);
  const Source<T> bias =
      spread<T>(context, rows, centres ? given.inputs[2] : View::absent(given.call.dtype), 0);
  const Result<T> y(context, given.outputs[0]);
  const Result<T> means(context, given.statistics.front());
  const Result<T> inverses(context, given.statistics.back());
  const RowRule<T> plain(context.target, "a");
  const RowRule<T> squares(context.target, "(a - p)^2");
  const RowRule<T> finish(context.target, "(a - p) * q * b + c");
  const auto count = static_cast<double>(rows.length);
  const double epsilon = given.real("epsilon");
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const T* from = x.data() + row * rows.length;
    const T mean = centres ? static_cast<T>(plain.sum({{from}}, rows.length) / count) : 0;
    const T r =
        static_cast<T>(1 / std::sqrt(squares.sum({{from}, {mean}}, rows.length) / count + epsilon));
    const std::int64_t parameter = row % rows.groups * rows.length;
    finish.map({{from, weight.data() + parameter, bias.data() + parameter}, {mean, r}}, rows.length,
               y.data() + row * rows.length);
    if (centres) means[row] = mean;
    inverses[row] = r;
  });
  y.commit();
  if (centres) means.commit();
  inverses.commit();
}

// Sums terms that are laid out as x into a parameter's gradient.
template <class T>
void store_parameter(const Context& context, const NormalisedRows& rows, const T* terms,
                     const View& output) {
  if (output.is_absent()) return;
  Shape shape = rows.parameters;
  shape.insert(shape.begin(), rows.count / rows.groups);
  shape.push_back(rows.positions);
  store_sums<T>(context, view_of(terms, shape), output.with_unit_axes(output.rank(), 1));
}

template <class T>
void backward(const Context& context, const Arguments& given) {
  const NormalisedRows rows(given);
  const bool centres = given.op != "rms_norm";
  const Source<T> dy(context, given.dy), x(context, given.inputs[0]);
  const Source<T> weight = spread<T>(context, rows, given.inputs[1], 1);
  const Source<T> means(context, given.statistics.front()),
      inverses(context, given.statistics.back());
  // Before dx, which may overwrite dy.
  if (centres) store_parameter(context, rows, dy.data(), given.outputs[2]);

  const Result<T> dx(context, given.outputs[0]);
  std::vector<T> weight_terms(given.dy.size());
  const RowRule<T> plain(context.target, "a"), product(context.target, "mul");
  const RowRule<T> standard(context.target, "(a - p) * q"), centred(context.target, "(a - p) * b");
  const RowRule<T> finish(context.target, "q * (b - r) - s * (a - p)");
  const auto count = static_cast<double>(rows.length);
  for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
    const std::int64_t start = row * rows.length;
    const T* from = x.data() + start;
    T* terms = weight_terms.data() + start;
    T* scaled = dx.data() + start;
    const T mean = centres ? means[row] : 0;
    const T r = inverses[row];
    standard.map({{from}, {mean, r}}, rows.length, terms);
    product.map({{terms, dy.data() + start}}, rows.length, terms);
    product.map({{dy.data() + start, weight.data() + row % rows.groups * rows.length}}, rows.length,
                scaled);
    const double offset = centres ? plain.sum({{scaled}}, rows.length) / count : 0;
    const double slope = centred.sum({{from, scaled}, {mean}}, rows.length) * r * r * r / count;
    finish.map({{from, scaled}, {mean, r, static_cast<T>(offset), static_cast<T>(slope)}},
               rows.length, scaled);
  });
  dx.commit();
  store_parameter(context, rows, weight_terms.data(), given.outputs[1]);
}

template <class T>
void run(const Context& context, const Arguments& given) {
  given.is_backward ? backward<T>(context, given) : forward<T>(context, given);
}

}  // namespace

void normalisation(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run<float>, run<double>);
}

}  // namespace gradgate::cpu
