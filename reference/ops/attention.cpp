// scaled_dot_product_attention and rope.

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

using enum Distribution;

// One query at a time, for a call whose query is this input.
template <class Scalar>
class Attention {
 public:
  Attention(const Call<Scalar>& call, std::size_t first)
      : stored(call.inputs[first]),
        query(values_of(stored)),
        key(values_of(call.inputs[first + 1])),
        value(values_of(call.inputs[first + 2])),
        depth(stored.shape()[3]),
        width(call.inputs[first + 2].shape()[3]),
        rows(stored.size() / depth),
        scale(call.attributes.real("scale") != 0 ? call.real("scale")
                                                 : rsqrt(Scalar(static_cast<double>(depth)))),
        mask_(call.inputs[first + 3]),
        length_(stored.shape()[2]),
        keys_(call.inputs[first + 1].shape()[2]),
        heads_in_group_(stored.shape()[1] / call.inputs[first + 1].shape()[1]),
        is_causal_(call.attributes.boolean("is_causal")),
        is_additive_(call.attributes.text("mask_kind") == "additive") {
    if (is_absent(mask_.shape())) return;
    Shape mask_rows = mask_.shape();
    mask_length_ = std::exchange(mask_rows.back(), 1);
    mask_rows_ = broadcast_offsets(mask_rows, {stored.shape()[0], stored.shape()[1], length_, 1});
  }

  void read(std::int64_t row) {
    seen.clear();
    powers_.clear();
    Scalar largest = -HUGE_VAL;
    product_error_ = 0;
    for (std::int64_t place = 0; place < keys_; ++place) {
      const Scalar bias = bias_at(row, place);
      if (value_of(bias) == -HUGE_VAL) continue;
      const std::int64_t index = seen.emplace_back(row / length_ / heads_in_group_ * keys_ + place);
      Sum<Scalar> dot;
      for (std::int64_t step = 0; step < depth; ++step) {
        dot.add_product(rounded(rounded(query[row * depth + step])), key[index * depth + step]);
      }
      const Scalar product = dot.total() * scale;
      product_error_ =
          is_bounded(error_of(product)) ? std::max(product_error_, error_of(product)) : kUnbounded;
      largest = maximum(largest, powers_.emplace_back(product + bias));
    }
    largest_error_ = error_of(rounded(rounded(largest + 8.0)));
    normalise(without_error(largest));
  }

  // A weight's error multiplies v - y, since the weights still sum to 1.
  Scalar output(std::int64_t column) const {
    Sum<Scalar> sum;
    for (std::size_t place = 0; place < seen.size(); ++place) {
      sum.add_product(kept(rounded_weights_[place], stored), value[seen[place] * width + column]);
    }
    const Scalar y = sum.total();
    double moved = 0;
    for (std::size_t place = 0; place < seen.size(); ++place) {
      moved +=
          error_of(powers_[place]) * std::fabs(value_of(value[seen[place] * width + column] - y));
    }
    return least_total_ > 0 ? widened(y, moved / least_total_) : unjudged(y);
  }

  // The sum of the row's weights as a backward has them. It may find the products again, and take
  // the weights from a rounded logsumexp. A large mask makes that rounding large, and excuses only
  // so much of it: however the scores round, no softmax has weights that sum to 2.
  Scalar total_weight() const {
    constexpr double kMostExcused = 0.125;
    Sum<Scalar> sum;
    for (const Scalar& weight : rounded_weights_) sum.add(kept(weight, stored));
    const double shift = 4 * product_error_ + std::fmin(2 * largest_error_, kMostExcused);
    return sum.total() * exp(widened(Scalar(0.0), shift));
  }

  const Input<Scalar>& stored;
  std::vector<Scalar> query, key, value;
  std::int64_t depth, width, rows;
  Scalar scale;
  Offsets seen;  // The rows of key and value that are not masked.
  std::vector<Scalar> weights;

 private:
  Scalar bias_at(std::int64_t row, std::int64_t place) const {
    if (is_causal_ && place > row % length_) return -HUGE_VAL;
    if (mask_rows_.empty()) return 0.0;
    const Scalar given = mask_[mask_rows_[row] * mask_length_ + place % mask_length_];
    return is_additive_ ? given : Scalar(value_of(given) != 0 ? 0.0 : -HUGE_VAL);
  }

