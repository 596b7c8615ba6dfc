// Attention in plain doubles. Its bounds keep a few of the errors that attention.cpp allows:
//
//   a weight in y        The sum and the division that normalise it, and its storage
//   a weight in dvalue   Also two exponentials, and finding it again from a logsumexp
//   a score's gradient   That weight's error, and the error of the row's mean of dp
//
// They add these over the heavy weights, which also get their scores' errors, and over a sample of
// the others. Errors are counted in roundings until the end.

#include "reference/graph/exponential.hpp"
#include "reference/numerics/evaluate.hpp"
#include "reference/ops/family/indexing.hpp"
#include "reference/ops/family/screens.hpp"
#include "reference/ops/family/visible_keys.hpp"
#include "reference/signatures/signature.hpp"

namespace gradgate {
namespace {

// In roundings, beside those of a row's sum.
constexpr double kWeightRoundings = 3;
constexpr double kRecomputedWeightRoundings = 28;
constexpr double kProductRoundings = 2;  // The other factor's, and the product's.

constexpr double kExponentialRoundings = 8;
constexpr double kHeavyWeight = 1. / 32;

// errors += factor * |values|
void add_scaled_magnitudes(double* errors, double factor, const double* values,
                           std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) {
    errors[index] += factor * std::fabs(values[index]);
  }
}

// What all heads share.
struct AttentionOperands {
  DoubleArray query, key, value;
  const Tensor& mask;
  Shape shape;  // Of query.
  std::int64_t depth, width, keys, key_heads, rows;
  Offsets mask_rows;
  std::int64_t mask_length = 1;
  std::vector<double> sum_roundings;  // For each query.

  explicit AttentionOperands(std::span<const Input<Bounded<double>>> inputs)
      : query(*inputs[0].plain_tensor()),
        key(*inputs[1].plain_tensor()),
        value(*inputs[2].plain_tensor()),
        mask(*inputs[3].plain_tensor()),
        shape(inputs[0].shape()),
        depth(shape[3]),
        width(inputs[2].shape()[3]),
        keys(inputs[1].shape()[2]),
        key_heads(shape[0] * inputs[1].shape()[1]),
        rows(query.size() / depth),
        sum_roundings(rows) {
    if (is_absent(mask.shape())) return;
    Shape each_row = mask.shape();
    mask_length = std::exchange(each_row.back(), 1);
    mask_rows = broadcast_offsets(each_row, {shape[0], shape[1], shape[2], 1});
  }

  bool is_usable() const {
    for (std::int64_t index = 0; index < mask.size(); ++index) {
      if (!(mask.get(index) < HUGE_VAL)) return false;
    }
    return query.is_finite() && key.is_finite() && value.is_finite();
  }
};

using Gradients = std::array<DoubleArray, 3>;  // Of query, key and value.

// Works through the queries of some key heads, a block of one head's at a time. Rows of scores are
// padded to whole vectors.
class ScreenedHeads {
 public:
  ScreenedHeads(const ScreenCall& call, AttentionOperands& operands, std::int64_t first_head,
                std::int64_t end_head)
      : operands_(operands),
        rows_of_key_head_(operands.rows / operands.key_heads),
        pitch_(operands.keys / kVectorWidth * kVectorWidth + 2 * kVectorWidth),
        most_queries_(std::min(length_, std::clamp<std::int64_t>(kScores / pitch_, 1, kQueries))),
        scale_(call.attributes.real("scale") != 0 ? call.attributes.real("scale")
                                                  : 1 / std::sqrt(static_cast<double>(depth_))),
        cap_(call.attributes.real("soft_cap")),
        stored_roundings_(unit_roundoff(call.inputs[0].dtype()) / active_model.roundoff),
        visible_(call.attributes, length_, operands.keys),
        is_causal_(call.attributes.boolean("is_causal")),
        first_row_(first_head * rows_of_key_head_),
        end_row_(end_head * rows_of_key_head_),
        weights_(most_queries_ * pitch_),
        cap_slopes_(cap_ == 0 ? 0 : weights_.size()) {}

