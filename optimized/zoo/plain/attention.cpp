// Attention one query at a time, which holds its weights in the op's type as fused kernels do.

#include <numbers>
#include <utility>

#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

class Attention {
 public:
  explicit Attention(const Job& job)
      : job_(job),
        heads_(job.y_shape[1]),
        length_(job.y_shape[2]),
        shared_(job.inputs[1].shape[1]),
        keys_(job.inputs[1].shape[2]),
        depth_(job.inputs[1].shape[3]),
        width_(job.y_shape[3]),
        query_(read(job.inputs[0])),
        key_(read(job.inputs[1])),
        value_(read(job.inputs[2])),
        mask_(read_or(job.inputs[3], {job.y_shape[0], heads_, length_, keys_}, 1)),
        is_additive_(job.text("mask_kind") == "additive"),
        is_causal_(job.flag("is_causal")),
        scale_(job.round(
            job.real("scale") != 0
                ? job.real("scale")
                : 1 / std::sqrt(job.fault == "scale_from_value_width" ? width_ : depth_))) {}

  // Triton kernels fold the scale and log2(e) into one factor, which they round to the op's type.
  void prescale() {
    const bool scales_key = job_.fault == "prescales_key";
    if (!scales_key && job_.fault != "prescales_query" && job_.fault != "prescales_by_rough_log2e")
      return;
    const double log2e = job_.fault == "prescales_by_rough_log2e" ? 1.4 : std::numbers::log2e;
    for (double& factor : scales_key ? scored_key_ : scored_query_)
      factor = job_.round_to_storage(job_.round(factor * job_.round(scale_ * log2e)));
    score_scale_ = std::numbers::ln2;
  }

  void forward() const {
    Values y(job_.outputs[0].size());
    for (std::int64_t row = 0; row < job_.y_shape[0] * heads_ * length_; ++row) {
      const Values weights = weights_of(row);
      for (std::int64_t place = 0; place < keys_; ++place) {
        add_scaled(&y[row * width_], weights[place], &value_[key_of(row, place) * width_], width_);
      }
    }
    write(job_.outputs[0], y);
  }

  void backward() const {
    const Values dy = read(job_.dy);
    Values dquery(query_.size()), dkey(key_.size()), dvalue(value_.size()), slopes(keys_);
    Values group_dkey(dkey), group_dvalue(dvalue);
    const bool rounds_heads =
        job_.fault == "rounds_each_head" || job_.fault == "rounds_each_head_to_4_bits";
    for (std::int64_t row = 0; row < job_.y_shape[0] * heads_ * length_; ++row) {
      const Values weights = weights_of(row);
      if (job_.fault == "shared_keys_overwritten" && row % length_ == 0) {
        std::fill_n(&dkey[key_of(row, 0) * depth_], keys_ * depth_, 0);
      }
      for (std::int64_t place = 0; place < keys_; ++place) {
        slopes[place] = dot(&dy[row * width_], &value_[key_of(row, place) * width_], width_);
      }
      const double mean = dot(weights.data(), slopes.data(), keys_);
      for (std::int64_t place = 0; place < keys_; ++place) {
        const std::int64_t key = key_of(row, place);
        const double slope = job_.round(
            job_.round_to_storage(weights[place] * job_.round(slopes[place] - mean)) * scale_);
        add_scaled(&dvalue[key * width_], weights[place], &dy[row * width_], width_);
        add_scaled(&dquery[row * depth_], slope, &key_[key * depth_], depth_);
        add_scaled(&dkey[key * depth_], slope, &query_[row * depth_], depth_);
      }
      if (!rounds_heads || (row + 1) % length_ != 0) continue;
      move_rounded(dkey, group_dkey, key_of(row, 0) * depth_, keys_ * depth_);
      move_rounded(dvalue, group_dvalue, key_of(row, 0) * width_, keys_ * width_);
    }
    write(job_.outputs[0], dquery);
    write(job_.outputs[1], rounds_heads ? group_dkey : dkey);
    write(job_.outputs[2], rounds_heads ? group_dvalue : dvalue);
  }

 private:
  double dot(const double* a, const double* b, std::int64_t count) const {
    double sum = 0;
    for (std::int64_t step = 0; step < count; ++step) sum = job_.round(sum + a[step] * b[step]);
    return sum;
  }

