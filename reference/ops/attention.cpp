// scaled_dot_product_attention.

#include "reference/ops/family/pair.hpp"
#include "reference/ops/family/products.hpp"
#include "reference/ops/family/screens.hpp"
#include "reference/ops/family/visible_keys.hpp"

namespace gradgate {
namespace {

using enum Distribution;

constexpr std::int64_t kMostScores = 1 << 16;  // Per block, beyond those of its first query.

// Processes a block of one head's queries at a time. `first` is the index of the query input. A
// score is a query-key product, indexed as [query in the block, key in the head].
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
        all_keys_(call.inputs[first + 1].shape()[2]),
        heads_in_group_(stored.shape()[1] / call.inputs[first + 1].shape()[1]),
        visible_(call.attributes, length_, all_keys_),
        cap_(call.real("soft_cap")),
        is_additive_(call.attributes.text("mask_kind") == "additive") {
    if (is_absent(mask_.shape())) return;
    Shape mask_rows = mask_.shape();
    mask_length_ = std::exchange(mask_rows.back(), 1);
    mask_rows_ = broadcast_offsets(mask_rows, {stored.shape()[0], stored.shape()[1], length_, 1});
  }

  // Moves to the block that begins at this row.
  void read(std::int64_t row) {
    first_row = row;
    count = std::min(length_ - row % length_, 1 + kMostScores / (all_keys_ + depth + width));
    first_key = row / length_ / heads_in_group_ * all_keys_;
    keys = 0;
    for (std::int64_t place = 0; place < count; ++place)
      keys = std::max(keys, visible_.of(row % length_ + place).end);

    std::vector<Scalar> queries;
    queries.reserve(count * depth);
    for (const Scalar& one : std::span(query).subspan(row * depth, count * depth)) {
      queries.push_back(rounded(rounded(one)));
    }
    const std::vector<Sum<Scalar>> dots = with_keys(queries.data(), key, depth);
    is_seen.assign(dots.size(), 0);
    for (auto* scores : {&powers_, &weights, &rounded_weights_}) scores->resize(dots.size());
    cap_slopes.resize(value_of(cap_) == 0 ? 0 : dots.size());
    summaries_.assign(count, {});
    for (std::int64_t place = 0; place < count; ++place) read_scores(place, dots);
  }

  // Dot products of each row of `block` with the rows of `keyed`, which is key or value.
  std::vector<Sum<Scalar>> with_keys(const Scalar* block, const std::vector<Scalar>& keyed,
                                     std::int64_t size) const {
    std::vector<Sum<Scalar>> sums(count * keys);
    add_product<Scalar>({{Slab(0, count, keys).grid(), sums.data()},
                         {Slab(0, count, size).grid(), block},
                         {Slab(first_key, keys, size).grid().transposed(), keyed.data()}});
    return sums;
  }

  // block += scores * keyed, leaving out masked scores.
  void add_over_keys(Sum<Scalar>* block, const std::vector<Scalar>& scores,
                     const std::vector<Scalar>& keyed, std::int64_t size) const {
    add_product<Scalar>({{Slab(0, count, size).grid(), block},
                         {Slab(0, count, keys).grid(), scores.data()},
                         {Slab(first_key, keys, size).grid(), keyed.data()},
                         is_seen.data()});
  }

  // keyed += scores^T * by_query, leaving out masked scores.
  void add_over_queries(std::vector<Sum<Scalar>>& keyed, const std::vector<Scalar>& scores,
                        const std::vector<Scalar>& by_query, std::int64_t size) const {
    add_product<Scalar>({{Slab(first_key, keys, size).grid(), keyed.data()},
                         {Slab(0, count, keys).grid().transposed(), scores.data()},
                         {Slab(first_row, count, size).grid(), by_query.data()},
                         is_seen.data()});
  }

  template <class Visit>
  void for_each_score(std::int64_t place, const Visit& visit) const {
    for (std::int64_t score = place * keys; score < (place + 1) * keys; ++score) {
      if (is_seen[score] != 0) visit(score);
    }
  }