  void normalise(const Scalar& largest) {
    Sum<Scalar> exact_sum, sum;
    for (Scalar& power : powers_) {
      power = exp(rounded(power) - largest);
      exact_sum.add(without_error(power));
      sum.add(power);
    }
    const Scalar exact_total = exact_sum.total();
    const Scalar total = sum.total();
    least_total_ = seen.empty() ? 1 : value_of(total) - error_of(total);
    weights.clear();
    rounded_weights_.clear();
    // A backward finds a weight again as exp(score - logsumexp), and that sum is rounded.
    const Scalar again =
        seen.empty() ? Scalar(1.0) : exp(rounded(rounded(largest + 8.0)) - (largest + 8.0));
    for (const Scalar& power : powers_) {
      weights.push_back(power / total * again);
      rounded_weights_.push_back(without_error(power) / exact_total);
    }
  }

  const Input<Scalar>& mask_;
  std::int64_t length_, keys_, heads_in_group_;
  bool is_causal_, is_additive_;
  Offsets mask_rows_;
  std::int64_t mask_length_ = 1;
  std::vector<Scalar> powers_, rounded_weights_;
  double least_total_ = 1;
  double product_error_ = 0;  // The largest in the row.
  double largest_error_ = 0;
};

// Whether kernels may differ in how far a NaN spreads: some multiply by a masked key's weight of 0.
template <class Scalar>
bool has_special_values(const Call<Scalar>& call, std::size_t mask) {
  for (const Input<Scalar>& input : std::span(call.inputs).first(mask)) {
    for (std::int64_t index = 0; index < input.size(); ++index) {
      if (!is_finite(input[index])) return true;
    }
  }
  return false;
}

template <class Scalar>
void attention_forward(Call<Scalar>& call) {
  Attention<Scalar> attention(call, 0);
  const bool is_judged = !has_special_values(call, 3);
  for (std::int64_t row = 0; row < attention.rows; ++row) {
    attention.read(row);
    for (std::int64_t column = 0; column < attention.width; ++column) {
      const Scalar y = attention.output(column);
      call.outputs[0].set(row * attention.width + column, is_judged ? y : unjudged(y));
    }
  }
}

template <class Scalar>
void attention_backward(Call<Scalar>& call) {
  Attention<Scalar> at(call, 1);
  const std::vector<Scalar> dy = values_of(call.inputs[0]);
  std::vector<Sum<Scalar>> query_sums(at.query.size()), key_sums(at.key.size()),
      value_sums(at.value.size());
  std::vector<Scalar> slopes;
  for (std::int64_t row = 0; row < at.rows; ++row) {
    at.read(row);
    slopes.clear();
    // Kernels take the weights' mean slope from the weights, or from y as it was stored.
    Sum<Scalar> from_weights, from_output;
    for (std::size_t place = 0; place < at.seen.size(); ++place) {
      const Scalar weight = kept(at.weights[place], at.stored);
      Sum<Scalar> slope;
      for (std::int64_t column = 0; column < at.width; ++column) {
        const std::int64_t index = at.seen[place] * at.width + column;
        slope.add_product(dy[row * at.width + column], at.value[index]);
        value_sums[index].add_product(weight, dy[row * at.width + column]);
      }
      from_weights.add_product(weight, slopes.emplace_back(kept(slope.total(), at.stored)));
    }
    for (std::int64_t column = 0; kCarriesBound<Scalar> && column < at.width; ++column) {
      from_output.add_product(dy[row * at.width + column], kept(at.output(column), at.stored));
    }
    const Scalar mean =
        widened(without_error(from_weights.total()),
                std::max(error_of(from_weights.total()), error_of(from_output.total())));
    for (std::size_t place = 0; place < at.seen.size(); ++place) {
      const Scalar score_slope =
          kept(kept(at.weights[place], at.stored) * (slopes[place] - mean), at.stored) * at.scale;
      for (std::int64_t step = 0; step < at.depth; ++step) {
        const std::int64_t index = at.seen[place] * at.depth + step;
        query_sums[row * at.depth + step].add_product(score_slope, at.key[index]);
        key_sums[index].add_product(score_slope, at.query[row * at.depth + step]);
      }
    }
  }
  const bool is_judged = !has_special_values(call, 4);
  auto output = call.outputs.begin();
  for (auto* sums : {&query_sums, &key_sums, &value_sums}) {
    for (std::size_t index = 0; !is_judged && index < sums->size(); ++index) {
      (*sums)[index].add(unjudged(Scalar(0.0)));
    }
    set_totals(*output++, *sums);
  }
}

