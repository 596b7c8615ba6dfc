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

Signature extreme(const char* name, const char* summary) {
  Signature op = reduction(name, summary);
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

Signature ordering(const char* name, const char* summary,
                   const std::vector<AttributeRule>& attributes) {
  Signature op = row_wise(name, summary, {-1, -1, -1, -1, 0, 0, 1, -2, 2});
  op.outputs = {data("y", "Y..."),
                operand(Role::index, "indices", "Y...", "where in its row each element of y was")};
  op.attributes.insert(op.attributes.end(), attributes.begin(), attributes.end());
  op.axes = {{"Y...", "those of x; with k, that many along axis"}};
  op.rule = [](Binding& call) {
    Shape y = call.axes("...");
    std::int64_t& length = y[resolve_axis(call.attributes.integer("axis"), y.size())];
    if (call.attributes.find("k") != nullptr) {
      if (call.attributes.integer("k") > length) throw OperandError("x", "has rows shorter than k");
      length = call.attributes.integer("k");
    }
    call.set_axes("Y...", y);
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
  const Integers scan_axes = {-1, -1, -1, -1, 0, 0, 1, 1, -2, 2, 3, -3};
  Signature running_product = row_wise("cumprod", "Running products along an axis", scan_axes);
  running_product.outputs[0].may_overwrite.clear();
  return {reduction("sum", "The sum over some axes"),
          reduction("mean", "The mean over some axes"),
          variance(),
          extreme("amax", "The maximum over some axes"),
          extreme("amin", "The minimum over some axes"),
          reduction("prod", "The product over some axes"),
          row_wise("cumsum", "Running sums along an axis", scan_axes),
          running_product,
          ordering("sort", "Each row in order",
                   {boolean_rule("descending", "whether the largest comes first"),
                    boolean_rule("stable", "whether equal elements keep their order")}),
          ordering("topk", "The first k elements of each row, in order",
                   {integer_rule("k", "how many", {1, 2, 2, 3, 8, 40}).within(0, 1 << 20),
                    boolean_rule("largest", "whether the largest comes first", true)})};
}

}  // namespace gradgate