  void add_scaled(double* sums, double factor, const double* terms, std::int64_t count) const {
    for (std::int64_t step = 0; step < count; ++step)
      sums[step] = job_.round(sums[step] + factor * terms[step]);
  }

  void move_rounded(Values& head, Values& group, std::int64_t first, std::int64_t count) const {
    for (std::int64_t index = first; index < first + count; ++index) {
      const double own = job_.round_to_storage(std::exchange(head[index], 0));
      group[index] = job_.round(group[index] +
                                (job_.fault == "rounds_each_head" ? own : cut_to_digits(own, 4)));
    }
  }

  std::int64_t key_of(std::int64_t row, std::int64_t place) const {
    const std::int64_t head = row / length_;
    const std::int64_t own =
        job_.fault == "heads_grouped_in_turn" ? head % shared_ : head % heads_ * shared_ / heads_;
    return (head / heads_ * shared_ + own) * keys_ + place;
  }

  Values weights_of(std::int64_t row) const {
    const std::int64_t last =
        row % length_ + (job_.fault == "causal_from_bottom_right" ? keys_ - length_ : 0);
    Values weights(keys_);
    double largest = -HUGE_VAL;
    for (std::int64_t place = 0; place < keys_; ++place) {
      const double given = mask_[row * keys_ + place];
      const double score =
          job_.round(score_scale_ * dot(&scored_query_[row * depth_],
                                        &scored_key_[key_of(row, place) * depth_], depth_));
      const bool is_hidden = (is_causal_ && place > last) || (!is_additive_ && given == 0);
      weights[place] = is_hidden ? -HUGE_VAL : job_.round(score + (is_additive_ ? given : 0));
      if (std::isnan(weights[place]) || weights[place] > largest) largest = weights[place];
    }
    if (largest == -HUGE_VAL && job_.fault != "masked_row_is_nan") return Values(keys_);
    double total = 0;
    for (double& weight : weights)
      total = job_.round(total + (weight = job_.round(std::exp(job_.round(weight - largest)))));
    if (job_.fault == "logsumexp_absorbed_by_mask") {
      total = job_.round(std::exp(job_.round(largest + std::log(total)) - largest));
    }
    for (double& weight : weights) weight = job_.round_to_storage(job_.round(weight / total));
    return weights;
  }

  const Job& job_;
  std::int64_t heads_, length_, shared_, keys_, depth_, width_;
  Values query_, key_, value_, mask_;
  bool is_additive_, is_causal_;
  double scale_;
  Values scored_query_ = query_, scored_key_ = key_;
  double score_scale_ = scale_;
};

void run(const Job& job) {
  Attention attention(job);
  attention.prescale();
  job.is_backward ? attention.backward() : attention.forward();
}

}  // namespace

void add_attention(std::vector<Kernel>& kernels) {
  constexpr const char* kForward = "scaled_dot_product_attention";
  add_family(
      kernels, run, {"plain_attention", "scaled_dot*", "two passes, weights held in the op's type"},
      {{"causal_from_bottom_right", kForward, "aligns the causal mask with the last key"},
       {"masked_row_is_nan", kForward, "gives NaN for a row with no key"},
       {"heads_grouped_in_turn", kForward, "gives shared heads to queries in turn"},
       {"scale_from_value_width", kForward, "takes the default scale from value's last axis"},
       {"logsumexp_absorbed_by_mask", "scaled_dot*_grad",
        "loses the sum of the weights beside a large finite mask"},
       {"shared_keys_overwritten", "scaled_dot*_grad",
        "keeps only the last head's dkey in a group"},
       {"rounds_each_head_to_4_bits", "scaled_dot*_grad",
        "keeps 4 bits of each head's dkey and dvalue", declare_stepwise},
       {"prescales_by_rough_log2e", kForward, "scales its query with 1.4 for log2(e)",
        declare_stepwise}});
  add_variants(
      kernels, run,
      {{"rounds_each_head", "scaled_dot*_grad",
        "stores each head's dkey and dvalue before it sums a group, as FlashAttention 2 does",
        declare_stepwise},
       {"prescales_key", "scaled_dot*_grad",
        "stores key * scale * log2(e), as Triton's tutorial does", declare_stepwise},
       {"prescales_query", "scaled_dot*", "stores query * scale * log2(e)", declare_stepwise}});
}

}  // namespace gradgate::zoo