// For each head of value and each column, at its first key.
template <class Scalar>
void value_gradients_less_upstream(Call<Scalar>& call) {
  const Input<Scalar>& dy = call.inputs[0];
  const Input<Scalar>& dvalue = call.inputs.back();
  if (dy.size() == 0 || dvalue.size() == 0 || has_special_values(call, 4)) return;
  Attention<Scalar> at(call, 1);
  const std::int64_t keys = dvalue.shape()[2];
  const std::int64_t heads = dvalue.size() / keys / at.width;
  const std::int64_t rows = at.rows / heads;
  for (std::int64_t head = 0; head < heads; ++head) {
    // The kernel sums over the rows for each key apart, so no cancellation may be counted on.
    std::vector<Sum<Scalar>> sums(at.width), magnitudes(at.width);
    for (std::int64_t row = head * rows; row < (head + 1) * rows; ++row) {
      at.read(row);
      const Scalar weight = at.total_weight();
      for (std::int64_t column = 0; column < at.width; ++column) {
        sums[column].add_product(weight, dy[row * at.width + column]);
        magnitudes[column].add_product(weight, absolute(dy[row * at.width + column]));
      }
    }
    const double underflow = error_of(rounded(Scalar(0.0))) * static_cast<double>(2 * keys * rows);
    for (std::int64_t column = 0; column < at.width; ++column) {
      const std::int64_t first = head * keys * at.width + column;
      Sum<Scalar> given;
      for (std::int64_t key = 0; key < keys; ++key) given.add(dvalue[first + key * at.width]);
      const double error = error_of(magnitudes[column].total()) + underflow;
      call.outputs[0].set(first,
                          given.total() - widened(without_error(sums[column].total()), error));
    }
  }
}

std::vector<OutputType> infer_attention(const Attributes& attributes, const TensorTypes& inputs) {
  for (const auto& [input, name] : {std::pair{0, "query"}, {1, "key"}, {2, "value"}}) {
    require_rank(name, inputs[input], 4, 4);
  }
  const Shape& query = inputs[0].shape;
  const Shape& key = inputs[1].shape;
  const DType dtype = inputs[0].dtype;
  if (query[3] == 0) throw InputError("query has an empty last axis");
  if (key[1] == 0 || query[1] % key[1] != 0)
    throw InputError("key has heads that do not divide query's");
  require_type("key", inputs[1], {dtype, {query[0], key[1], key[2], query[3]}});
  require_type("value", inputs[2], {dtype, {query[0], key[1], key[2], inputs[2].shape[3]}});
  const Shape& mask = inputs[3].shape;
  const std::string& kind = attributes.text("mask_kind");
  require_type("mask", inputs[3],
               {kind == "additive" ? dtype : DType::boolean, kind == "none" ? Shape{0} : mask});
  const Shape scores = {query[0], query[1], query[2], key[2]};
  if (kind != "none" && (mask.size() < 2 || broadcast_shape(scores, mask, "mask") != scores)) {
    throw InputError("mask must have rank 2 to 4, and broadcast to " + shape_text(scores));
  }
  return {{{dtype, {query[0], query[1], query[2], inputs[2].shape[3]}}}};
}

