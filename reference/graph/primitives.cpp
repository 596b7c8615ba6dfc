#include "reference/graph/primitives.hpp"

#include <cmath>
#include <numeric>
#include <optional>

#include "reference/graph/exponential.hpp"
#include "reference/graph/product.hpp"
#include "reference/numerics/precise.hpp"

namespace gradgate::graph {
namespace {

template <class Real>
constexpr bool kIsDouble = std::is_same_v<Real, double>;

// An overflow here would look like a true infinity, and could hide in a finite result.
template <class Real>
Real unless_overflowed(const Real& result, const Real& argument) {
  const bool overflows = std::isinf(static_cast<long double>(result)) &&
                         std::isfinite(static_cast<long double>(argument));
  return overflows ? Real(std::nan("")) : result;
}

// False, with nothing written, unless every argument is in the range of `exponentials`.
bool fast_exponentials(const double* a, std::int64_t count, double* result) {
  constexpr double kRange = 690;
  return count % kVectorWidth == 0 && vectorised([=] {
           Flags is_outside{};
           for (std::int64_t place = 0; place < count; place += kVectorWidth) {
             const Doubles x = load_doubles(a + place);
             is_outside |= ~((magnitudes_of(x) < kRange) | (x < -2 * kRange));
           }
           if (is_any(is_outside)) return false;
           for (std::int64_t place = 0; place < count; place += kVectorWidth) {
             store_doubles(exponentials(load_doubles(a + place)), result + place);
           }
           return true;
         });
}

template <class Real>
void apply_function(Primitive primitive, const Real* a, std::int64_t count, Real* result) {
  using std::atan, std::cos, std::erf, std::exp, std::expm1, std::floor, std::log, std::log1p,
      std::sin, std::sqrt, std::tanh;
  const auto map = [=](const auto& function) { std::transform(a, a + count, result, function); };
  switch (primitive) {
    case Primitive::negate:
      return map([](const Real& x) { return -x; });
    case Primitive::exp:
      if constexpr (kIsDouble<Real>) {
        if (fast_exponentials(a, count, result)) return;
      }
      return map([](const Real& x) { return unless_overflowed<Real>(exp(x), x); });
    case Primitive::expm1:
      return map([](const Real& x) { return unless_overflowed<Real>(expm1(x), x); });
    case Primitive::log:
      return map([](const Real& x) { return log(x); });
    case Primitive::log1p:
      return map([](const Real& x) { return log1p(x); });
    case Primitive::sqrt:
      return map([](const Real& x) { return sqrt(x); });
    case Primitive::tanh:
      return map([](const Real& x) { return tanh(x); });
    case Primitive::sigmoid:
      return map([](const Real& x) { return Real(1.0) / (Real(1.0) + exp(-x)); });
    case Primitive::erf:
      return map([](const Real& x) { return erf(x); });
    case Primitive::sin:
      return map([](const Real& x) { return sin(x); });
    case Primitive::cos:
      return map([](const Real& x) { return cos(x); });
    case Primitive::atan:
      return map([](const Real& x) { return atan(x); });
    case Primitive::floor:
      return map([](const Real& x) { return floor(x); });
    default:
      std::copy_n(a, count, result);
  }
}

template <class Real>
void apply_pair(Primitive primitive, const Real* a, const Real* b, std::int64_t count,
                Real* result) {
  using std::pow;
  const auto map = [=](const auto& function) { std::transform(a, a + count, b, result, function); };
  switch (primitive) {
    case Primitive::add:
      return map(std::plus());
    case Primitive::subtract:
      return map(std::minus());
    case Primitive::multiply:
      return map(std::multiplies());
    case Primitive::divide:
      return map(std::divides());
    case Primitive::power:
      return map([](const Real& x, const Real& y) -> Real {
        return x == 0.0 ? pow(x, y) : unless_overflowed<Real>(pow(x, y), x + y);
      });
    case Primitive::maximum:
      return map([](const Real& x, const Real& y) { return x >= y || is_unordered(x) ? x : y; });
    case Primitive::equal:
    case Primitive::near:
      return map([](const Real& x, const Real& y) { return x == y ? 1.0 : 0.0; });
    case Primitive::step:
      return map([](const Real& x, const Real& y) { return x > y ? 1.0 : x == y ? 0.5 : 0.0; });
    default:
      return map([](const Real& x, const Real& y) { return x < y ? 1.0 : 0.0; });
  }
}

template <class Real>
void compute_pointwise(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result,
                       const AfterChunk& after, std::int64_t start, std::int64_t end) {
  std::array<std::optional<Reader<Real>>, 3> readers;
  const std::size_t arity = node.operands.size();
  for (std::size_t place = 0; place < arity; ++place) {
    readers[place].emplace(node.operands[place], buffers[node.operands[place].node], start);
  }
  const auto apply = [&](std::int64_t first, std::int64_t count) {
    const Real* a = readers[0]->read(count);
    Real* out = &result[first];
    if (node.primitive == Primitive::quantize) {
      return void(std::transform(a, a + count, out, [&](const Real& x) {
        return Real(round_to(node.dtype, static_cast<double>(x)));
      }));
    }
    if (arity == 1) return apply_function(node.primitive, a, count, out);
    const Real* b = readers[1]->read(count);
    if (arity == 2) return apply_pair(node.primitive, a, b, count, out);
    const Real* c = readers[2]->read(count);
    for (std::int64_t place = 0; place < count; ++place) {
      const Real chosen = b[place], otherwise = c[place];
      out[place] = a[place] == 0.0 ? otherwise : chosen;
    }
  };
  for_each_chunk(end - start, [&](std::int64_t done, std::int64_t count) {
    apply(start + done, count);
    if (after) after(start + done, count);
  });
}

template <class Real>
void compute_gather(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result) {
  const Buffer<Real>& source = buffers[node.operands[0].node];
  const auto size = static_cast<double>(source.size());
  Cursor cursor(node.operands[0]);
  Reader index(node.operands[1], buffers[node.operands[1].node]);
  std::array<std::int64_t, kChunk> offsets;
  for_each_chunk(node.size, [&](std::int64_t first, std::int64_t count) {
    cursor.read_offsets(count, offsets.data());
    const Real* moves = index.read(count);
    for (std::int64_t place = 0; place < count; ++place) {
      const double offset = static_cast<double>(offsets[place]) + static_cast<double>(moves[place]);
      result[first + place] = offset >= 0 && offset < size
                                  ? source[static_cast<std::int64_t>(offset)]
                                  : Real(std::nan(""));
    }
  });
}

template <class Real>
void add_run(const Real* terms, const Run& run, Real* sums) {
  if (run.stride == 1)
    return void(
        std::transform(terms, terms + run.count, sums + run.first, sums + run.first, std::plus()));
  if (run.stride == 0)
    return void(sums[run.first] = std::reduce(terms, terms + run.count, sums[run.first]));
  for (std::int64_t place = 0; place < run.count; ++place)
    sums[run.index(place)] = sums[run.index(place)] + terms[place];
}

template <class Real>
void add_parts(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result) {
  for (std::size_t part = 0; part < node.operands.size(); ++part) {
    Reader terms(node.operands[part], buffers[node.operands[part].node]);
    Cursor target(node.targets[part]);
    for_each_chunk(node.targets[part].size(), [&](std::int64_t, std::int64_t count) {
      const Real* next = terms.read(count);
      for (const Real* end = next + count; next != end;) {
        const Run run = target.next(end - next);
        add_run(next, run, result.data());
        next += run.count;
      }
    });
  }
}

// A product's axes, sorted into those of a batch of matrix products c += a * b.
struct MatrixProducts {
  enum Role : std::uint8_t { batch, rows, columns, terms };
  enum Operand : std::uint8_t { a, b, c };

