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

// Works on a block of one head's queries at a time. Rows of scores are padded to whole vectors.
class ScreenedAttention {
 public:
  ScreenedAttention(const ScreenCall& call, std::size_t first)
      : query_(*call.inputs[first].plain_tensor()),
        key_(*call.inputs[first + 1].plain_tensor()),
        value_(*call.inputs[first + 2].plain_tensor()),
        mask_(*call.inputs[first + 3].plain_tensor()),
        shape_(call.inputs[first].shape()),
        depth_(shape_[3]),
        width_(call.inputs[first + 2].shape()[3]),
        all_keys_(call.inputs[first + 1].shape()[2]),
        heads_in_group_(shape_[1] / call.inputs[first + 1].shape()[1]),
        pitch_(all_keys_ / kVectorWidth * kVectorWidth + 2 * kVectorWidth),
        most_queries_(std::min(shape_[2], std::clamp<std::int64_t>(kScores / pitch_, 1, kQueries))),
        scale_(call.attributes.real("scale") != 0 ? call.attributes.real("scale")
                                                  : 1 / std::sqrt(static_cast<double>(depth_))),
        stored_roundings_(unit_roundoff(call.inputs[first].dtype()) / active_model.roundoff),
        is_causal_(call.attributes.boolean("is_causal")),
        weights_(most_queries_ * pitch_),
        sum_roundings_(query_.size() / depth_) {
    if (is_absent(mask_.shape())) return;
    Shape rows = mask_.shape();
    mask_length_ = std::exchange(rows.back(), 1);
    mask_rows_ = broadcast_offsets(rows, {shape_[0], shape_[1], shape_[2], 1});
  }

  bool is_finite() const { return query_.is_finite() && key_.is_finite() && value_.is_finite(); }

  void forward(Output<Bounded<double>>& output) {
    const DoubleArray y(std::ssize(sum_roundings_) * width_), magnitudes(y.size()), moved(y.size());
    while (read_next_block()) {
      const Slab rows(first_row_, count_, width_), keyed(first_key_, keys_, width_);
      const Matrix<const double> p{scores_.grid(), weights_.data()}, v{keyed.grid(), value_.data()};
      multiply_add({rows.grid(), y.data()}, p, v);
      for (const Heavy& one : heavy_) {
        const std::int64_t start = (first_row_ + one.place) * width_;
        const double weight = std::exchange(weights_[one.place * pitch_ + one.key], 0);
        for (std::int64_t column = 0; column < width_; ++column) {
          const double value = value_[(first_key_ + one.key) * width_ + column];
          magnitudes[start + column] += weight * std::fabs(value);
          moved[start + column] += weight * (kExponentialRoundings + one.score_roundings) *
                                   std::fabs(value - y[start + column]);
        }
      }
      add_magnitudes({rows.grid(), magnitudes.data()}, p, v, sample(keys_));
    }
    if (!y.is_finite()) return;
    set_screened(output, y, [&, u = active_model.roundoff](std::int64_t index) {
      const double summing = sum_roundings_[index / width_];
      const double each = summing + kWeightRoundings + stored_roundings_ + kProductRoundings;
      return u * (each * magnitudes[index] + summing * std::fabs(y[index]) + moved[index]);
    });
  }

