// matmul and linear.

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/products/amx.hpp"
#include "optimized/cpu/rows/dense.hpp"
#include "optimized/cpu/rows/sums.hpp"
#include "reference/signatures/geometry.hpp"

namespace gradgate::cpu {
namespace {

Shape joined(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

// Matrices of one size, one after another.
template <class T>
struct Batch {
  Matrix<const T> first;
  std::int64_t size = first.rows.count * first.columns.count;

  Batch transposed() const { return {first.transposed()}; }
  Matrix<const T> operator[](std::int64_t item) const {
    return {first.data + item * size, first.rows, first.columns};
  }
};

template <class T>
void store_product(const Context& context, const Matrix<const T>& a, const Matrix<const T>& b,
                   const Matrix<T>& result) {
  if constexpr (std::is_same_v<T, Bf16>) {
    multiply_with_amx(context, a, b, result, Writing::overwrite);
  } else {
    multiply<T>(context, {a, b, result, Writing::overwrite});
  }
}

// The products are summed over the axes of the batch that the output lacks.
template <class T>
void store_products(const Context& context, const Shape& batch, const Batch<T>& a,
                    const Batch<T>& b, const View& output) {
  const std::int64_t count = plugin::product(batch);
  const std::int64_t rows = a.first.rows.count, columns = b.first.columns.count;
  const auto multiply_into = [&](T* products) {
    const bool shares_items = count >= context.threads;
    const Context alone = context.single_threaded();
    for_each_item(shares_items ? context : alone, count, rows * b.size, [&](std::int64_t item) {
      store_product(shares_items ? alone : context, a[item], b[item],
                    Matrix<T>::dense(products + item * rows * columns, rows, columns));
    });
  };
  if (output.size() == count * rows * columns) {
    const Result<T> result(context, output);
    multiply_into(result.data());
    return result.commit();
  }
  if constexpr (std::is_floating_point_v<T>) {
    std::vector<T> products(count * rows * columns);
    multiply_into(products.data());
    store_sums<T>(context, view_of(products.data(), joined(batch, rows, columns)), output);
  }
}

template <class T>
void batched_product(const Context& context, const Arguments& given) {
  const auto as_left = [](const View& a) { return a.with_unit_axes(0, a.rank() == 1 ? 1 : 0); };
  const auto as_right = [](const View& b) { return b.with_unit_axes(1, b.rank() == 1 ? 1 : 0); };
  const View left = as_left(given.inputs[0]);
  const View right = as_right(given.inputs[1]);
  const Shape batch = broadcast_shape({left.shape.begin(), left.shape.end() - 2},
                                      {right.shape.begin(), right.shape.end() - 2}, "b");
  const std::int64_t rows = left.shape[left.rank() - 2], inner = left.shape.back(),
                     columns = right.shape.back();
  const Source<T> a_data(context, left.broadcast_to(joined(batch, rows, inner)));
  const Source<T> b_data(context, right.broadcast_to(joined(batch, inner, columns)));
  const Batch<T> a{Matrix<const T>::dense(a_data.data(), rows, inner)};
  const Batch<T> b{Matrix<const T>::dense(b_data.data(), inner, columns)};
  if (!given.is_backward) return store_products(context, batch, a, b, given.outputs[0]);
  const Source<T> dy_data(context, given.dy);
  const Batch<T> dy{Matrix<const T>::dense(dy_data.data(), rows, columns)};
  store_products(context, batch, dy, b.transposed(), as_left(given.outputs[0]));
  store_products(context, batch, a.transposed(), dy, as_right(given.outputs[1]));
}

template <class T>
void dense_layer(const Context& context, const Arguments& given) {
  const Shape& shape = given.inputs[1].shape;
  const std::int64_t rows = plugin::product({given.y_shape.begin(), given.y_shape.end() - 1});
  const Source<T> x_data(context, given.inputs[0]), weight_data(context, given.inputs[1]);
  const Batch<T> x{Matrix<const T>::dense(x_data.data(), rows, shape[1])};
  const Batch<T> weight{Matrix<const T>::dense(weight_data.data(), shape[0], shape[1])};
  if (given.is_backward) {
    const Source<T> dy_data(context, given.dy);
    const Batch<T> dy{Matrix<const T>::dense(dy_data.data(), rows, shape[0])};
    store_products(context, {}, dy, weight, given.outputs[0]);
    store_products(context, {}, dy.transposed(), x, given.outputs[1]);
    if (!given.outputs[2].is_absent()) store_sums<Computed<T>>(context, given.dy, given.outputs[2]);
    return;
  }
  const Result<T> y(context, given.outputs[0]);
  const Source<Computed<T>> bias(context, given.inputs[2], {shape[0]}, 0);
  const auto sums = Matrix<T>::dense(y.data(), rows, shape[0]);
  if constexpr (std::is_same_v<T, Bf16>) {
    multiply_with_amx(context, x.first, weight.first.transposed(), sums, Writing::overwrite,
                      bias.data());
  } else {
    for (std::int64_t row = 0; row < rows; ++row) {
      std::copy_n(bias.data(), shape[0], y.data() + row * shape[0]);
    }
    multiply<T>(context, {x.first, weight.first.transposed(), sums, Writing::add});
  }
  y.commit();
}

template <class T>
void run_product(const Context& context, const Arguments& given) {
  given.op == "linear" ? dense_layer<T>(context, given) : batched_product<T>(context, given);
}

// Only AMX takes Bf16 as it is, and only where no products are added up afterwards.
void run_bf16_product(const Context& context, const Arguments& given) {
  const Shape &a = given.inputs[0].shape, &b = given.inputs[1].shape;
  const bool is_plain =
      a.size() >= 2 && b.size() >= 2 &&
      (given.op == "linear" || std::equal(a.begin(), a.end() - 2, b.begin(), b.end() - 2));
  const std::int64_t rows = !is_plain              ? 0
                            : given.op == "linear" ? plugin::product({a.begin(), a.end() - 1})
                                                   : a[a.size() - 2];
  const bool suits = is_plain && suits_amx(context.target, rows, a.back(), given.y_shape.back());
  (suits ? run_product<Bf16> : run_product<float>)(context, given);
}

}  // namespace

void matrix_product(const Context& context, const gradgate_call& call) {
  run_in_type(context.with_rounded_factors(is_bf16(call.dtype)), call, run_product<float>,
              run_product<double>, run_bf16_product);
}

}  // namespace gradgate::cpu
