// The signatures of ops that move elements to places that attributes or indices name.

#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

using ShapeRule = std::function<Shape(const Attributes&, const Shape& x)>;

Signature rearrangement(const char* name, const char* summary,
                        std::vector<AttributeRule> attributes, const char* axes_of_y,
                        const ShapeRule& rule) {
  return {.name = name,
          .summary = summary,
          .inputs = {data("x", "...")},
          .outputs = {data("y", "Y...")},
          .attributes = std::move(attributes),
          .axes = {{"Y...", axes_of_y}},
          .rule = [=](Binding& call) {
            call.set_axes("Y...", rule(call.attributes, call.axes("...")));
          }};
}

Signature pad(const char* name, const char* summary, bool reflects) {
  const AttributeRule padding =
      integers_rule("padding", "before and after, from the last axis backwards",
                    {{1, 1},
                     {0, 2},
                     {3, 1},
                     {1, 1, 1, 1},
                     {2, 0, 1, 3},
                     {0, 0, 2, 2},
                     {1, 0, 0, 1, 1, 2},
                     {3, 3, 3, 3},
                     {17, 8}});
  const auto rule = [=](const Attributes& attributes, const Shape& x) {
    const Integers& amounts = attributes.integers("padding");
    const std::vector<PaddedSides> sides = padded_sides(amounts, x.size());
    for (std::size_t place = 0; place < amounts.size(); ++place) {
      const std::int64_t extent = x[x.size() - 1 - place / 2];
      if (extent > 0 && amounts[place] < (reflects ? extent : 1 << 20)) continue;
      throw OperandError("x", "has shape " + shape_text(x) + ", which this padding does not fit");
    }
    return padded_shape(x, sides);
  };
  return rearrangement(name, summary, {padding.within(0).in_torch("pad")}, "those of x, padded",
                       rule);
}

Signature flip() {
  const AttributeRule axes = integers_rule(
      "axes", "those to reverse", with_every_set_of_axes({{-1}, {0}, {1}, {0, -1}, {1, 2}, {}}));
  return rearrangement("flip", "Reversal along some axes", {axes.in_torch("dims")}, "those of x",
                       [](const Attributes& attributes, const Shape& x) {
                         resolve_axes(attributes.integers("axes"), x.size());
                         return x;
                       });
}

Signature permute() {
  const std::vector<Integers> usual = {{1, 0},       {0, 2, 1},    {1, 2, 0},    {-1, 1, 0},
                                       {0, 2, 3, 1}, {0, 3, 1, 2}, {0, 2, 1, 3}, {0}};
  std::vector<Integers> orders;
  for (Integers axes : {Integers{0, 1}, {0, 1, 2}, {0, 1, 2, 3}}) {
    orders.insert(orders.end(), usual.begin(), usual.end());
    do {
      orders.push_back(axes);
    } while (std::ranges::next_permutation(axes).found);
  }
  const AttributeRule order = integers_rule("order", "each of x's axes once", orders);
  return rearrangement("permute", "Reordering of axes, as a copy", {order.in_torch("dims")},
                       "those of x, reordered", permuted);
}

Signature slice() {
  return rearrangement(
      "slice", "A range along one axis, as a copy",
      {integer_rule("axis", "the sliced one", {-1, -1, 0, 0, 1, 1, 2, -2, 3}).in_torch("dim"),
       integer_rule("start", "negative counts from the end", {0, 0, 1, -2, -100, 17}),
       integer_rule("end", "one past the last", {kMostElements, kMostElements, -1, 4}),
       integer_rule("step", "between elements", {1, 1, 1, 2, 2, 3, 8}).within(1)},
      "those of x, with one cut short",
      [](auto& attributes, auto& x) { return Slice(attributes, x).shape; });
}

void join_shapes(Binding& call) {
  const Shape a = call.axes("...");
  const std::size_t axis = resolve_axis(call.attributes.integer("axis"), a.size());
  Shape y = a;
  const auto joined = [&](std::int64_t extent) {
    Shape part = a;
    part[axis] = extent;
    y[axis] += extent;
    return part;
  };
  for (const char* part : {"B...", "C..."})
    call.set_axes(part, joined(call.axes(part).size() == a.size() ? call.axes(part)[axis] : 0));
  std::vector<Shape> further;
  std::ranges::transform(call.attributes.integers("further_parts"), std::back_inserter(further),
                         joined);
  if (!std::ranges::equal(further, call.items))
    throw OperandError("c", "must have a's shape in each item, with the extents in further_parts");
  call.set_axes("Y...", y);
}

