// Matrix products in every scalar, which convolutions and attention are made of too.
#pragma once

#include <span>

#include "reference/numerics/call.hpp"
#include "reference/numerics/sum.hpp"
#include "reference/ops/family/indexing.hpp"

namespace gradgate {

template <class Scalar>
struct Product {
  Matrix<Sum<Scalar>> sums;
  Matrix<const Scalar> a, b;
  const char* has_term =
      nullptr;  // If set, whether each element of a takes part, laid out as a is.

  bool takes(std::size_t row, std::size_t step) const {
    return has_term == nullptr || has_term[a.rows[row] + a.columns[step]] != 0;
  }
};

template <class Scalar>
void add_term_by_term(const Product<Scalar>& product) {
  for (std::size_t row = 0; row < product.a.rows.size(); ++row) {
    for (std::size_t column = 0; column < product.b.columns.size(); ++column) {
      Sum<Scalar>& sum = product.sums(row, column);
      if constexpr (kCarriesBound<Scalar>) {
        if (needs_partial_sums() && sum.is_unbounded()) continue;  // See sums_for.
      }
      for (std::size_t step = 0; step < product.a.columns.size(); ++step) {
        if (product.takes(row, step))
          sum.add_product(product.a(row, step), product.b(step, column));
      }
    }
  }
}

template <class Scalar>
void add_product(const Product<Scalar>& product) {
  add_term_by_term(product);
}

// Blocked and vectorised: about twenty times as fast, and equal up to the order of additions.
template <>
void add_product(const Product<Bounded<double>>& product);
template <>
void add_product(const Product<Bounded<Extended>>& product);

}  // namespace gradgate