  // Adds to y, and to its errors.
  void forward(const DoubleArray& y, const DoubleArray& errors) {
    while (read_next_block()) {
      const Slab rows(first_row_, count_, width_), keyed(first_key_, keys_, width_);
      const Matrix<const double> p{scores_.grid(), weights_.data()}, v{keyed.grid(), value_.data()};
      multiply_add({rows.grid(), y.data()}, p, v);
      const DoubleArray magnitudes(count_ * width_);
      for (const Heavy& one : heavy_) {
        const std::int64_t start = (first_row_ + one.place) * width_;
        const double weight = std::exchange(weights_[one.place * pitch_ + one.key], 0);
        for (std::int64_t column = 0; column < width_; ++column) {
          const double value = value_[(first_key_ + one.key) * width_ + column];
          magnitudes[one.place * width_ + column] += weight * std::fabs(value);
          errors[start + column] += weight * (kExponentialRoundings + one.score_roundings) *
                                    std::fabs(value - y[start + column]);
        }
      }
      add_magnitudes({Slab(0, count_, width_).grid(), magnitudes.data()}, p, v, sample(keys_));
      for (std::int64_t place = 0; place < count_; ++place) {
        const std::int64_t start = (first_row_ + place) * width_;
        const double summing = sum_roundings_[first_row_ + place];
        add_scaled_magnitudes(&errors[start],
                              summing + kWeightRoundings + stored_roundings_ + kProductRoundings,
                              &magnitudes[place * width_], width_);
        add_scaled_magnitudes(&errors[start], summing, &y[start], width_);
      }
    }
  }

  void backward(const DoubleArray& dy, const Gradients& gradients, const Gradients& errors) {
    const DoubleArray slopes(weights_.size()), slope_errors(weights_.size());
    while (read_next_block()) {
      const Slab queries(first_row_, count_, depth_), keys(first_key_, keys_, depth_);
      const Slab rows(first_row_, count_, width_), values(first_key_, keys_, width_);
      const auto of = [](const Slab& slab, const DoubleArray& array) {
        return Matrix<const double>{slab.grid(), array.data()};
      };
      std::fill_n(slopes.data(), count_ * pitch_, 0);
      multiply_add({scores_.grid(), slopes.data()}, of(rows, dy), of(values, value_).transposed());
      const std::vector<double> dp_roundings = errors_of_heavy_dp(dy);
      const DoubleArray weighted_dy(count_ * width_);
      for (std::int64_t place = 0; place < count_; ++place) {
        const std::int64_t start = (first_row_ + place) * width_;
        find_slopes(place, dp_roundings[place], &slopes[place * pitch_],
                    &slope_errors[place * pitch_]);
        add_scaled_magnitudes(&weighted_dy[place * width_],
                              weight_roundings(place) + kProductRoundings, &dy[start], width_);
      }
      multiply_add({queries.grid(), gradients[0].data()}, of(scores_, slopes), of(keys, key_));
      multiply_add({keys.grid(), gradients[1].data()}, of(scores_, slopes).transposed(),
                   of(queries, query_));
      multiply_add({values.grid(), gradients[2].data()}, of(scores_, weights_).transposed(),
                   of(rows, dy));

      for (const Heavy& one : heavy_) {
        const std::int64_t score = one.place * pitch_ + one.key;
        const std::int64_t row = first_row_ + one.place, key = first_key_ + one.key;
        const double slope_error =
            std::exchange(slope_errors[score], 0) + one.score_roundings * std::fabs(slopes[score]);
        const double weight_error =
            std::exchange(weights_[score], 0) * (weight_roundings(one.place) + one.score_roundings);
        add_scaled_magnitudes(&errors[0][row * depth_], slope_error, &key_[key * depth_], depth_);
        add_scaled_magnitudes(&errors[1][key * depth_], slope_error, &query_[row * depth_], depth_);
        add_scaled_magnitudes(&errors[2][key * width_], weight_error, &dy[row * width_], width_);
      }
      add_magnitudes({queries.grid(), errors[0].data()}, of(scores_, slope_errors), of(keys, key_),
                     sample(keys_));
      add_magnitudes({keys.grid(), errors[1].data()}, of(scores_, slope_errors).transposed(),
                     of(queries, query_), sample(count_));
      add_magnitudes({values.grid(), errors[2].data()}, of(scores_, weights_).transposed(),
                     of(Slab(0, count_, width_), weighted_dy), sample(count_));
    }
  }

 private:
  struct Heavy {
    std::int64_t place, key;
    double score_roundings;
  };

  static constexpr std::int64_t kScores = 1 << 18;
  static constexpr std::int64_t kQueries = 192;

  // It is denser where a query sees few keys. A causal mask leaves the last keys few terms, so
  // those are all taken.
  Offsets sample(std::int64_t terms) const {
    return sample_of_terms(terms,
                           std::clamp<std::int64_t>(std::min(terms, fewest_seen_) / 16, 1, 8),
                           is_causal_ ? 16 : 0);
  }

  double weight_roundings(std::int64_t place) const {
    return sum_roundings_[first_row_ + place] + kRecomputedWeightRoundings + stored_roundings_;
  }

