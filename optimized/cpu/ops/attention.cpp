// Attention in tiles, with a running maximum, so that the scores are never stored whole; and rope.

#include <cmath>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/rows/matrix.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::int64_t kTile = 64;

template <class T>
class Attention {
 public:
  // Some queries of one head.
  struct Queries {
    std::int64_t head, first, count;
    std::array<T, kTile> shifts{}, totals{};  // Of each query's exponentials.
  };

  Attention(const Context& context, const Arguments& given)
      : length(given.inputs[0].shape[2]),
        keys(given.inputs[1].shape[2]),
        depth(given.inputs[0].shape[3]),
        width(given.y_shape[3]),
        group(given.inputs[0].shape[1] / given.inputs[1].shape[1]),
        query_(context, given.inputs[0]),
        key_(context, given.inputs[1]),
        value_(context, given.inputs[2]),
        mask_data_(context, given.inputs[3]),
        mask_(view_of(mask_data_.data(), given.inputs[3].shape)),
        heads_(given.y_shape[1]),
        mask_kind_(given.text("mask_kind")),
        is_causal_(given.flag("is_causal")),
        scale_(
            static_cast<T>(given.real("scale") != 0 ? given.real("scale") : 1 / std::sqrt(depth))),
        plain_(context.target, "a"),
        scaled_(context.target, "a * p"),
        product_(context.target, "mul"),
        centred_(context.target, "(a - p) * b"),
        exponentials_(context.target, "exp(a - p) * q") {
    mask_ = mask_.broadcast_to({given.y_shape[0], heads_, length, keys});
  }

  void forward(Queries& queries, T* y) const {
    std::fill_n(y, queries.count * width, T(0));
    std::array<T, kTile> largest;
    largest.fill(-HUGE_VALF);
    for_each_tile(queries, [&](std::int64_t first_key, std::int64_t count, T* scores) {
      for (std::int64_t row = 0; row < queries.count; ++row) {
        T* line = scores + row * count;
        const T earlier = largest[row];
        largest[row] = std::max(earlier, plain_.largest(line, count));
        const T shift = queries.shifts[row] = largest[row] == -HUGE_VALF ? 0 : largest[row];
        const T fading = std::exp(earlier - shift);
        exponentials_.map({{line}, {shift, 1}}, count, line);
        queries.totals[row] =
            queries.totals[row] * fading + static_cast<T>(plain_.sum({{line}}, count));
        scaled_.map({{y + row * width}, {fading}}, width, y + row * width);
      }
      add_product({scores, queries.count, count}, rows(value_, first_key, count, width), y);
    });
    for (std::int64_t row = 0; row < queries.count; ++row) {
      scaled_.map({{y + row * width}, {inverse_total(queries, row)}}, width, y + row * width);
    }
  }

  // Adds to the three gradients. dy and dquery begin at these queries.
  void backward(Queries& queries, const T* dy, T* dquery, T* dkey, T* dvalue) const {
    std::vector<T> y(queries.count * width), slopes(kTile * kTile);
    forward(queries, y.data());
    std::array<T, kTile> means{};
    for (std::int64_t row = 0; row < queries.count; ++row) {
      means[row] =
          static_cast<T>(product_.sum({{dy + row * width, y.data() + row * width}}, width));
    }
    const Matrix<T> upstream{dy, queries.count, width};
    for_each_tile(queries, [&](std::int64_t first_key, std::int64_t count, T* weights) {
      std::fill_n(slopes.begin(), queries.count * count, T(0));
      add_product(upstream, rows(value_, first_key, count, width).transposed(), slopes.data());
      for (std::int64_t row = 0; row < queries.count; ++row) {
        T* line = weights + row * count;
        T* slope = slopes.data() + row * count;
        exponentials_.map({{line}, {queries.shifts[row], inverse_total(queries, row)}}, count,
                          line);
        centred_.map({{slope, line}, {means[row]}}, count, slope);
      }
      scaled_.map({{slopes.data()}, {scale_}}, queries.count * count, slopes.data());
      const Matrix<T> score_slopes{slopes.data(), queries.count, count};
      add_product(Matrix<T>{weights, queries.count, count}.transposed(), upstream,
                  dvalue + first_key * width);
      add_product(score_slopes, rows(key_, first_key, count, depth), dquery);
      add_product(score_slopes.transposed(), rows_of(queries), dkey + first_key * depth);
    });
  }

  std::int64_t length, keys, depth, width, group;

 private:
  static Matrix<T> rows(const Source<T>& source, std::int64_t first, std::int64_t count,
                        std::int64_t size) {
    return {source.data() + first * size, count, size};
  }

  Matrix<T> rows_of(const Queries& queries) const {
    return rows(query_, queries.head * length + queries.first, queries.count, depth);
  }

  static T inverse_total(const Queries& queries, std::int64_t row) {
    return queries.totals[row] == 0 ? 0 : 1 / queries.totals[row];
  }

