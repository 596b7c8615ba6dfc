// Attention in blocks of queries, whose scores stay in cache and are never stored whole.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/ops/softmax_kernels.hpp"
#include "optimized/cpu/products/matrix.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/runtime/scratch.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::int64_t kMostQueries = 64;  // Few enough for one serial sum.
constexpr std::int64_t kMostScores = 1 << 18;
constexpr std::int64_t kRowAlignment = 16;

// The keys from `first` to before `end`.
struct KeySpan {
  std::int64_t first, end;
};

// For each query, as the attributes have it.
std::vector<KeySpan> visible_keys(const Arguments& given) {
  const std::int64_t length = given.y_shape[2], keys = given.inputs[1].shape[2];
  Shape query_ends = given.integers("query_starts"), key_ends = given.integers("key_starts");
  if (key_ends.empty()) key_ends = query_ends;
  query_ends.push_back(length);
  key_ends.push_back(keys);
  const std::int64_t window = given.integer("window") > 0 ? given.integer("window") : length + keys;
  const std::int64_t ahead = given.flag("is_causal") ? 1 : window;
  std::vector<KeySpan> spans;
  std::int64_t first = 0;
  for (std::size_t sequence = 0; sequence < query_ends.size(); ++sequence) {
    const std::int64_t count = std::min(query_ends[sequence], length) - std::ssize(spans);
    const std::int64_t end = std::min(key_ends[sequence], keys);
    const std::int64_t start = given.text("causal_alignment") == "last" ? end - count : first;
    for (std::int64_t diagonal = start; diagonal < start + count; ++diagonal) {
      spans.push_back({std::clamp(diagonal - window + 1, first, end),
                       std::clamp(diagonal + ahead, first, end)});
    }
    first = end;
  }
  return spans;
}

template <class T>
class Attention {
 public:
  Attention(const Context& context, const Arguments& given)
      : alone_(context.single_threaded()),
        query_(context, given.inputs[0]),
        key_(context, given.inputs[1]),
        value_(context, given.inputs[2]),
        mask_data_(context, given.inputs[3]),
        dy_(context, given.dy),
        heads_(given.y_shape[1]),
        group_(heads_ / given.inputs[1].shape[1]),
        length_(given.y_shape[2]),
        keys_(given.inputs[1].shape[2]),
        depth_(given.inputs[0].shape[3]),
        width_(given.y_shape[3]),
        // An odd number of cache lines, so that a column does not fall into few sets.
        pitch_((divide_up(keys_, kRowAlignment) | 1) * kRowAlignment),
        block_(std::clamp<std::int64_t>(kMostScores / pitch_, 1, kMostQueries)),
        mask_(view_of(mask_data_.data(), given.inputs[3].shape)
                  .broadcast_to({given.y_shape[0], heads_, length_, keys_})),
        mask_kind_(given.text("mask_kind")),
        visible_(visible_keys(given)),
        cap_(static_cast<T>(given.real("soft_cap"))),
        scale_(
            static_cast<T>(given.real("scale") != 0 ? given.real("scale") : 1 / std::sqrt(depth_))),
        kernels_(SoftmaxKernels<T>::of(context.target)),
        squash_(context.target, "tanh(a * p)"),
        unsquash_(context.target, "a * (1 - b^2)") {}

  // Each of these takes all the heads that share one of key and value.
  void forward(std::int64_t shared, T* y) const {
    for_each_block(shared, [&](std::int64_t row, const Matrix<T>& weights, const T*) {
      multiply<T>(alone_,
                  {weights, rows(value_.data(), shared * keys_, weights.columns.count, width_),
                   rows(y, row, weights.rows.count, width_), Writing::overwrite});
    });
  }

  void backward(std::int64_t shared, T* dquery, T* dkey, T* dvalue) const {
    const std::int64_t first_key = shared * keys_;
    std::fill_n(dkey + first_key * depth_, keys_ * depth_, T(0));
    std::fill_n(dvalue + first_key * width_, keys_ * width_, T(0));
    const Scratch<T> scratch(block_ * pitch_), values(width_ * pitch_);
    transpose(value_.data() + first_key * width_, width_, values.data());
    for_each_block(shared, [&](std::int64_t row, const Matrix<T>& weights, const T* squashed) {
      const std::int64_t count = weights.rows.count, seen = weights.columns.count;
      const Matrix<T> slopes = padded(scratch.data(), count, seen);
      const Matrix<const T> dy = rows(dy_.data(), row, count, width_);
      multiply<T>(alone_,
                  {weights.transposed(), dy, rows(dvalue, first_key, seen, width_), Writing::add});
      multiply<T>(alone_, {dy, padded(values.data(), width_, seen), slopes, Writing::overwrite});
      for (std::int64_t start = 0; start < count * pitch_; start += pitch_) {
        T* line = slopes.data + start;
        kernels_.gradient(weights.data + start, line, seen, scale_, line, false);
        if (cap_ != 0) unsquash_.map({{line, squashed + start}}, seen, line);
      }
      multiply<T>(alone_, {slopes, rows(key_.data(), first_key, seen, depth_),
                           rows(dquery, row, count, depth_), Writing::overwrite});
      multiply<T>(alone_, {slopes.transposed(), rows(query_.data(), row, count, depth_),
                           rows(dkey, first_key, seen, depth_), Writing::add});
    });
  }

