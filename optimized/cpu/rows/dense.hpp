// Whole tensors as dense rows of the type that a kernel computes in, for kernels that read them in
// no fixed order. One that already is so is not copied.
#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>
#include <vector>

#include "optimized/cpu/rows/kernels.hpp"
#include "optimized/cpu/rows/pieces.hpp"
#include "optimized/cpu/runtime/compensated_sum.hpp"
#include "optimized/cpu/runtime/context.hpp"
#include "optimized/cpu/runtime/stream_writer.hpp"
#include "optimized/support/arguments.hpp"

namespace gradgate::cpu {

using plugin::Arguments;
using plugin::read_indices;
using plugin::Shape;
using plugin::View;

template <class T>
View view_of(const T* data, const Shape& shape) {
  constexpr std::uint8_t kCode = std::is_integral_v<T> ? GRADGATE_TYPE_INT : GRADGATE_TYPE_FLOAT;
  return View::dense(data, {kCode, 8 * sizeof(T), 1}, shape);
}

// An input. A bool becomes 0 or 1.
template <class T>
class Source {
 public:
  Source(const Context& context, const View& view);
  // Broadcast to the shape, or all `usual` if it is absent.
  Source(const Context& context, const View& optional, const Shape& shape, T usual);

  const T* data() const { return data_; }
  T operator[](std::int64_t index) const { return data_[index]; }

 private:
  std::unique_ptr<T[]> copy_;
  const T* data_;
};

// An output, which is complete after commit.
template <class T>
class Result {
 public:
  Result(const Context& context, const View& view);

  T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }
  void commit() const;

 private:
  Pieces<T> pieces_;
  std::int64_t size_;
  std::unique_ptr<T[]> copy_;
  T* data_;
};

using Totals = std::vector<CompensatedSum>;

template <class T>
void store_totals(const Context& context, const Totals& totals, const View& output);

// Calls body(index) for each, on several threads if there is enough work.
template <class Body>
void for_each_item(const Context& context, std::int64_t count, std::int64_t item_size,
                   const Body& body) {
  const std::int64_t batch = 1 + kTaskElements / std::max<std::int64_t>(item_size, 1);
  context.run((count + batch - 1) / batch, [&](std::int64_t task) {
    for (auto index = task * batch; index < std::min(count, (task + 1) * batch); ++index)
      body(index);
    finish_streams();
  });
}

// The rows along some axes of a tensor, once those axes are moved last.
struct RowLayout {
  std::vector<bool> axes;
  std::int64_t count = 1;
  std::int64_t length = 1;

  RowLayout(const Shape& shape, std::vector<bool> chosen) : axes(std::move(chosen)) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      (axes[axis] ? length : count) *= shape[axis];
  }
  explicit RowLayout(const Arguments& given) : RowLayout(given.inputs[0].shape, given.axes()) {}
};

// Runs one instance of a function template on the checked call: the double one for f64.
using Driver = void (*)(const Context&, const Arguments&);
inline void run_in_type(const Context& context, const gradgate_call& call, Driver single,
                        Driver twice) {
  (call.dtype.bits == 64 ? twice : single)(context, Arguments(call));
}

// Likewise, for an op that also has kernels that load and store Bf16.
inline void run_in_type(const Context& context, const gradgate_call& call, Driver single,
                        Driver twice, Driver stored) {
  run_in_type(context, call, is_bf16(call.dtype) ? stored : single, twice);
}

}  // namespace gradgate::cpu