  bool read_next_block() {
    first_row_ += count_;
    if (first_row_ == end_row_) return false;
    const std::int64_t position = first_row_ % length_;
    count_ = std::min(length_ - position, most_queries_);
    first_key_ = first_row_ / rows_of_key_head_ * operands_.keys;
    keys_ = 0;
    for (std::int64_t place = 0; place < count_; ++place)
      keys_ = std::max(keys_, visible_.of(position + place).end);
    heavy_.clear();
    scores_.rows = spaced_offsets(count_, pitch_);
    scores_.columns = spaced_offsets(keys_, 1);
    std::fill_n(weights_.data(), count_ * pitch_, 0);
    multiply_add({scores_.grid(), weights_.data()},
                 {Slab(first_row_, count_, depth_).grid(), query_.data()},
                 {Slab(first_key_, keys_, depth_).grid().transposed(), key_.data()});
    for (std::int64_t place = 0; place < count_; ++place) {
      double* scores = &weights_[place * pitch_];
      const std::int64_t seen = scale_and_mask(place, scores);
      note_sum(seen);
      fewest_seen_ = place == 0 ? seen : std::min(fewest_seen_, seen);
      sum_roundings_[first_row_ + place] = expected_roundings(static_cast<double>(seen));
      seen == 0 ? void(std::fill_n(scores, pitch_, 0)) : normalise(place, scores);
    }
    return true;
  }

  // Returns the number of keys that the row sees. The others get -inf.
  std::int64_t scale_and_mask(std::int64_t place, double* scores) const {
    const std::int64_t row = first_row_ + place;
    const VisibleKeys::Range range = visible_.of(row % length_);
    const std::int64_t end = std::max<std::int64_t>(range.end, 0),
                       first = std::min(range.first, end);
    vectorised([scores, end, scale = scale_] {
      for (std::int64_t key = 0; key < end; key += kVectorWidth) {
        store_doubles(load_doubles(scores + key) * scale, scores + key);
      }
    });
    if (cap_ != 0) apply_cap(scores, end, &cap_slopes_[place * pitch_]);
    std::fill_n(scores, first, -HUGE_VAL);
    std::fill(scores + end, scores + keys_ + kVectorWidth, -HUGE_VAL);
    std::int64_t seen = end - first;
    const Tensor& mask = operands_.mask;
    for (std::int64_t key = first; !operands_.mask_rows.empty() && key < end; ++key) {
      const double given =
          mask.get(operands_.mask_rows[row] * operands_.mask_length + key % operands_.mask_length);
      scores[key] += is_real(mask.dtype()) ? given : given != 0 ? 0 : -HUGE_VAL;
      seen -= scores[key] == -HUGE_VAL ? 1 : 0;
    }
    return seen;
  }

  // cap * tanh(score / cap), and its slope.
  void apply_cap(double* scores, std::int64_t count, double* slopes) const {
    fused([=, cap = std::fabs(cap_)] {
      for (std::int64_t key = 0; key < count; key += kVectorWidth) {
        const Doubles score = load_doubles(scores + key);
        const Doubles small = exponentials(magnitudes_of(score) * (-2 / cap));
        const Doubles inverse = 1 / (1 + small), size = cap * (1 - small) * inverse;
        store_doubles(score < 0 ? -size : size, scores + key);
        store_doubles(4 * small * inverse * inverse, slopes + key);
      }
    });
  }

  void normalise(std::int64_t place, double* scores) {
    const auto [logsumexp, largest_weight] = fused([scores, keys = keys_] {
      Doubles tops = all_lanes(-HUGE_VAL), totals{};
      for (std::int64_t key = 0; key < keys; key += kVectorWidth) {
        tops = larger_of(load_doubles(scores + key), tops);
      }
      const double largest = std::max({tops[0], tops[1], tops[2], tops[3]});
      for (std::int64_t key = 0; key < keys; key += kVectorWidth) {
        const Doubles powers = exponentials(load_doubles(scores + key) - largest);
        store_doubles(powers, scores + key);
        totals += powers;
      }
      const double inverse = 1 / sum_of_lanes(totals);
      for (std::int64_t key = 0; key < keys; key += kVectorWidth) {
        store_doubles(load_doubles(scores + key) * inverse, scores + key);
      }
      return std::pair(largest - std::log(inverse), inverse);
    });
    // A dot product's error is at least this many roundings of its result. A mask hides that
    // result, and a cap damps the error of its sum.
    const double summing = cap_ == 0 ? expected_roundings(static_cast<double>(depth_)) : 0;
    const double each = is_real(operands_.mask.dtype()) ? 0 : 5 + summing;
    for (std::int64_t key = 0; largest_weight >= kHeavyWeight && key < keys_; ++key) {
      if (scores[key] < kHeavyWeight) continue;
      heavy_.push_back({place, key, each * std::fabs(std::log(scores[key]) + logsumexp)});
    }
  }