 private:
  template <class Element>
  static Matrix<Element> rows(Element* data, std::int64_t first, std::int64_t count,
                              std::int64_t size) {
    return Matrix<Element>::dense(data + first * size, count, size);
  }

  Matrix<T> padded(T* data, std::int64_t count, std::int64_t keys) const {
    return {data, {count, pitch_}, {keys}};
  }

  // Once for a head, so that every block packs it by whole vectors.
  void transpose(const T* keyed, std::int64_t size, T* result) const {
    for (std::int64_t key = 0; key < keys_; ++key) {
      for (std::int64_t step = 0; step < size; ++step) result[step * pitch_ + key] = *keyed++;
    }
  }

  // Calls visit(the block's first row of query, its weights for the keys that it may see,
  // and the tanh of its scores if they are capped).
  template <class Visit>
  void for_each_block(std::int64_t shared, const Visit& visit) const {
    const Scratch<T> scratch(block_ * pitch_), keys(depth_ * pitch_),
        squashed(cap_ == 0 ? 0 : block_ * pitch_);
    transpose(key_.data() + shared * keys_ * depth_, depth_, keys.data());
    for (std::int64_t head = shared * group_; head < (shared + 1) * group_; ++head) {
      for (std::int64_t first = 0; first < length_; first += block_) {
        const std::int64_t count = std::min(block_, length_ - first), row = head * length_ + first;
        const std::int64_t seen = std::min(
            keys_,
            divide_up(std::max<std::int64_t>(visible_[first + count - 1].end, 1), kRowAlignment) *
                kRowAlignment);
        const Matrix<T> scores = padded(scratch.data(), count, seen);
        multiply<T>(alone_, {rows(query_.data(), row, count, depth_),
                             padded(keys.data(), depth_, seen), scores, Writing::overwrite});
        for (std::int64_t place = 0; place < count; ++place) {
          T* line = scores.data + place * pitch_;
          if (cap_ != 0)
            squash_.map({{line}, {scale_ / cap_}}, seen, squashed.data() + place * pitch_);
          weigh(head, first + place, cap_ == 0 ? line : squashed.data() + place * pitch_, line,
                seen);
        }
        visit(row, scores, squashed.data());
      }
    }
  }

  // Turns a query's dot products, or their tanh, into its weights.
  void weigh(std::int64_t head, std::int64_t query, const T* products, T* line,
             std::int64_t seen) const {
    // A positive scale can wait until the largest is subtracted.
    const bool scales_first = mask_kind_ != "none" || cap_ != 0 || !(scale_ > 0);
    if (scales_first) kernels_.scale(products, seen, cap_ == 0 ? scale_ : cap_, line, false);
    if (mask_kind_ != "none") apply_mask(head, query, line, seen);
    std::fill_n(line, visible_[query].first, -HUGE_VALF);
    std::fill(line + visible_[query].end, line + seen, -HUGE_VALF);
    const T largest = kernels_.largest(line, seen);
    const double total = kernels_.exponentials(line, seen, largest == -HUGE_VALF ? 0 : largest,
                                               scales_first ? 1 : scale_, line);
    kernels_.scale(line, seen, static_cast<T>(total == 0 ? 0 : 1 / total), line, false);
  }

  void apply_mask(std::int64_t head, std::int64_t query, T* scores, std::int64_t seen) const {
    const Shape& strides = mask_.strides;
    const std::int64_t start =
        head / heads_ * strides[0] + head % heads_ * strides[1] + query * strides[2];
    const bool is_additive = mask_kind_ == "additive";
    for (std::int64_t key = 0; key < seen; ++key) {
      const T given = mask_data_[start + key * strides[3]];
      scores[key] = is_additive ? scores[key] + given : given == 0 ? -HUGE_VALF : scores[key];
    }
  }

  Context alone_;
  Source<T> query_, key_, value_, mask_data_, dy_;
  std::int64_t heads_, group_, length_, keys_, depth_, width_, pitch_, block_;
  View mask_;
  std::string_view mask_kind_;
  std::vector<KeySpan> visible_;
  T cap_, scale_;
  SoftmaxKernels<T> kernels_;
  RowRule<T> squash_, unsquash_;
};

template <class T>
void run_attention(const Context& context, const Arguments& given) {
  const Attention<T> op(context, given);
  std::vector<Result<T>> results;
  for (const View& output : given.outputs) results.emplace_back(context, output);
  // The heads that share keys stay in one task, since they add to the same gradients.
  const Shape& key = given.inputs[1].shape;
  for_each_item(context, key[0] * key[1], given.y_shape[2] * key[2], [&](std::int64_t shared) {
    given.is_backward ? op.backward(shared, results[0].data(), results[1].data(), results[2].data())
                      : op.forward(shared, results[0].data());
  });
  for (const Result<T>& result : results) result.commit();
}

}  // namespace

void attention(const Context& context, const gradgate_call& call) {
  run_in_type(context.with_rounded_factors(is_bf16(call.dtype)), call, run_attention<float>,
              run_attention<double>);
}

}  // namespace gradgate::cpu
