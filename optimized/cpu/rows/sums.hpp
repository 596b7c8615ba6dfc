// Sums over any axes, which read their terms once and in the order of memory.
#pragma once

#include <functional>

#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {

// Gives up to kPiece terms in row-major order, as Pieces::read does.
template <class T>
using Terms = std::function<const T*(std::int64_t start, std::int64_t count, T* buffer)>;

// Gives whether every sum is finite.
template <class T>
bool store_sums(const Context& context, const Shape& shape, const std::vector<bool>& summed,
                const Terms<T>& terms, const View& output, double divisor = 1);

template <class T>
bool store_sums(const Context& context, const View& terms, const std::vector<bool>& summed,
                const View& output, double divisor = 1) {
  const Pieces<T> pieces(context, terms);
  return store_sums<T>(context, terms.shape, summed, std::bind_front(&Pieces<T>::read, &pieces),
                       output, divisor);
}

// The gradient of such sums.
template <class T>
void spread_evenly(const Context& context, const View& dy, const std::vector<bool>& summed,
                   const View& output, double divisor);

// The axes along which the output is broadcast to a tensor of this rank.
std::vector<bool> broadcast_axes(std::int64_t rank, const View& output);

template <class T>
void store_sums(const Context& context, const View& terms, const View& output) {
  store_sums<T>(context, terms, broadcast_axes(terms.rank(), output), output);
}

}  // namespace gradgate::cpu