  // The block's rows of y. A weight's error multiplies v - y, since the weights still sum to 1.
  std::vector<Scalar> outputs() const {
    std::vector<Sum<Scalar>> sums(count * width);
    add_over_keys(sums.data(), rounded_weights_, value, width);
    std::vector<Scalar> y;
    for (const Sum<Scalar>& sum : sums) y.push_back(sum.total());
    if constexpr (kCarriesBound<Scalar>) {
      std::vector<double> moved;
      constexpr double kLargestPowerError = 1e4;  // Past it, powers may leave the range.
      for (std::int64_t place = 0; place < count; ++place) {
        Scalar* own = y.data() + place * width;
        moved.assign(width, 0);
        for_each_score(place, [&](std::int64_t score) {
          const Scalar* seen = value.data() + (first_key + score - place * keys) * width;
          const double error = powers_[score].error;
          for (std::int64_t column = 0; column < width; ++column) {
            moved[column] +=
                error * std::fabs(static_cast<double>(seen[column].value - own[column].value));
          }
        });
        const double least_total = summaries_[place].least_total;
        if (least_total > 0.5) {
          for (std::int64_t column = 0; column < width; ++column) {
            own[column] = widened(own[column], moved[column] / least_total);
          }
          continue;
        }
        // However wrong the weights are, y stays among the values. Twice that covers its rounding.
        for (std::int64_t column = 0; column < width; ++column) {
          double reach = 0;
          for_each_score(place, [&](std::int64_t score) {
            const Scalar& seen = value[(first_key + score - place * keys) * width + column];
            const double distance = std::fabs(static_cast<double>(seen.value - own[column].value));
            reach = powers_[score].error <= kLargestPowerError ? std::max(reach, 2 * distance)
                                                               : kUnbounded;
          });
          if (least_total > 0) reach = std::min(reach, moved[column] / least_total);
          own[column] = is_bounded(reach) ? widened(own[column], reach) : unjudged(own[column]);
        }
      }
    }
    return y;
  }

  // The sum of a query's weights, with the error that a backward can make by recomputing the scores
  // and subtracting a rounded logsumexp. A large mask makes that rounding large, so its allowance
  // is capped: however the scores round, softmax weights never sum to 2.
  Scalar total_weight(std::int64_t place) const {
    constexpr double kMostExcused = 0.125;
    Sum<Scalar> sum;
    for_each_score(place, [&](std::int64_t score) { sum.add(rounded_weights_[score]); });
    const Summary& own = summaries_[place];
    const double shift = 4 * own.product_error + std::fmin(2 * own.largest_error, kMostExcused);
    return sum.total() * exp(widened(Scalar(0.0), shift));
  }

  const Input<Scalar>& stored;
  std::vector<Scalar> query, key, value;
  std::int64_t depth, width, rows;
  Scalar scale;

  std::int64_t first_row = 0, count = 0;  // The block's queries,
  std::int64_t first_key = 0, keys = 0;   // and the keys that any of them may see.
  std::vector<char> is_seen;
  std::vector<Scalar> weights;     // With the error of being stored in the op's type.
  std::vector<Scalar> cap_slopes;  // Empty without a soft cap.

 private:
  struct Summary {
    double least_total = 1;
    double product_error = 0;  // The largest in the row.
    double largest_error = 0;
  };

  Scalar bias_at(std::int64_t row, std::int64_t place) const {
    if (mask_rows_.empty()) return 0.0;
    const Scalar given = mask_[mask_rows_[row] * mask_length_ + place % mask_length_];
    return is_additive_ ? given : Scalar(value_of(given) != 0 ? 0.0 : -HUGE_VAL);
  }

  void read_scores(std::int64_t place, const std::vector<Sum<Scalar>>& dots) {
    Summary& own = summaries_[place];
    Scalar largest = -HUGE_VAL;
    const auto [first, end] = visible_.of(first_row % length_ + place);
    for (std::int64_t column = first; column < end; ++column) {
      const Scalar bias = bias_at(first_row + place, column);
      if (value_of(bias) == -HUGE_VAL) continue;
      const std::int64_t score = place * keys + column;
      is_seen[score] = 1;
      Scalar product = dots[score].total() * scale;
      if (!cap_slopes.empty()) {
        const Scalar squashed = tanh(product / cap_);
        cap_slopes[score] = 1.0 - squashed * squashed;
        product = squashed * cap_;
      }
      own.product_error = is_bounded(error_of(product))
                              ? std::max(own.product_error, error_of(product))
                              : kUnbounded;
      largest = maximum(largest, powers_[score] = product + bias);
    }
    own.largest_error = error_of(rounded(rounded(largest + 8.0)));
    if (value_of(largest) != -HUGE_VAL) return normalise(place, without_error(largest));
    // Kernels treat a row whose scores are all -inf as masked, or give NaN.
    for_each_score(place, [&](std::int64_t score) { is_seen[score] = 0; });
  }

