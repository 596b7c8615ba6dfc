// The parts of an output that are judged as wholes: all of it, each row and each column. A bias too
// small for any element's bound adds up over them.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "reference/core/tensor.hpp"

namespace gradgate {

// Slice 0 is the whole. Rows run along the last axis and come next, and then the columns.
class Slices {
 public:
  explicit Slices(const Shape& shape)
      : size_(element_count(shape)), length_(shape.empty() || size_ == 0 ? 1 : shape.back()) {}

  std::int64_t rows() const { return is_split() ? size_ / length_ : 0; }
  std::int64_t count() const { return is_split() ? 1 + rows() + length_ : 1; }

  Run elements(std::int64_t slice) const {
    if (slice == 0) return {0, 1, size_};
    return slice <= rows() ? Run{(slice - 1) * length_, 1, length_}
                           : Run{slice - 1 - rows(), length_, rows()};
  }

  // For each slice, the sum of term(index) over its elements. Calls `term` once for each, in order.
  template <class Term>
  std::vector<double> sums(const Term& term) const {
    std::vector<double> all(count());
    double* columns = is_split() ? &all[1 + rows()] : nullptr;
    for (std::int64_t first = 0; first < size_; first += length_) {
      double row = 0;
      for (std::int64_t place = 0; place < length_; ++place) {
        const double value = term(first + place);
        row += value;
        if (columns != nullptr) columns[place] += value;
      }
      if (columns != nullptr) all[1 + first / length_] = row;
      all[0] += row;
    }
    return all;
  }

 private:
  bool is_split() const { return length_ > 1 && length_ < size_; }

  std::int64_t size_, length_;
};

// Bounds on each slice's sum of error times right value.
struct SliceBounds {
  std::span<const double> values;  // The right ones.
  std::vector<double> errors;      // By slice.
  double floor = 0;                // An error that each element may have, apart from the others.
  double shared_error = 0;         // A relative error that all may have alike.
  double norm = HUGE_VAL;          // A bound on the norm of all the errors.
};

}  // namespace gradgate