Signature concat() {
  OperandRule rest = optional(data("c", "C..."));
  rest.listed_by = "further_parts";
  const AttributeRule further =
      integers_rule("further_parts", "if given, c is a list of parts with these extents along axis",
                    {{}, {}, {}, {2, 1}, {1, 0, 5, 3}, {4, 4, 4, 4, 4, 4, 4}, Integers(32, 1)});
  return {.name = "concat",
          .summary = "Any number of tensors joined along an axis",
          .inputs = {data("a", "..."), optional(data("b", "B...")), rest},
          .outputs = {data("y", "Y...")},
          .attributes = {integer_rule("axis", "the joined one", {0, 0, -1, -1, 1, 1, 2, -2, 3})
                             .in_torch("dim"),
                         opt_in(further.within(0, 1 << 30))},
          .axes = {{"B...", "those of a, but for the joined one"},
                   {"C...", "likewise"},
                   {"Y...", "likewise"},
                   {"I", "b's extent along the joined axis"}},
          .rule = join_shapes};
}

void require_covered(Binding& call) {
  const Shape &x = call.axes("..."), &index = call.axes("INDEX...");
  const std::size_t along = resolve_axis(call.attributes.integer("axis"), x.size());
  bool fits = index.size() == x.size();
  for (std::size_t axis = 0; fits && axis < x.size(); ++axis)
    fits = axis == along || index[axis] <= x[axis];
  if (!fits)
    throw OperandError("index", "has shape " + shape_text(index) + ", which x does not cover");
}

Signature indexed(const char* name, const char* summary, bool scatters) {
  Signature op{.name = name,
               .summary = summary,
               .inputs = {data("x", "..."), operand(Role::index, "index", "INDEX...", "")},
               .outputs = {data("y", scatters ? "..." : "INDEX...")},
               .attributes = {integer_rule("axis", "the one that index counts along",
                                           {0, 0, -1, -1, 1, 1, 2, -2, 3})
                                  .in_torch("dim")},
               .axes = {{"INDEX...", "as many as x has, and no longer but along axis"},
                        {"I", "index's extent along axis"}},
               .rule = require_covered};
  if (scatters) op.inputs.push_back(data("source", "INDEX..."));
  return op;
}

Signature embedding() {
  const AttributeRule padding =
      integer_rule("padding_index", "the row that gets no gradient; -1 for none", {-1, -1, 0});
  return {.name = "embedding",
          .summary = "Rows of a table",
          .inputs = {parameter("weight", "V, E"), operand(Role::index, "index", "...", "")},
          .outputs = {data("y", "..., E")},
          .attributes = {padding.within(-1).in_torch("padding_idx")},
          .axes = {{"V", "rows of the table"},
                   {"E", "size of a row"},
                   {"N", "sequences in a generated index"},
                   {"L", "length of each"}}};
}

Signature index_select() {
  return {.name = "index_select",
          .summary = "Whole slices chosen along an axis",
          .inputs = {data("x", "..."), operand(Role::index, "index", "I", "")},
          .outputs = {data("y", "Y...")},
          .attributes = {integer_rule("axis", "the one that index counts along",
                                      {0, 0, -1, -1, 1, 1, 2, -2, 3})
                             .in_torch("dim")},
          .axes = {{"I", "slices"}, {"Y...", "those of x, with I along axis"}},
          .rule = [](Binding& call) {
            Shape y = call.axes("...");
            y[resolve_axis(call.attributes.integer("axis"), y.size())] = call.axis("I");
            call.set_axes("Y...", y);
          }};
}

Signature embedding_bag() {
  OperandRule offsets =
      operand(Role::index, "offsets", "N", "where each bag begins in index, from 0 on");
  offsets.is_drawn_dense = true;
  return {.name = "embedding_bag",
          .summary = "Rows of a table, joined in bags",
          .inputs = {parameter("weight", "V, E"), operand(Role::index, "index", "I", ""), offsets,
                     optional(data("per_sample_weights", "I",
                                   "a factor for each row, read only in a sum"))},
          .outputs = {data("y", "N, E")},
          .attributes = {text_rule("mode", "how a bag's rows are joined",
                                   {"mean", "sum", "sum", "max"})},
          .axes = {{"V", "rows of the table"},
                   {"E", "size of a row"},
                   {"I", "rows in all bags"},
                   {"N", "bags"}},
          .rule = [](Binding& call) {
            if (call.axis("N") == 0) throw OperandError("offsets", "has no bag");
          }};
}

}  // namespace

std::vector<Signature> movement_signatures() {
  return {pad("reflect_pad", "Padding with a mirror image", true),
          pad("replicate_pad", "Padding with the edge's value", false),
          flip(),
          permute(),
          slice(),
          concat(),
          indexed("gather", "Elements chosen along an axis", false),
          indexed("scatter_add", "Addition into places chosen along an axis", true),
          index_select(),
          embedding(),
          embedding_bag()};
}

}  // namespace gradgate