  void normalise(std::int64_t place, const Scalar& largest) {
    Sum<Scalar> exact_sum, sum;
    for_each_score(place, [&](std::int64_t score) {
      const Scalar& power = powers_[score] = exp(rounded(powers_[score]) - largest);
      exact_sum.add(without_error(power));
      sum.add(power);
    });
    const Scalar exact_total = exact_sum.total();
    const Scalar total = sum.total();
    summaries_[place].least_total = value_of(total) - error_of(total);
    // Equals 1, with the error of recomputing a weight as exp(score - logsumexp), which rounds.
    const Scalar again = exp(rounded(rounded(largest + 8.0)) - (largest + 8.0));
    for_each_score(place, [&](std::int64_t score) {
      weights[score] = kept(powers_[score] / total * again, stored);
      rounded_weights_[score] = kept(without_error(powers_[score]) / exact_total, stored);
    });
  }

  const Input<Scalar>& mask_;
  std::int64_t length_, all_keys_, heads_in_group_;
  VisibleKeys visible_;
  Scalar cap_;
  bool is_additive_;
  Offsets mask_rows_;
  std::int64_t mask_length_ = 1;
  std::vector<Scalar> powers_, rounded_weights_;
  std::vector<Summary> summaries_;
};

// The key heads that have a non-finite input. Kernels either skip a masked key or multiply it by 0,
// so a NaN or an infinity may spread to all queries and keys of its key head, but no further.
// Heads may share a mask, so a NaN there counts for all of them.
template <class Scalar>
std::set<std::int64_t> heads_not_finite(std::span<const Input<Scalar>> inputs,
                                        const Input<Scalar>& mask, const Shape& key) {
  std::set<std::int64_t> heads;
  for (std::int64_t index = 0; index < mask.size() && heads.empty(); ++index) {
    if (!is_nan(mask[index])) continue;
    for (std::int64_t head = 0; head < key[0] * key[1]; ++head) heads.insert(head);
  }
  for (const Input<Scalar>& input : inputs) {
    if (input.size() > 0) heads.merge(runs_not_finite(input, input.size() / key[0] / key[1]));
  }
  return heads;
}

template <class Scalar>
void allow_nan_in_heads(Output<Scalar>& output, std::int64_t size,
                        const std::set<std::int64_t>& heads, const Shape& key) {
  if (size > 0) allow_nan_in_runs(output, heads, size / key[0] / key[1]);
}

template <class Scalar>
void attention_forward(Call<Scalar>& call) {
  Attention<Scalar> attention(call, 0);
  Output<Scalar>& output = call.outputs[0];
  const Shape& key = call.inputs[1].shape();
  allow_nan_in_runs(output, runs_not_finite(call.inputs[0], attention.depth), attention.width);
  allow_nan_in_heads(output, attention.rows * attention.width,
                     heads_not_finite<Scalar>({&call.inputs[1], 2}, call.inputs[3], key), key);
  for (std::int64_t row = 0; row < attention.rows; row += attention.count) {
    attention.read(row);
    std::int64_t index = row * attention.width;
    for (const Scalar& y : attention.outputs()) output.set(index++, y);
  }
}

template <class Scalar>
void attention_weights(Call<Scalar>& call) {
  Attention<Scalar> at(call, 0);
  Output<Scalar>& output = call.outputs[0];
  const Shape& key = call.inputs[1].shape();
  allow_nan_in_runs(output, runs_not_finite(call.inputs[0], at.depth), key[2]);
  allow_nan_in_heads(output, at.rows * key[2],
                     heads_not_finite<Scalar>({&call.inputs[1], 1}, call.inputs[3], key), key);
  for (std::int64_t row = 0; row < at.rows; row += at.count) {
    at.read(row);
    for (std::int64_t index = 0; index < at.count * key[2]; ++index) {
      const std::int64_t column = index % key[2], score = index / key[2] * at.keys + column;
      output.set(row * key[2] + index,
                 column < at.keys && at.is_seen[score] != 0 ? at.weights[score] : Scalar(0.0));
    }
  }
}

// The gradient of the block's scores, from its rows of dy.
template <class Scalar>
std::vector<Scalar> score_slopes(const Attention<Scalar>& at, const Scalar* dy) {
  const std::vector<Sum<Scalar>> dots = at.with_keys(dy, at.value, at.width);
  const std::vector<Scalar> y = kCarriesBound<Scalar> ? at.outputs() : std::vector<Scalar>();
  std::vector<Scalar> slopes(dots.size());
  for (std::int64_t place = 0; place < at.count; ++place) {
    // Kernels compute sum(p * dp) either from the weights, or as dot(dy, y) with the stored y.
    Sum<Scalar> from_weights, from_output;
    at.for_each_score(place, [&](std::int64_t score) {
      slopes[score] = kept(dots[score].total(), at.stored);
      from_weights.add_product(at.weights[score], slopes[score]);
    });
    for (std::int64_t column = 0; kCarriesBound<Scalar> && column < at.width; ++column) {
      const std::int64_t index = place * at.width + column;
      from_output.add_product(dy[index], kept(y[index], at.stored));
    }
    const Scalar mean =
        widened(without_error(from_weights.total()),
                std::max(error_of(from_weights.total()), error_of(from_output.total())));
    at.for_each_score(place, [&](std::int64_t score) {
      Scalar slope = at.weights[score] * (slopes[score] - mean);
      if (!at.cap_slopes.empty()) slope = slope * at.cap_slopes[score];
      slopes[score] = kept(slope, at.stored) * at.scale;
    });
  }
  return slopes;
}

template <class Scalar>
void attention_backward(Call<Scalar>& call) {
  Attention<Scalar> at(call, 1);
  const std::vector<Scalar> dy = values_of(call.inputs[0]);
  std::vector<Sum<Scalar>> query_sums = sums_for(call.outputs[0], std::ssize(at.query));
  std::vector<Sum<Scalar>> key_sums = sums_for(call.outputs[1], std::ssize(at.key));
  std::vector<Sum<Scalar>> value_sums = sums_for(call.outputs[2], std::ssize(at.value));
  for (std::int64_t row = 0; row < at.rows; row += at.count) {
    at.read(row);
    const std::vector<Scalar> slopes = score_slopes(at, dy.data() + row * at.width);
    at.add_over_keys(query_sums.data() + row * at.depth, slopes, at.key, at.depth);
    at.add_over_queries(key_sums, slopes, at.query, at.depth);
    at.add_over_queries(value_sums, at.weights, dy, at.width);
  }
  const Shape& key = call.inputs[2].shape();
  const std::set<std::int64_t> heads =
      heads_not_finite<Scalar>({call.inputs.data(), 4}, call.inputs[4], key);
  auto output = call.outputs.begin();
  for (const auto* sums : {&query_sums, &key_sums, &value_sums}) {
    allow_nan_in_heads(*output, std::ssize(*sums), heads, key);
    set_totals(*output++, *sums);
  }
}

// The residual sum(dvalue) - sum(dy) for each value head and column, set at the head's first key.
template <class Scalar>
void value_gradients_less_upstream(Call<Scalar>& call) {
  const Input<Scalar>& dy = call.inputs[0];
  const Input<Scalar>& dvalue = call.inputs.back();
  if (dy.size() == 0 || dvalue.size() == 0) return;
  Attention<Scalar> at(call, 1);
  const std::int64_t keys = dvalue.shape()[2];
  const std::int64_t heads = dvalue.size() / keys / at.width;
  const std::int64_t rows = at.rows / heads;
  for (std::int64_t head = 0; head < heads; ++head) {
    // The kernel sums the rows separately for each key, so bound the error without cancellation.
    std::vector<Sum<Scalar>> sums(at.width), magnitudes(at.width);
    for (std::int64_t row = head * rows; row < (head + 1) * rows; ++row) {
      if (row == at.first_row + at.count) at.read(row);
      const Scalar weight = at.total_weight(row - at.first_row);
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

std::vector<Shape> attention_shapes(const Attributes& attributes, const Extents& extents) {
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
  return {{batch, shared * group, length, depth},
          {batch, shared, keys, depth},
          {batch, shared, keys,
           attributes.boolean("has_own_width") ? std::max<std::int64_t>(depth / 2, 3) : depth},
          mask};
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

}  // namespace

void define_attention(Catalogue& catalogue) {
  Op op("scaled_dot_product_attention");
  op.formulas = R"(p = softmax(scale * query * key^T + mask) over the keys
y = p * value
With soft_cap, scale * query * key^T becomes soft_cap * tanh(that / soft_cap) before the mask.)";
  op.conventions =
      R"(Consecutive heads of query share one of key and value. A causal query sees the keys up to its
diagonal. That of query i is key i, or with causal_alignment=last key i + S - L, as in FlashAttention.
Packed sequences see only their own keys, and each has its own diagonal. A start past the end is the end.
A row that sees no key, or whose keys are all masked by false or -inf, gives 0.
The mask has no gradient. A NaN or an infinity must reach what depends on it. It may also spread
over its head of key, from query in the forward over its row, and from the mask anywhere; an element
there is right, or is not finite.)";
  op.bound =
      R"(A weight's error multiplies value - y, since the weights still sum to 1. The weights, their
gradients and y may be held in the op's type, and the backward may find the weights again from a
rounded logsumexp.)";
  op.held_scalars = [](const Attributes&, const TensorTypes& inputs) {
    const auto size = [&](std::size_t input) {
      return static_cast<double>(element_count(inputs[input].shape));
    };
    const auto length = static_cast<double>(inputs[0].shape[2]);
    const auto keys = static_cast<double>(inputs[1].shape[2]);
    const double y =
        size(0) / static_cast<double>(inputs[0].shape[3]) * static_cast<double>(inputs[2].shape[3]);
    return 8 * (size(0) + size(1) + size(2) + y) + 12 * std::min(length * keys, kMostScores + keys);
  };
  op.multiply_adds = [](const Attributes& attributes, const TensorTypes& inputs) {
    const Shape& query = inputs[0].shape;
    const auto length = static_cast<double>(query[2]),
               keys = static_cast<double>(inputs[1].shape[2]);
    const double partial = attributes.boolean("is_causal") ? std::min(length, keys) : 0;
    const double scores = length * keys - partial * (keys - (partial + 1) / 2);
    return scores * static_cast<double>(query[0] * query[1]) *
           static_cast<double>(query[3] + inputs[2].shape[3]);
  };
  op.mathematics = Mathematics::from([](auto& call) { attention_forward(call); });
  op.mathematics.screen = [](ScreenCall& call) { screen_attention(call, false); };
  op.saved = std::make_shared<Op>(
      saved_tensor_of(op, data("probabilities", "B, H, L, S", "p, with 0 for masked keys"),
                      Mathematics::from([](auto& call) { attention_weights(call); })));
  op.cases.settings = {
      integer_rule("heads_in_group", "H / H'", {1, 1, 2, 3}),
      text_rule("mask_shape", "what the mask varies over", {"shared", "keys", "full"}),
      boolean_rule("has_own_width", "whether E' differs from E")};
  op.cases.axes = [](auto&) {
    return std::vector<Axis>{
        {.name = "B", .most = 9, .usual = {1, 1, 2}},
        {.name = "H", .least = 1, .most = 9, .usual = {1, 1, 2, 4}},
        {"L", true},
        {.name = "E", .least = 1, .most = 257, .usual = {64, 64, 64, 32, 32, 128, 128, 16, 80, 96}},
        {"S", true, 1}};
  };
  op.cases.further_work = [](const Attributes&, const Extents& extents) {
    constexpr double kStepsForEachScore = 5;
    double scores = 1;
    for (const char* axis : {"B", "H", "L", "S"}) scores *= static_cast<double>(extents.at(axis));
    return kStepsForEachScore * scores;
  };
  op.cases.shapes = attention_shapes;
  op.cases.scenarios = [](DType dtype, const Attributes&) {
    const double fill = dtype == DType::f16 ? 1e4 : 1e9;
    return std::vector<Scenario>{{12, {}},
                                 {2, {{"query", {normal, 4}}}},
                                 {1, {{"query", {normal, 32}}}},
                                 // Every score is far below 0, and then below -10,000.
                                 {1, {{"query", {positive, 8}}, {"key", {positive, -2}}}},
                                 {2, {{"query", {positive, 8}}, {"key", {positive, -12}}}},
                                 {2, {{"query", {positive, 96}}, {"key", {positive, -96}}}},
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
                           Mathematics::from([](auto& call) { attention_backward(call); })});
  backward.mathematics.screen = [](ScreenCall& call) { screen_attention(call, true); };
  backward.identities = {
      {"a head's dvalue sums to its dy, as each row's weights sum to 1", "dvalue",
       Mathematics::from([](auto& call) { value_gradients_less_upstream(call); })}};
}

}  // namespace gradgate