  void backward(const DoubleArray& dy, std::span<Output<Bounded<double>>> outputs) {
    const auto zeros = [&] {
      return std::array{DoubleArray(query_.size()), DoubleArray(key_.size()),
                        DoubleArray(value_.size())};
    };
    const std::array gradients = zeros(), errors = zeros();
    const DoubleArray slopes(weights_.size()), slope_errors(weights_.size());
    const DoubleArray weighted_dy(dy.size());
    while (read_next_block()) {
      const Slab queries(first_row_, count_, depth_), keys(first_key_, keys_, depth_);
      const Slab rows(first_row_, count_, width_), values(first_key_, keys_, width_);
      const auto of = [](const Slab& slab, const DoubleArray& array) {
        return Matrix<const double>{slab.grid(), array.data()};
      };
      std::fill_n(slopes.data(), count_ * pitch_, 0);
      multiply_add({scores_.grid(), slopes.data()}, of(rows, dy), of(values, value_).transposed());
      const std::vector<double> dp_roundings = errors_of_heavy_dp(dy);
      for (std::int64_t place = 0; place < count_; ++place) {
        const std::int64_t start = (first_row_ + place) * width_;
        find_slopes(place, dp_roundings[place], &slopes[place * pitch_],
                    &slope_errors[place * pitch_]);
        add_scaled_magnitudes(&weighted_dy[start], weight_roundings(place) + kProductRoundings,
                              &dy[start], width_);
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
                     of(rows, weighted_dy), sample(count_));
    }
    if (!std::ranges::all_of(gradients, &DoubleArray::is_finite)) return;
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      set_screened(outputs[output], gradients[output], [&, u = active_model.roundoff](auto index) {
        return u * errors[output][index];
      });
    }
  }

 private:
  struct Heavy {
    std::int64_t place, key;
    double score_roundings;
  };

  static constexpr std::int64_t kScores = 1 << 18;
  static constexpr std::int64_t kQueries = 192;

  // A causal mask leaves the last keys few terms, so those are all taken.
  Offsets sample(std::int64_t terms) const {
    return sample_of_terms(terms, std::clamp<std::int64_t>(terms / 16, 1, 8), is_causal_ ? 16 : 0);
  }

  double weight_roundings(std::int64_t place) const {
    return sum_roundings_[first_row_ + place] + kRecomputedWeightRoundings + stored_roundings_;
  }

  bool read_next_block() {
    first_row_ += count_;
    if (first_row_ == std::ssize(sum_roundings_)) return false;
    const std::int64_t position = first_row_ % shape_[2];
    count_ = std::min(shape_[2] - position, most_queries_);
    first_key_ = first_row_ / shape_[2] / heads_in_group_ * all_keys_;
    keys_ = is_causal_ ? std::min(all_keys_, position + count_) : all_keys_;
    heavy_.clear();
    scores_.rows = spaced_offsets(count_, pitch_);
    scores_.columns = spaced_offsets(keys_, 1);
    std::fill_n(weights_.data(), count_ * pitch_, 0);
    multiply_add({scores_.grid(), weights_.data()},
                 {Slab(first_row_, count_, depth_).grid(), query_.data()},
                 {Slab(first_key_, keys_, depth_).grid().transposed(), key_.data()});
    for (std::int64_t place = 0; place < count_; ++place) {
      double* scores = &weights_[place * pitch_];
      const std::int64_t seen = scale_and_mask(first_row_ + place, scores);
      note_sum(seen);
      sum_roundings_[first_row_ + place] = expected_roundings(static_cast<double>(seen));
      seen == 0 ? void(std::fill_n(scores, pitch_, 0)) : normalise(place, scores);
    }
    return true;
  }

  // Returns the number of keys that the row sees. The others get -inf.
  std::int64_t scale_and_mask(std::int64_t row, double* scores) const {
    const std::int64_t end = is_causal_ ? std::min(keys_, row % shape_[2] + 1) : keys_;
    vectorised([scores, end, scale = scale_] {
      for (std::int64_t key = 0; key < end; key += kVectorWidth) {
        store_doubles(load_doubles(scores + key) * scale, scores + key);
      }
    });
    std::fill(scores + end, scores + keys_ + kVectorWidth, -HUGE_VAL);
    std::int64_t seen = end;
    for (std::int64_t key = 0; !mask_rows_.empty() && key < end; ++key) {
      const double given = mask_.get(mask_rows_[row] * mask_length_ + key % mask_length_);
      scores[key] += is_real(mask_.dtype()) ? given : given != 0 ? 0 : -HUGE_VAL;
      seen -= scores[key] == -HUGE_VAL ? 1 : 0;
    }
    return seen;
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
    // result.
    const double each =
        is_real(mask_.dtype()) ? 0 : 5 + expected_roundings(static_cast<double>(depth_));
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
        const Doubles weights = load_doubles(p + key) * scale;
        const Doubles centred = load_doubles(slopes + key) - mean;
        store_doubles(weights * centred, slopes + key);
        store_doubles(magnitudes_of(weights) * (each * magnitudes_of(centred) + mean_roundings),
                      errors + key);
      }
    });
  }

  DoubleArray query_, key_, value_;
  const Tensor& mask_;
  Shape shape_;  // Of query.
  std::int64_t depth_, width_, all_keys_, heads_in_group_, pitch_, most_queries_;
  double scale_;
  double stored_roundings_;  // One rounding to the op's type, in those of f32.
  bool is_causal_;
  Offsets mask_rows_;
  std::int64_t mask_length_ = 1;

  std::int64_t first_row_ = 0, count_ = 0;  // The block's queries,
  std::int64_t first_key_ = 0, keys_ = 0;   // and the keys that any of them may see.
  Slab scores_{0, 0, 0};
  DoubleArray weights_;
  std::vector<Heavy> heavy_;
  std::vector<double> sum_roundings_;  // For each query.
};

bool has_usable_mask(const Tensor& mask) {
  for (std::int64_t index = 0; index < mask.size(); ++index) {
    if (!(mask.get(index) < HUGE_VAL)) return false;
  }
  return true;
}

}  // namespace

void screen_attention(ScreenCall& call, bool is_backward) {
  if (!VisibleKeys(call.attributes, 1, 1).is_plain() || call.attributes.real("soft_cap") != 0)
    return;
  ScreenedAttention attention(call, is_backward ? 1 : 0);
  if (!attention.is_finite() || !has_usable_mask(*call.inputs.back().plain_tensor())) return;
  if (!is_backward) return attention.forward(call.outputs[0]);
  const DoubleArray dy(*call.inputs[0].plain_tensor());
  if (dy.is_finite()) attention.backward(dy, call.outputs);
}

}  // namespace gradgate
