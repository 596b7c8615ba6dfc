// What each primitive computes, in double, long double or Precise.
#pragma once

#include <functional>

#include "reference/graph/cursor.hpp"

namespace gradgate::graph {

// Whether it is NaN, in any type that compares.
template <class Real>
bool is_unordered(const Real& x) {
  return !(x <= x);  // NOLINT(misc-redundant-expression)
}

template <class Real>
using Buffers = std::vector<Buffer<Real>>;  // By node.

// Is told of each chunk of a result once it is complete, while it may still be in the cache.
// Several threads may call it at once.
using AfterChunk = std::function<void(std::int64_t first, std::int64_t count)>;

// Fills `result`, for any node but an input. An index out of range gives NaN, and so does a
// function that overflows Real.
template <class Real>
void compute(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result,
             const AfterChunk& after = {});

// Dense and in order.
template <class Real>
Buffers<Real> outputs_of(const Graph& graph, Buffers<Real> inputs);

// Calls visit(offset, term) for each term of a sum or a scatter. False if an index is out of range.
template <class Real, class Visit>
bool for_each_term(const Node& node, const Buffers<Real>& buffers, const Visit& visit) {
  bool is_in_range = true;
  for (std::size_t part = 0; part < node.targets.size(); ++part) {
    const View& moves = node.operands[node.primitive == Primitive::sum ? part : 1];
    Reader terms(node.operands[part], buffers[node.operands[part].node]),
        index(moves, buffers[moves.node]);
    Cursor target(node.targets[part]);
    std::array<std::int64_t, kChunk> offsets;
    for_each_chunk(node.targets[part].size(), [&](std::int64_t, std::int64_t count) {
      target.read_offsets(count, offsets.data());
      const Real* values = terms.read(count);
      const Real* moved = node.primitive == Primitive::sum ? nullptr : index.read(count);
      for (std::int64_t place = 0; place < count; ++place) {
        if (moved != nullptr) {
          const double offset =
              static_cast<double>(offsets[place]) + static_cast<double>(moved[place]);
          if (!(offset >= 0 && offset < static_cast<double>(node.size))) {
            is_in_range = false;
            continue;
          }
          offsets[place] = static_cast<std::int64_t>(offset);
        }
        visit(offsets[place], values[place]);
      }
    });
  }
  return is_in_range;
}

// Sets each row of `result` to the places of that row's keys, smallest first and NaN last. `before`
// orders the places of equal keys.
template <class Real, class Before>
void sort_rows(const Buffer<Real>& keys, std::int64_t length, const Buffer<Real>& result,
               const Before& before) {
  std::vector<std::int64_t> order(length);
  for (std::int64_t start = 0; start < keys.size(); start += length) {
    for (std::int64_t place = 0; place < length; ++place) order[place] = start + place;
    std::ranges::sort(order, [&](std::int64_t a, std::int64_t b) {
      const bool a_is_nan = is_unordered(keys[a]), b_is_nan = is_unordered(keys[b]);
      if (a_is_nan != b_is_nan) return b_is_nan;
      return keys[a] < keys[b] || (!(keys[b] < keys[a]) && before(a, b));
    });
    for (std::int64_t place = 0; place < length; ++place) {
      result[start + place] = static_cast<double>(order[place] - start);
    }
  }
}

}  // namespace gradgate::graph