  // What they add to each row's mean of dp. With one key, that is all the error that its slope has.
  std::vector<double> errors_of_heavy_dp(const DoubleArray& dy) const {
    std::vector<double> errors(count_);
    for (const Heavy& one : heavy_) {
      double magnitudes = 0;
      for (std::int64_t column = 0; column < width_; ++column) {
        magnitudes += std::fabs(dy[(first_row_ + one.place) * width_ + column] *
                                value_[(first_key_ + one.key) * width_ + column]);
      }
      errors[one.place] += 3 * weights_[one.place * pitch_ + one.key] * magnitudes;
    }
    return errors;
  }

  // Turns one row of dp into the gradient of its scores.
  void find_slopes(std::int64_t place, double dp_roundings, double* slopes, double* errors) const {
    const double* p = &weights_[place * pitch_];
    const double* damping = cap_ == 0 ? nullptr : &cap_slopes_[place * pitch_];
    fused([=, keys = keys_, scale = scale_, each = weight_roundings(place)] {
      Doubles means{}, magnitudes{};
      for (std::int64_t key = 0; key < keys; key += kVectorWidth) {
        const Doubles terms = load_doubles(p + key) * load_doubles(slopes + key);
        means += terms;
        magnitudes += magnitudes_of(terms);
      }
      const double mean = sum_of_lanes(means);
      const double mean_roundings = each * sum_of_lanes(magnitudes) + dp_roundings;
      for (std::int64_t key = 0; key < keys; key += kVectorWidth) {
        Doubles weights = load_doubles(p + key) * scale;
        if (damping != nullptr) weights *= load_doubles(damping + key);
        const Doubles centred = load_doubles(slopes + key) - mean;
        store_doubles(weights * centred, slopes + key);
        store_doubles(magnitudes_of(weights) * (each * magnitudes_of(centred) + mean_roundings),
                      errors + key);
      }
    });
  }

  AttentionOperands& operands_;
  const DoubleArray &query_ = operands_.query, &key_ = operands_.key, &value_ = operands_.value;
  std::vector<double>& sum_roundings_ = operands_.sum_roundings;
  std::int64_t length_ = operands_.shape[2], depth_ = operands_.depth, width_ = operands_.width;
  std::int64_t rows_of_key_head_, pitch_, most_queries_;
  double scale_, cap_;
  double stored_roundings_;  // One rounding to the op's type, in those of f32.
  VisibleKeys visible_;
  bool is_causal_;

  std::int64_t first_row_, end_row_, count_ = 0;  // The block's queries,
  std::int64_t first_key_ = 0, keys_ = 0;         // and the keys that any of them may see.
  std::int64_t fewest_seen_ = 0;
  Slab scores_{0, 0, 0};
  DoubleArray weights_, cap_slopes_;
  std::vector<Heavy> heavy_;
};

void set_in_roundings(Output<Bounded<double>>& output, const DoubleArray& values,
                      const DoubleArray& errors) {
  set_screened(output, values,
               [&, u = active_model.roundoff](std::int64_t index) { return u * errors[index]; });
}

}  // namespace

void screen_attention(ScreenCall& call, bool is_backward) {
  // Under a larger cap, the error of `exponentials` would show in the scores.
  constexpr double kLargestCap = 1e3;
  AttentionOperands operands(std::span(call.inputs).subspan(is_backward ? 1 : 0));
  if (operands.rows == 0 || !operands.is_usable() ||
      !(std::fabs(call.attributes.real("soft_cap")) <= kLargestCap)) {
    return;
  }
  constexpr double kCostOfAScore = 10;
  const Ranges heads(operands.key_heads, kCostOfAScore * static_cast<double>(operands.rows) *
                                             static_cast<double>(operands.keys) /
                                             static_cast<double>(operands.key_heads));
  if (!is_backward) {
    const DoubleArray y(operands.rows * operands.width), errors(y.size());
    evaluate_each(heads, [&](std::int64_t first, std::int64_t end) {
      ScreenedHeads(call, operands, first, end).forward(y, errors);
    });
    if (y.is_finite()) set_in_roundings(call.outputs[0], y, errors);
    return;
  }
  const DoubleArray dy(*call.inputs[0].plain_tensor());
  if (!dy.is_finite()) return;
  const auto zeros = [&] {
    return Gradients{DoubleArray(operands.query.size()), DoubleArray(operands.key.size()),
                     DoubleArray(operands.value.size())};
  };
  const Gradients gradients = zeros(), errors = zeros();
  evaluate_each(heads, [&](std::int64_t first, std::int64_t end) {
    ScreenedHeads(call, operands, first, end).backward(dy, gradients, errors);
  });
  if (!std::ranges::all_of(gradients, &DoubleArray::is_finite)) return;
  for (std::size_t output = 0; output < gradients.size(); ++output)
    set_in_roundings(call.outputs[output], gradients[output], errors[output]);
}

}  // namespace gradgate
