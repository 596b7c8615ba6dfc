// The signatures of ops that work on rows along some axes.

#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

void reduce_shape(Binding& call) {
  const Shape& x = call.axes("...");
  call.set_axes("Y...", reduced_shape(x, chosen_axes(call.attributes, x.size()),
                                      call.attributes.boolean("keep_axes")));
}

Signature variance() {
  Signature op = reduction("var", "The variance over some axes");
  op.attributes.push_back(real_rule("correction", "1 for Bessel's", {1, 1, 0, 0, 2}));
  return op;
}

Signature maximum() {
  Signature op = reduction("amax", "The maximum over some axes");
  op.rule = [](Binding& call) {
    const Shape& x = call.axes("...");
    const std::vector<bool> axes = chosen_axes(call.attributes, x.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] && x[axis] == 0) throw OperandError("x", "has an empty reduced axis");
    }
    reduce_shape(call);
  };
  return op;
}

}  // namespace

Signature row_wise(std::string name, std::string summary, const Integers& axes,
                   BackwardInputs backward) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .inputs = {data("x", "...")},
          .outputs = {in_place_over("x", data("y", "..."))},
          .attributes = {integer_rule("axis", "the rows' axis", axes).in_torch("dim")},
          .rule = [](Binding& call) { chosen_axes(call.attributes, call.axes("...").size()); },
          .backward = backward};
}

Signature reduction(std::string name, std::string summary) {
  const AttributeRule axes = integers_rule(
      "axes", "those to reduce; none means all",
      with_every_set_of_axes({{}, {-1}, {-1}, {0}, {0}, {1}, {0, 2}, {-1, -2}, {0, 2, 3}}));
  return {.name = std::move(name),
          .summary = std::move(summary),
          .inputs = {data("x", "...")},
          .outputs = {data("y", "Y...")},
          .attributes =
              {axes.in_torch("dim"),
               boolean_rule("keep_axes", "whether they stay, with extent 1").in_torch("keepdim")},
          .axes = {{"Y...", "those of x that are not reduced"}},
          .rule = reduce_shape};
}

std::vector<Signature> reduction_signatures() {
  return {
      reduction("sum", "The sum over some axes"),
      reduction("mean", "The mean over some axes"),
      variance(),
      maximum(),
      reduction("prod", "The product over some axes"),
      row_wise("cumsum", "Running sums along an axis", {-1, -1, -1, -1, 0, 0, 1, 1, -2, 2, 3, -3})};
}

}  // namespace gradgate
