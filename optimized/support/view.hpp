// A tensor's layout as a value that can be broadcast, sliced and reordered without touching its
// data.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "gradgate/backend.h"

namespace gradgate::plugin {

using Shape = std::vector<std::int64_t>;

std::int64_t product(const Shape& shape);

struct View {
  void* data = nullptr;
  gradgate_dtype dtype{};
  Shape shape;
  Shape strides;
  std::string_view name;

  static View of(const gradgate_operand& operand);
  static View dense(const void* data, gradgate_dtype dtype, const Shape& shape);
  static View absent(gradgate_dtype dtype) { return dense(nullptr, dtype, {0}); }

  std::int64_t size() const { return product(shape); }
  std::int64_t rank() const { return std::ssize(shape); }
  bool is_absent() const { return shape == Shape{0}; }  // How an optional input is left out.
  bool is_dense() const;

  View broadcast_to(const Shape& wanted) const;
  View with_unit_axes(std::size_t place, std::size_t count) const;  // Inserted before that axis.
  View permuted(const Shape& order) const;
  View with_last(const std::vector<bool>& axes) const;  // Those axes last, in their order.
  // The step may be zero or negative.
  View sliced(std::size_t axis, std::int64_t first, std::int64_t count,
              std::int64_t step = 1) const;
};

// Evenly spaced elements of two views, as offsets from their data.
struct Run {
  std::int64_t length;
  std::int64_t first, first_stride;
  std::int64_t second, second_stride;
};

// Walks two views of one shape in row-major order, joining axes that continue one another in both.
class Runs {
 public:
  Runs(const View& first, const View& second);

  template <class Visit>
  void for_each(Visit visit) const {
    Shape position(outer_.size());
    Run run = inner_;
    for (std::int64_t left = count_; left > 0; --left) {
      visit(run);
      for (std::size_t axis = 0; axis < outer_.size(); ++axis) {
        const bool wraps = ++position[axis] == outer_[axis].length;
        const std::int64_t steps = wraps ? 1 - outer_[axis].length : 1;
        run.first += steps * outer_[axis].first_stride;
        run.second += steps * outer_[axis].second_stride;
        if (!wraps) break;
        position[axis] = 0;
      }
    }
  }

 private:
  Run inner_{1, 0, 1, 0, 1};
  std::vector<Run> outer_;  // The innermost first.
  std::int64_t count_ = 0;
};

// Copies the bits of each element. The views have one shape and one type.
void copy(const View& from, const View& to);

}  // namespace gradgate::plugin