TensorTypes attention_types(DType dtype, const Attributes& attributes, const Extents& extents) {
  const std::int64_t batch = extents.at("B");
  const std::int64_t length = extents.at("L");
  const std::int64_t keys = extents.at("S");
  const std::int64_t depth = extents.at("E");
  const std::int64_t group = std::clamp<std::int64_t>(attributes.integer("heads_in_group"), 1, 64);
  const std::int64_t shared = (extents.at("H") + group - 1) / group;
  const std::string& kind = attributes.text("mask_kind");
  const std::string& form = attributes.text("mask_shape");
  const Shape mask = kind == "none"     ? Shape{0}
                     : form == "shared" ? Shape{length, keys}
                     : form == "keys"   ? Shape{batch, 1, 1, keys}
                                        : Shape{batch, shared * group, length, keys};
  return {{dtype, {batch, shared * group, length, depth}},
          {dtype, {batch, shared, keys, depth}},
          {dtype, {batch, shared, keys, attributes.boolean("has_own_width") ? 3 : depth}},
          {kind == "additive" ? dtype : DType::boolean, mask}};
}

// An additive mask's small negative draws become -inf, and its large draws a large finite fill.
void confine_mask(const Attributes& attributes, Tensors& inputs) {
  Tensor& mask = inputs[3];
  for (std::int64_t index = 0; attributes.text("mask_kind") == "additive" && index < mask.size();
       ++index) {
    const double drawn = mask.get(index);
    mask.set(index, std::fabs(drawn) > 16 ? -std::fabs(drawn) : drawn < -0.5 ? -HUGE_VAL : drawn);
  }
}

void add_attention(Catalogue& catalogue) {
  Op op = real_op("scaled_dot_product_attention", "Attention, with masks and grouped heads");
  op.formulas = R"(p = softmax(scale * query * key^T + mask) over the keys
y = p * value)";
  op.conventions =
      R"(Consecutive heads of query share one of key and value. A causal query i sees the keys
up to i, also where the lengths differ. A row whose keys are all masked by false or -inf gives 0.
The mask has no gradient. A case with a NaN or an infinity outside the mask is not judged.)";
  op.bound =
      R"(A weight's error multiplies value - y, since the weights still sum to 1. The weights, their
gradients and y may be held in the op's type, and the backward may find the weights again from a
rounded logsumexp.)";
  op.attributes = {text_rule("mask_kind", "true takes part, or the mask is added",
                             {"none", "none", "boolean", "additive"}),
                   boolean_rule("is_causal", "whether later keys are masked too"),
                   real_rule("scale", "0 means 1 / sqrt(E)", {0, 0, 0, 0.25})};
  op.inputs = {{"query", "[B, H, L, E]", {normal}},
               {"key", "[B, H', S, E], where H' divides H", {normal}},
               {"value", "[B, H', S, E']", {normal}},
               {"mask", "broadcasts to [B, H, L, S]; bool of shape [0] for none", {sparse}}};
  op.outputs = {{"y", "[B, H, L, E']"}};
  op.infer = infer_attention;
  op.mathematics = Mathematics::from([](auto& call) { attention_forward(call); });
  op.cases.settings = {
      integer_rule("heads_in_group", "H / H'", {1, 1, 2, 3}),
      text_rule("mask_shape", "what the mask varies over", {"shared", "keys", "full"}),
      boolean_rule("has_own_width", "whether E' differs from E")};
  op.cases.axes = [](auto&) {
    return std::vector<Axis>{
        {"B", false, 0, 9}, {"H", false, 1, 9}, {"L", true}, {"E", false, 1, 129}, {"S", true, 1}};
  };
  op.cases.input_types = attention_types;
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    const double fill = dtype == DType::f16 ? 1e4 : 1e9;
    return std::vector<Scenario>{{12, {}},
                                 {2, {{"query", {normal, 4}}}},
                                 {1, {{"query", {normal, 32}}}},
                                 {1, {{"query", {positive, 8}}, {"key", {positive, -2}}}},
                                 {1, {{"key", {ramp}}}},
                                 {2, {{"value", {positive}}}},
                                 {2, {{"mask", {sparse, fill}}}},
                                 {3, {{"mask", {constant, fill}}}}};
  };
  op.cases.confine = confine_mask;
  op.cases.violations = {longer_axis("key", 1, 3), longer_axis("value", 2, 2)};
  op.cases.model_layers = {{{"B", 1}, {"H", 2}, {"L", 256}, {"E", 64}, {"S", 256}}};
  op.cases.is_costly = true;
  Op& backward = add_pair(catalogue, std::move(op),
                          {R"(dp = dy * value^T,  ds = scale * p * (dp - sum(p * dp))
dquery = ds * key,  dkey = ds^T * query,  dvalue = p^T * dy)",
                           {"query", "key", "value"},
                           Mathematics::from([](auto& call) { attention_backward(call); })});
  backward.identities = {
      {"a head's dvalue sums to its dy, as each row's weights sum to 1", "dvalue",
       Mathematics::from([](auto& call) { value_gradients_less_upstream(call); })}};
}