  // Calls visit(the first row of key, the number of keys, their masked scores).
  template <class Visit>
  void for_each_tile(const Queries& queries, const Visit& visit) const {
    const std::int64_t end = is_causal_ ? std::min(keys, queries.first + queries.count) : keys;
    std::vector<T> scores;
    for (std::int64_t first = 0; first < end; first += kTile) {
      const std::int64_t count = std::min(kTile, end - first);
      const std::int64_t first_key = queries.head / group * keys + first;
      scores.assign(queries.count * count, 0);
      add_product(rows_of(queries), rows(key_, first_key, count, depth).transposed(),
                  scores.data());
      scaled_.map({{scores.data()}, {scale_}}, std::ssize(scores), scores.data());
      for (std::int64_t row = 0; row < queries.count; ++row) {
        apply_mask(queries.head, queries.first + row, first, count, scores.data() + row * count);
      }
      visit(first_key, count, scores.data());
    }
  }

  void apply_mask(std::int64_t head, std::int64_t query, std::int64_t first, std::int64_t count,
                  T* scores) const {
    const Shape& strides = mask_.strides;
    const std::int64_t start =
        head / heads_ * strides[0] + head % heads_ * strides[1] + query * strides[2];
    const bool is_additive = mask_kind_ == "additive";
    const bool has_mask = mask_kind_ != "none";
    for (std::int64_t step = 0; step < count && has_mask; ++step) {
      const T given = mask_data_[start + (first + step) * strides[3]];
      scores[step] = is_additive ? scores[step] + given : given == 0 ? -HUGE_VALF : scores[step];
    }
    if (is_causal_)
      std::fill(scores + std::clamp<std::int64_t>(query + 1 - first, 0, count), scores + count,
                -HUGE_VALF);
  }

  Source<T> query_, key_, value_, mask_data_;
  View mask_;
  std::int64_t heads_;
  std::string_view mask_kind_;
  bool is_causal_;
  T scale_;
  RowRule<T> plain_, scaled_, product_, centred_, exponentials_;
};

template <class T>
void run_attention(const Context& context, const Arguments& given) {
  const Attention<T> op(context, given);
  const Source<T> dy(context, given.dy);
  std::vector<Result<T>> results;
  for (const View& output : given.outputs) {
    std::fill_n(results.emplace_back(context, output).data(), output.size(), T(0));
  }
  // The heads that share keys stay in one task, since they add to the same gradients.
  const Shape& key = given.inputs[1].shape;
  for_each_item(context, key[0] * key[1], op.length * op.keys, [&](std::int64_t shared) {
    for (std::int64_t head = shared * op.group; head < (shared + 1) * op.group; ++head) {
      for (std::int64_t first = 0; first < op.length; first += kTile) {
        typename Attention<T>::Queries queries{head, first, std::min(kTile, op.length - first)};
        const std::int64_t row = head * op.length + first;
        given.is_backward
            ? op.backward(queries, dy.data() + row * op.width, results[0].data() + row * op.depth,
                          results[1].data(), results[2].data())
            : op.forward(queries, results[0].data() + row * op.width);
      }
    }
  });
  for (const Result<T>& result : results) result.commit();
}

template <class T>
void run_rope(const Context& context, const Arguments& given) {
  const std::int64_t table = given.inputs[1].size();
  const std::int64_t pairs = given.inputs[1].shape[1];
  const bool is_interleaved = given.flag("interleaved");
  const auto half = [&](const View& view, std::int64_t which) {
    return view.sliced(view.rank() - 1, is_interleaved ? which : which * pairs, pairs,
                       is_interleaved ? 2 : 1);
  };
  const View& x = given.is_backward ? given.dy : given.inputs[0];
  const Source<T> first(context, half(x, 0)), second(context, half(x, 1));
  const Source<T> cosines(context, given.inputs[1]), sines(context, given.inputs[2]);
  // In place, both halves must be read before either is stored.
  std::vector<T> rotated(x.size());
  const RowRule<T> rule(context.target, "a * b + c * d * p");
  const T sign = given.is_backward ? -1 : 1;
  const std::int64_t size = x.size() / 2;
  for_each_item(context, table == 0 ? 0 : size / table, table, [&](std::int64_t item) {
    const T* u = first.data() + item * table;
    const T* v = second.data() + item * table;
    rule.map({{u, cosines.data(), v, sines.data()}, {-sign}}, table, rotated.data() + item * table);
    rule.map({{v, cosines.data(), u, sines.data()}, {sign}}, table,
             rotated.data() + size + item * table);
  });
  for (const std::int64_t which : {0, 1}) {
    const Result<T> result(context, half(given.outputs[0], which));
    std::copy_n(rotated.data() + which * size, size, result.data());
    result.commit();
  }
}

}  // namespace

void attention(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_attention<float>, run_attention<double>);
}

void rope(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_rope<float>, run_rope<double>);
}

}  // namespace gradgate::cpu