  std::array<std::array<Offsets, 3>, 4> offsets;  // By role and operand.

  explicit MatrixProducts(const Node& node) {
    const std::array<const View*, 3> views = {&node.operands[a], &node.operands[b],
                                              node.targets.data()};
    for (auto& role : offsets) role.fill({0});
    for (const Operand operand : {a, b, c}) offsets[batch][operand] = {views[operand]->offset};
    for (std::size_t axis = 0; axis < views[c]->shape.size(); ++axis) {
      const auto lacks = [&](Operand operand) { return views[operand]->strides[axis] == 0; };
      const Role role = lacks(c) ? terms : lacks(b) ? rows : lacks(a) ? columns : batch;
      for (const Operand operand : {a, b, c}) {
        Offsets longer;
        longer.reserve(offsets[role][operand].size() * views[c]->shape[axis]);
        for (const std::int64_t outer : offsets[role][operand]) {
          for (std::int64_t place = 0; place < views[c]->shape[axis]; ++place) {
            longer.push_back(outer + place * views[operand]->strides[axis]);
          }
        }
        offsets[role][operand] = std::move(longer);
      }
    }
  }

  template <class Element>
  Matrix<Element> matrix(Operand operand, Element* data, std::size_t item) const {
    return {{offsets[operand == b ? terms : rows][operand],
             offsets[operand == a ? terms : columns][operand]},
            data + offsets[batch][operand][item]};
  }
};

template <class Real>
void add_products(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result) {
  constexpr std::size_t kFewestBlocked = 8;  // Elements of c.
  if (node.targets[0].size() == 0) return;
  const MatrixProducts products(node);
  for (std::size_t item = 0; item < products.offsets[MatrixProducts::batch][0].size(); ++item) {
    const auto a =
        products.matrix<const Real>(MatrixProducts::a, buffers[node.operands[0].node].data(), item);
    const auto b =
        products.matrix<const Real>(MatrixProducts::b, buffers[node.operands[1].node].data(), item);
    const auto c = products.matrix<Real>(MatrixProducts::c, result.data(), item);
    if constexpr (kIsDouble<Real>) {
      if (c.rows.size() * c.columns.size() >= kFewestBlocked) {
        multiply_add(c, a, b);
        continue;
      }
    }
    for (std::size_t row = 0; row < c.rows.size(); ++row) {
      for (std::size_t column = 0; column < c.columns.size(); ++column) {
        Real total = c(row, column);
        for (std::size_t term = 0; term < b.rows.size(); ++term)
          total = total + a(row, term) * b(term, column);
        c(row, column) = total;
      }
    }
  }
}

template <class Real>
void compute_reduction(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result) {
  Real* data = result.data();
  const bool takes_maxima = node.primitive == Primitive::scatter_max;
  std::fill_n(data, node.size, Real(takes_maxima ? -HUGE_VAL : 0.0));
  if (node.primitive == Primitive::sum) return add_parts(node, buffers, result);
  if (node.primitive == Primitive::product) return add_products(node, buffers, result);
  const bool is_in_range = for_each_term(node, buffers, [=](std::int64_t offset, const Real& term) {
    Real& own = data[offset];
    own = !takes_maxima ? own + term : term > own || is_unordered(term) ? term : own;
  });
  if (!is_in_range) std::fill_n(data, node.size, Real(std::nan("")));
}

template <class Real>
void compute_whole(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result) {
  if (node.primitive == Primitive::constant)
    return void(std::ranges::copy(node.values, result.data()));
  if (node.primitive == Primitive::iota) {
    for (std::int64_t place = 0; place < node.size; ++place)
      result[place] = static_cast<double>(place);
    return;
  }
  if (node.primitive == Primitive::gather) return compute_gather(node, buffers, result);
  if (node.primitive >= Primitive::sum) return compute_reduction(node, buffers, result);

  const std::int64_t length = node.operands[0].shape.back();
  const Buffer<Real> rows = dense_copy(node.operands[0], buffers[node.operands[0].node]);
  if (node.primitive == Primitive::argsort) return sort_rows(rows, length, result, std::less());
  for (std::int64_t start = 0; start < node.size; start += length) {
    std::partial_sum(&rows[start], &rows[start] + length, &result[start]);
  }
}

}  // namespace

template <class Real>
void compute(const Node& node, const Buffers<Real>& buffers, const Buffer<Real>& result,
             const AfterChunk& after) {
  if (node.size == 0) return;
  if (is_pointwise(node.primitive)) {
    return share_chunks(node.size, [&](std::int64_t first, std::int64_t end) {
      compute_pointwise(node, buffers, result, after, first, end);
    });
  }
  compute_whole(node, buffers, result);
  if (after) for_all_chunks(node.size, after);
}

template <class Real>
Buffers<Real> outputs_of(const Graph& graph, Buffers<Real> inputs) {
  const std::vector<std::size_t> last = last_uses(graph);
  Buffers<Real> buffers = std::move(inputs);
  buffers.resize(graph.nodes.size());
  for (std::size_t index = graph.inputs.size(); index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (last[index] == 0) continue;
    buffers[index] = Buffer<Real>(node.size);
    compute(node, buffers, buffers[index]);
    for (const View& operand : node.operands) {
      if (last[operand.node] == index) buffers[operand.node] = {};
    }
  }
  Buffers<Real> outputs;
  for (const Port& output : graph.outputs)
    outputs.push_back(dense_copy(output.view, buffers[output.view.node]));
  return outputs;
}

template void compute(const Node&, const Buffers<double>&, const Buffer<double>&,
                      const AfterChunk&);
template Buffers<long double> outputs_of(const Graph&, Buffers<long double>);
template Buffers<Precise> outputs_of(const Graph&, Buffers<Precise>);

}  // namespace gradgate::graph
