// embedding and index_select, which take whole rows, and gather and scatter_add.

#include <cstring>
#include <numeric>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

using plugin::Run;
using plugin::Runs;

// The indexed tensor as `tables` tables of `height` rows.
struct ChosenRows {
  std::int64_t tables, height, width;
  std::vector<std::int64_t> indices;

  explicit ChosenRows(const Arguments& given) {
    const Shape& shape = given.inputs[0].shape;
    const auto axis =
        shape.begin() + static_cast<std::ptrdiff_t>(given.has("axis") ? given.axis() : 0);
    tables = plugin::product({shape.begin(), axis});
    height = *axis;
    width = plugin::product({axis + 1, shape.end()});
    indices = read_indices(given.inputs[1], height);
  }
};

template <class T>
void copy_rows(const Context& context, const Arguments& given, const ChosenRows& rows) {
  const View &table = given.inputs[0], &output = given.outputs[0];
  const Pieces<T> x(context, table), y(context, output);
  const std::int64_t count = std::ssize(rows.indices), width = rows.width,
                     size = table.dtype.bits / 8;
  if (width == 0) return;
  const bool is_dense = table.is_dense() && output.is_dense();
  for_each_item(context, rows.tables * count, width, [&](std::int64_t row) {
    const std::int64_t start = (row / count * rows.height + rows.indices[row % count]) * width;
    if (!is_dense) return y.write(row * width, width, InputPiece(x, start, width).data());
    std::memcpy(static_cast<char*>(output.data) + row * width * size,
                static_cast<const char*>(table.data) + start * size, width * size);
  });
}

// Sorts the entries by their row, so that each row of the gradient is written once.
template <class T>
void sum_rows(const Context& context, const Arguments& given, const ChosenRows& rows) {
  const std::int64_t skipped = given.has("padding_index") ? given.integer("padding_index") : -1;
  const std::int64_t count = std::ssize(rows.indices), width = rows.width;
  std::vector<std::int64_t> firsts(rows.height + 1), entries(count);
  for (const std::int64_t row : rows.indices) ++firsts[row];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  for (std::int64_t entry = count; entry-- > 0;) entries[--firsts[rows.indices[entry]]] = entry;

  const Pieces<T> dy(context, given.dy), dx(context, given.outputs[0]);
  const RowRule<T> add(context.target, "add");
  constexpr std::int64_t kMostPlainTerms = 16;  // More are added with compensation.
  for_each_item(context, rows.tables * rows.height, width, [&](std::int64_t item) {
    const std::int64_t row = item % rows.height, first = firsts[row];
    const std::int64_t terms = row == skipped ? 0 : firsts[row + 1] - first;
    const OutputPiece sums(dx, item * width, width);
    fill_with(sums.data(), width, T(0));
    Totals totals(terms > kMostPlainTerms ? width : 0);
    for (std::int64_t term = 0; term < terms; ++term) {
      const InputPiece upstream(dy, (item / rows.height * count + entries[first + term]) * width,
                                width);
      add.map({{sums.data(), upstream.data()}, {1}}, width, sums.data());
      if (totals.empty() || ((term + 1) % kMostPlainTerms != 0 && term + 1 < terms)) continue;
      for (std::int64_t column = 0; column < width; ++column) {
        totals[column].add(sums.data()[column]);
        sums.data()[column] = term + 1 < terms ? 0 : static_cast<T>(totals[column].value());
      }
    }
    sums.commit();
  });
}

// Calls visit(an element of the indexed tensor, its place among those chosen), for dense tensors.
template <class Visit>
void for_each_chosen(const Arguments& given, const Visit& visit) {
  const View table = view_of<float>(nullptr, given.inputs[0].shape);
  const View& index = given.inputs[1];
  const std::size_t axis = given.axis();
  const std::vector<std::int64_t> indices = read_indices(index, table.shape[axis]);
  View others = table;
  others.shape = index.shape;
  others.strides[axis] = 0;
  Runs(others, view_of<float>(nullptr, index.shape)).for_each([&](const Run& run) {
    for (std::int64_t step = 0; step < run.length; ++step) {
      const std::int64_t place = run.second + step * run.second_stride;
      visit(run.first + step * run.first_stride + indices[place] * table.strides[axis], place);
    }
  });
}

template <class T>
void run_indexing(const Context& context, const Arguments& given) {
  if (given.op == "embedding" || given.op == "index_select") {
    const ChosenRows rows(given);
    return given.is_backward ? sum_rows<T>(context, given, rows)
                             : copy_rows<T>(context, given, rows);
  }
  const bool is_scatter = given.op == "scatter_add";
  if (is_scatter == given.is_backward) {
    const Source<T> table(context, is_scatter ? given.dy : given.inputs[0]);
    const Result<T> chosen(context, given.outputs.back());
    for_each_chosen(given, [&](auto element, auto place) { chosen[place] = table[element]; });
    chosen.commit();
    if (is_scatter) copy(given.dy, given.outputs[0]);
    return;
  }
  Totals totals(given.inputs[0].size());
  if (is_scatter) {
    const Source<T> x(context, given.inputs[0]);
    for (std::size_t element = 0; element < totals.size(); ++element)
      totals[element].add(x[element]);
  }
  const Source<T> terms(context, is_scatter ? given.inputs[2] : given.dy);
  for_each_chosen(given, [&](auto element, auto place) { totals[element].add(terms[place]); });
  store_totals<T>(context, totals, given.outputs[0]);
}

}  // namespace

void indexing(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_indexing<float>, run_indexing<double>);
}

}  // namespace gradgate::cpu
