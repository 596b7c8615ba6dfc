#include "optimized/cpu/rows/sums.hpp"

#include <array>
#include <cmath>
#include <numeric>

namespace gradgate::cpu {
namespace {

// Terms are added in a tree with this many branches, so that equal ones do not drift.
constexpr std::int64_t kBranches = 16;

// A run of axes that are all summed, between those before it and those after it.
struct Block {
  std::int64_t outer, length, inner;
};

template <class T>
std::vector<T> row_sums(const Context& context, const Block& block, const Terms<T>& terms) {
  const RowRule<T> plain(context.target, "a");
  const std::int64_t length = block.length;
  std::vector<T> sums(block.outer);
  const std::int64_t rows = std::max<std::int64_t>(kPiece / length, 1);
  for_each_item(context, divide_up(block.outer, rows), rows * length, [&](std::int64_t item) {
    alignas(kCacheLine) std::array<T, kPiece> buffer;
    if (length > kPiece) {
      CompensatedSum total;
      for (std::int64_t done = 0; done < length; done += kPiece) {
        const std::int64_t count = std::min(kPiece, length - done);
        total.add(plain.total(terms(item * length + done, count, buffer.data()), count));
      }
      sums[item] = static_cast<T>(total.value());
      return;
    }
    const std::int64_t first = item * rows, count = std::min(rows, block.outer - first);
    const T* row = terms(first * length, count * length, buffer.data());
    for (std::int64_t step = 0; step < count; ++step, row += length) {
      sums[first + step] = static_cast<T>(
          length <= kBranches ? std::accumulate(row, row + length, 0.0) : plain.total(row, length));
    }
  });
  return sums;
}

// One level of the tree. It cuts the summed axes into bands of `left` rows, and adds the bands.
template <class T>
std::vector<T> folded(const Context& context, const Block& block, std::int64_t left,
                      const Terms<T>& terms) {
  const RowRule<T> add(context.target, "add");
  const std::int64_t band = left * block.inner, whole = block.length * block.inner;
  const std::int64_t pieces = divide_up(band, kPiece);
  std::vector<T> sums(block.outer * band);
  for_each_item(context, block.outer * pieces, whole / pieces, [&](std::int64_t item) {
    alignas(kCacheLine) std::array<T, kPiece> buffer;
    const std::int64_t outer = item / pieces, first = item % pieces * kPiece;
    T* total = sums.data() + outer * band + first;
    for (std::int64_t start = first; start < whole; start += band) {
      const std::int64_t count = std::min({kPiece, band - first, whole - start});
      add.map({{total, terms(outer * whole + start, count, buffer.data())}, {1}}, count, total);
    }
  });
  return sums;
}

}  // namespace

std::vector<bool> broadcast_axes(std::int64_t rank, const View& output) {
  std::vector<bool> axes(rank, true);
  for (std::int64_t axis = 0; axis < output.rank(); ++axis)
    axes[rank - output.rank() + axis] = output.shape[axis] == 1;
  return axes;
}

template <class T>
bool store_sums(const Context& context, const Shape& shape, const std::vector<bool>& summed,
                const Terms<T>& terms, const View& output, double divisor) {
  std::vector<T> sums;
  Terms<T> left = terms;
  const auto keep = [&](std::vector<T> shorter) {
    sums = std::move(shorter);
    left = [&sums](std::int64_t start, std::int64_t, T*) { return sums.data() + start; };
  };
  Block block{plugin::product(shape), 1, 1};
  if (block.outer == 0) keep(std::vector<T>(output.size()));
  for (std::size_t axis = shape.size(); block.outer > 0 && axis-- > 0;) {
    block.outer /= shape[axis];
    (summed[axis] ? block.length : block.inner) *= shape[axis];
    while (block.length > 1 && (axis == 0 || !summed[axis - 1])) {
      const std::int64_t rows = block.inner == 1 ? 1 : divide_up(block.length, kBranches);
      keep(block.inner == 1 ? row_sums(context, block, left) : folded(context, block, rows, left));
      block.length = rows;
    }
  }
  const Pieces<T> result(context, output);
  bool is_finite = true;
  for_each_piece(context.single_threaded(), output.size(), [&](auto start, auto count) {
    std::array<T, kPiece> buffer;
    const T* values = left(start, count, buffer.data());
    for (std::int64_t step = 0; step < count; ++step) {
      is_finite &= std::isfinite(values[step]);
      buffer[step] = divisor == 1 ? values[step] : static_cast<T>(values[step] / divisor);
    }
    result.write(start, count, buffer.data());
  });
  return is_finite;
}

template <class T>
void spread_evenly(const Context& context, const View& dy, const std::vector<bool>& summed,
                   const View& output, double divisor) {
  const Source<T> upstream(context, dy);
  std::vector<T> shares(upstream.data(), upstream.data() + dy.size());
  for (T& share : shares) share = static_cast<T>(share / divisor);
  Shape kept = output.shape;
  for (std::size_t axis = 0; axis < kept.size(); ++axis) kept[axis] = summed[axis] ? 1 : kept[axis];
  const Pieces<T> from(context, view_of(shares.data(), kept).broadcast_to(output.shape));
  const Pieces<T> dx(context, output);
  for_each_piece(context, output.size(), [&](auto start, auto count) {
    alignas(kCacheLine) std::array<T, kPiece> buffer;
    dx.write(start, count, from.read(start, count, dx.place(start, buffer.data())));
  });
}

template void spread_evenly<float>(const Context&, const View&, const std::vector<bool>&,
                                   const View&, double);
template void spread_evenly<double>(const Context&, const View&, const std::vector<bool>&,
                                    const View&, double);
template bool store_sums<float>(const Context&, const Shape&, const std::vector<bool>&,
                                const Terms<float>&, const View&, double);
template bool store_sums<double>(const Context&, const Shape&, const std::vector<bool>&,
                                 const Terms<double>&, const View&, double);

}  // namespace gradgate::cpu