// The gradient is the rotation back. cos and sin are the last two inputs.
template <class Scalar>
void rotate(Call<Scalar>& call, bool is_backward) {
  const auto& x = call.inputs[0];
  const auto& cosines = call.inputs[call.inputs.size() - 2];
  const std::int64_t pairs = x.shape().back() / 2;
  const bool is_interleaved = call.attributes.boolean("interleaved");
  for (std::int64_t pair = 0; pair < x.size() / 2; ++pair) {
    const std::int64_t first = is_interleaved ? 2 * pair : pair + pair / pairs * pairs;
    const std::int64_t second = first + (is_interleaved ? 1 : pairs);
    const Scalar cosine = cosines[pair % cosines.size()];
    const Scalar given = call.inputs.back()[pair % cosines.size()];
    const Scalar sine = is_backward ? -given : given;
    call.outputs[0].set(first, x[first] * cosine - x[second] * sine);
    call.outputs[0].set(second, x[second] * cosine + x[first] * sine);
  }
}

void add_rope(Catalogue& catalogue) {
  Op op = real_op("rope", "Rotary position embedding");
  op.formulas = "Each pair (u, v) becomes (u * cos - v * sin, v * cos + u * sin)";
  op.conventions = "The tables are given, in the op's type, and have no gradient.";
  op.bound = "Two products and a sum.";
  op.attributes = {boolean_rule("interleaved", "pairs are neighbours, and not i and i + E / 2")};
  op.inputs = {{"x", "[..., L, E], with E even", {normal}, true},
               {"cos", "[L, E / 2]", {uniform, 2, -1}},
               {"sin", "[L, E / 2]", {uniform, 2, -1}}};
  op.outputs = {{"y", "shaped as x", "x"}};
  op.infer = [](const Attributes&, const TensorTypes& inputs) {
    const Shape& x = inputs[0].shape;
    require_rank("x", inputs[0], 2, kLargestRank);
    if (x.back() % 2 != 0) throw InputError("x has an odd last axis");
    const TensorType table{inputs[0].dtype, {x[x.size() - 2], x.back() / 2}};
    require_type("cos", inputs[1], table);
    require_type("sin", inputs[2], table);
    return std::vector<OutputType>{{inputs[0]}};
  };
  op.mathematics = Mathematics::from([](auto& call) { rotate(call, false); });
  op.cases.axes = [](auto&) { return std::vector<Axis>{{"B"}, {"H"}, {"L", true}, {"E"}}; };
  op.cases.input_types = [](DType dtype, auto&, const Extents& extents) {
    const std::int64_t pairs = (extents.at("E") + 1) / 2;
    TensorTypes types(3, {dtype, {extents.at("L"), pairs}});
    types[0].shape = {extents.at("B"), extents.at("H"), extents.at("L"), 2 * pairs};
    return types;
  };
  op.cases.scenarios = [](DType dtype, auto&) { return usual_scenarios(dtype, "x"); };
  op.cases.violations = {longer_axis("x", 0, -1), longer_axis("sin", 2, 0)};
  add_pair(catalogue, std::move(op),
           {"The same rotation of dy, with -sin; only x's shape is read",
            {"x"},
            Mathematics::from([](auto& call) { rotate(call, true); })});
}

}  // namespace

void add_attention_ops(Catalogue& catalogue) {
  add_attention(catalogue);
  add_rope(catalogue);
}

}  // namespace gradgate
