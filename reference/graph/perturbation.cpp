// A sum of n terms t, with total z, errs by a rounding of each partial sum. In a random order their
// squares add up to about n (z^2 / 3 + sum t^2 / 2). The terms' own order counts if it is worse.

#include "reference/graph/perturbation.hpp"

#include <cmath>
#include <numeric>

#include "reference/core/recipe.hpp"
#include "reference/graph/decisions.hpp"

namespace gradgate::graph {
namespace {

// Equal terms round one way at each addition. Under the limit, the error of n terms has a part that
// grows as n over this.
constexpr double kDriftDivisor = 24;
// Where all of them are equal, every such sum drifts the same way, by up to half a rounding each.
constexpr double kEqualDriftDivisor = 12;
// A function's stated error is its worst, and the bound is many deviations wide.
constexpr double kTypicalShareOfFunctionError = 0.25;

bool is_function(Primitive one) {
  return (one >= Primitive::exp && one <= Primitive::atan) || one == Primitive::power;
}
bool is_arithmetic(Primitive one) { return one >= Primitive::exp && one <= Primitive::power; }
bool adds_terms(Primitive one) {
  return one == Primitive::scan || (one >= Primitive::sum && one != Primitive::scatter_max);
}

bool is_representable(const Buffer<double>& values, DType dtype) {
  // A double cannot show that f64 would round, so that too is held to f32's digits.
  const auto is_held = [=](double value) {
    return !std::isfinite(value) || round_to(dtype, value) == value;
  };
  return std::all_of(values.data(), values.data() + values.size(), is_held);
}

double terms_in_each(const View& target, std::int64_t size) {
  double terms = 1;
  for (std::size_t axis = 0; axis < target.shape.size(); ++axis) {
    if (target.strides[axis] == 0) terms *= static_cast<double>(target.shape[axis]);
  }
  return std::max(terms, static_cast<double>(target.size()) / static_cast<double>(size));
}

// Whether its elements repeat in windows, as those of an unfolded image do.
bool has_windows(const View& view) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != 0)
      axes.emplace_back(std::abs(view.strides[axis]), view.shape[axis]);
  }
  std::ranges::sort(axes);
  std::int64_t span = 1;
  return std::ranges::any_of(axes, [&](const auto& axis) {
    return axis.first < std::exchange(span, span + axis.first * (axis.second - 1));
  });
}

void add_fast_errors(Primitive one, const ErrorModel& model, Roundings& sizes) {
  if (one == Primitive::tanh)
    sizes.relative += kTypicalShareOfFunctionError * model.fast_tanh_error;
  if (one == Primitive::sigmoid)
    sizes.absolute += kTypicalShareOfFunctionError * model.fast_tanh_error / 2;
  if (is_function(one) && one != Primitive::exp && one != Primitive::sqrt &&
      one != Primitive::power)
    sizes.absolute += kTypicalShareOfFunctionError * model.fast_absolute_error;
}

bool sorts_three_equal_keys(const Node& sort, const Buffers<double>& buffers,
                            const Buffer<double>& order) {
  const Buffer<double> keys = dense_copy(sort.operands[0], buffers[sort.operands[0].node]);
  const std::int64_t length = sort.operands[0].shape.back();
  for (std::int64_t place = 0; place < sort.size; ++place) {
    const std::int64_t row = place - place % length;
    const auto key = [&](std::int64_t at) {
      return keys[row + static_cast<std::int64_t>(order[at])];
    };
    if (place >= row + 2 && key(place) == key(place - 2)) return true;
  }
  return false;
}

bool is_whole_copy(const Node& node, const Graph& graph) {
  return (node.primitive == Primitive::copy || node.primitive == Primitive::detach) &&
         node.operands[0].is_dense() && graph.nodes[node.operands[0].node].size == node.size;
}

}  // namespace

Perturbation::Perturbation(const Graph& graph, const Tensors& inputs, DType dtype)
    : graph_(graph),
      dtype_(dtype),
      last_uses_(last_uses(graph)),
      natures_(graph.nodes.size()),
      exact_(graph.nodes.size()),
      mirrored_(graph.nodes.size()),
      seen_(graph.nodes.size()) {
  // A narrower type's roundings, so magnified, would no longer be small.
  const bool narrows = std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.primitive == Primitive::round && node.dtype != DType::f64;
  });
  if (dtype == DType::f64) magnification_ = narrows ? 4 : 0x1p19;
  std::vector<bool> is_kept(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const View& operand : node.operands)
      is_kept[operand.node] = is_kept[operand.node] || is_decision(node.primitive);
  }
  Buffers<double> kept(graph.nodes.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (last_uses_[index] == 0) continue;
    const bool is_alias = is_whole_copy(node, graph);
    exact_[index] = is_alias ? exact_[node.operands[0].node] : allocate(node.size);
    if (node.primitive == Primitive::input) {
      if (node.size > 0) inputs[index].get({0, 1, node.size}, exact_[index].data());
    } else if (!is_alias) {
      compute(node, exact_, exact_[index]);
    }
    if (adds_terms(node.primitive) && !node.is_whole && node.size > 0) measure_sums(index);
    if (node.primitive == Primitive::argsort)
      has_wide_ties_ |= sorts_three_equal_keys(node, exact_, exact_[index]);
    natures_[index] = nature_of(index);
    if (is_kept[index] || natures_[index] == fixed || starts_from_exact(index) ||
        is_decision(node.primitive)) {
      kept[index] = exact_[index];
    }
    release_operands(index, exact_);
  }
  for (const Port& output : graph.outputs)
    exact_outputs_.push_back(dense_copy(output.view, exact_[output.view.node]));
  exact_ = std::move(kept);
}

Buffer<double> Perturbation::allocate(std::int64_t size) {
  const auto found = spare_.find(size);
  return found == spare_.end() ? Buffer<double>(size) : spare_.extract(found).mapped();
}

// Large buffers are used again, since fresh memory costs more than most steps.
void Perturbation::release(Buffer<double>& held) {
  constexpr std::int64_t kSmallestSpare = 1 << 13;
  const Buffer<double> buffer = std::exchange(held, {});
  if (buffer && !buffer.is_shared() && buffer.size() >= kSmallestSpare)
    spare_.emplace(buffer.size(), buffer);
}

void Perturbation::release_operands(std::size_t index, Buffers<double>& buffers) {
  for (const View& operand : graph_.nodes[index].operands) {
    if (last_uses_[operand.node] != index) continue;
    release(mirrored_[operand.node]);
    release(buffers[operand.node]);
  }
}

// In a long product of inputs, the sum's own errors outweigh theirs, so it need not be redone.
bool Perturbation::starts_from_exact(std::size_t index) const {
  constexpr double kFewestTerms = 16;
  const Node& node = graph_.nodes[index];
  const auto is_rounded = [&](const View& one) { return natures_[one.node] == rounded; };
  return node.operands.empty() ||
         (node.primitive == Primitive::product && sums_.contains(index) &&
          sums_.at(index).terms >= kFewestTerms && std::ranges::none_of(node.operands, is_rounded));
}

bool Perturbation::rounds(std::size_t index) const {
  const Node& node = graph_.nodes[index];
  return !node.is_whole && (is_arithmetic(node.primitive) || node.primitive == Primitive::round ||
                            sums_.contains(index));
}

Perturbation::Nature Perturbation::nature_of(std::size_t index) const {
  const Node& node = graph_.nodes[index];
  if (node.primitive == Primitive::input) return node.is_whole ? fixed : given;
  Nature most = fixed;
  for (const View& operand : node.operands) most = std::max(most, natures_[operand.node]);
  if (is_decision(node.primitive)) {
    const bool heeds_ties = node.primitive >= Primitive::less_at_kink;
    return most == rounded || (most == given && heeds_ties) || node.primitive == Primitive::argsort
               ? rounded
               : fixed;
  }
  if (node.primitive == Primitive::constant) {
    return node.is_whole || is_representable(exact_[index], DType::f32) ? fixed : rounded;
  }
  if (!rounds(index)) return most;
  // Arithmetic on constants, such as the place of a pixel, is often exact.
  const DType held = node.primitive == Primitive::round ? node.dtype
                     : dtype_ == DType::f64             ? DType::f32
                                                        : dtype_;
  return most == fixed && is_representable(exact_[index], held) ? fixed : rounded;
}

void Perturbation::measure_sums(std::size_t index) {
  const Node& node = graph_.nodes[index];
  const Buffer<double>& totals = exact_[index];
  SumSizes sizes{allocate(node.size)};
  const auto set = [&](std::int64_t place, double terms, double squares, double in_order) {
    const double in_any_order = terms * (totals[place] * totals[place] / 3 + squares / 2);
    sizes.squares[place] = terms <= 1 ? 0 : std::sqrt(std::max(in_any_order, in_order));
    sizes.terms = std::max(sizes.terms, terms);
    constexpr double kNearlyOne = 0.999;
    if (totals[place] * totals[place] > kNearlyOne * terms * squares)
      sizes.equal_terms = std::max(sizes.equal_terms, terms);
  };
  if (node.primitive == Primitive::product) {
    const Buffer<double>& squares = sizes.squares;
    for (const View& operand : node.operands) {
      const Buffer<double>& values = exact_[operand.node];
      seen_[operand.node] = allocate(values.size());
      std::transform(values.data(), values.data() + values.size(), seen_[operand.node].data(),
                     [](double x) { return x * x; });
    }
    compute(node, seen_, squares);
    for (const View& operand : node.operands) release(seen_[operand.node]);
    const double terms = std::max(terms_in_each(node.targets[0], node.size), 2.0);
    for (std::int64_t place = 0; place < node.size; ++place) set(place, terms, squares[place], 0);
  } else if (node.primitive == Primitive::scan) {
    const Buffer<double> terms = dense_copy(node.operands[0], exact_[node.operands[0].node]);
    const std::int64_t length = node.operands[0].shape.back();
    for (std::int64_t start = 0; start < node.size; start += length) {
      double squares = 0, in_order = 0;
      for (std::int64_t place = start; place < start + length; ++place) {
        set(place, static_cast<double>(place - start + 1), squares += terms[place] * terms[place],
            in_order += totals[place] * totals[place]);
      }
    }
  } else {
    struct Partial {
      double terms, total, squares, in_order;
      float last;
      std::uint32_t repeats;  // Runs of equal terms drift as a sum of them alone does.
    };
    const Buffer<Partial> partials(node.size, {});
    for_each_term(node, exact_, [data = partials.data()](std::int64_t offset, double term) {
      Partial& own = data[offset];
      own.total += term;
      const auto rounded_term = static_cast<float>(term);
      own = {own.terms + 1,
             own.total,
             own.squares + term * term,
             own.in_order + own.total * own.total,
             rounded_term,
             own.repeats + (rounded_term == own.last && rounded_term != 0 ? 1 : 0)};
    });
    for (std::int64_t place = 0; place < node.size; ++place) {
      set(place, partials[place].terms, partials[place].squares, partials[place].in_order);
      sizes.equal_terms = std::max<double>(sizes.equal_terms, partials[place].repeats);
    }
  }
  longest_sum_ = std::max(longest_sum_, static_cast<std::int64_t>(sizes.terms));
  if (sizes.terms > 1) sums_.emplace(index, sizes);
  release(sizes.squares);
}

// A kernel may start a sum from what the reference adds to it afterwards, such as a bias.
void Perturbation::allow_accumulating_into(const Node& addition, const ErrorModel& model,
                                           Roundings& sizes) const {
  for (const View& operand : addition.operands) {
    std::int32_t source = operand.node;
    while (graph_.nodes[source].primitive == Primitive::copy)
      source = graph_.nodes[source].operands[0].node;
    const auto sums = sums_.find(source);
    if (sums == sums_.end() || graph_.nodes[source].primitive != Primitive::product) continue;
    sizes.relative = std::max(
        sizes.relative, magnification_ * model.sum_roundoff * std::sqrt(sums->second.terms / 3));
    sizes.of_all +=
        magnification_ * model.sum_roundoff * 2 * sums->second.equal_terms / kEqualDriftDivisor;
  }
}

Roundings Perturbation::roundings_of(std::size_t index, const ErrorModel& model) const {
  const Node& node = graph_.nodes[index];
  const double scale = magnification_;
  Roundings sizes{model.roundoff, model.wide_underflow + model.underflow * model.roundoff};
  // A kernel's own steps round to 16 bits no more often than all of these do.
  if (model.bound != Bound::expected && model.roundoff >= unit_roundoff(DType::f16))
    sizes.relative /= kLimitSafetyFactor;
  if (!model.has_unlimited_range) sizes.largest = model.largest;
  if (node.primitive == Primitive::input) sizes = {model.sum_roundoff};
  if (is_function(node.primitive) && model.function_roundoff > model.roundoff) {
    sizes.relative =
        std::max(sizes.relative, kTypicalShareOfFunctionError * model.function_roundoff);
  }
  // Formulas such as 1 - y lose a small exponential beside 1.
  const bool saturates = node.primitive == Primitive::exp || node.primitive == Primitive::sigmoid;
  if (saturates && model.bound != Bound::expected) {
    sizes.absolute += is_added_to_constant_[index]
                          ? model.roundoff
                          : kLimitSafetyFactor * unit_roundoff(compute_type(dtype_));
  }
  if (model.fast_absolute_error > 0) add_fast_errors(node.primitive, model, sizes);
  sizes.relative *= scale;
  sizes.absolute *= scale;
  if (node.primitive == Primitive::round) {
    sizes.relative = (model.bound == Bound::expected ? 1 : kLimitSafetyFactor) *
                     unit_roundoff(node.dtype) * scale;
    sizes.absolute = facts(node.dtype).smallest_normal * sizes.relative;
    if (!model.has_unlimited_range) sizes.largest = facts(node.dtype).largest;
  }
  if (node.primitive == Primitive::add && model.bound != Bound::expected)
    allow_accumulating_into(node, model, sizes);
  const auto sums = sums_.find(index);
  if (sums == sums_.end()) return sizes;
  const double terms = sums->second.terms;
  const double drift = model.bound == Bound::expected ? 0 : terms / (kDriftDivisor * kDriftDivisor);
  sizes.of_sums = scale * model.sum_roundoff * std::sqrt(1 + drift);
  if (node.primitive == Primitive::product) {
    if (model.transform_roundoff > 0 &&
        (has_windows(node.targets[0]) || std::ranges::any_of(node.operands, has_windows))) {
      const Buffer<double>& squares = sums->second.squares;
      const double largest = std::reduce(squares.data(), squares.data() + squares.size(), 0.0,
                                         [](double a, double b) { return std::fmax(a, b); });
      sizes.absolute += scale * kTypicalShareOfFunctionError * model.transform_roundoff * largest /
                        std::sqrt(terms);
    }
    // A kernel that rounds each step may store parts of the sum, and more of a longer one.
    // Elsewhere, the roundings of the factors are as large.
    constexpr double kTermsOfAWholeSplit = 256;
    if (model.roundoff > model.sum_roundoff && starts_from_exact(index))
      sizes.of_sums += scale * model.roundoff / std::sqrt(std::max(terms, kTermsOfAWholeSplit));
    // Cut factors and truncated sums all err toward zero. The bound is eight times this size.
    constexpr double kShareOfWorst = 0.25;
    sizes.of_sums += scale * model.product_roundoff / std::sqrt(terms);
    sizes.of_all =
        scale * kShareOfWorst *
        (model.product_roundoff + model.truncation_of_each_term * terms * model.sum_roundoff);
  }
  if (model.bound != Bound::expected)
    sizes.of_all += scale * model.sum_roundoff * sums->second.equal_terms / kEqualDriftDivisor;
  sizes.sums = sums->second.squares.data();
  return sizes;
}

bool Perturbation::is_saved(const Node& reader, const View& operand) const {
  const Node& node = graph_.nodes[operand.node];
  const bool is_shared = reader.order > 0 && readers_[operand.node] > 1;
  return (node.order < reader.order || is_shared) && natures_[operand.node] == rounded &&
         !node.is_whole;
}

void Perturbation::keep_saved_values() {
  readers_.resize(graph_.nodes.size());
  is_added_to_constant_.resize(graph_.nodes.size());
  for (const Node& node : graph_.nodes) {
    for (const View& operand : node.operands) ++readers_[operand.node];
    for (std::size_t place = 0; node.primitive == Primitive::add && place < 2; ++place) {
      if (natures_[node.operands[1 - place].node] == fixed)
        is_added_to_constant_[node.operands[place].node] = true;
    }
  }
  std::vector<bool> is_kept(graph_.nodes.size());
  std::size_t end = 0;
  for (const Node& node : graph_.nodes) {
    for (const View& operand : node.operands) {
      if (last_uses_[operand.node] == 0 || !is_saved(node, operand)) continue;
      is_kept[operand.node] = true;
      end = std::max<std::size_t>(end, operand.node + 1);
    }
  }
  Buffers<double> buffers = exact_;
  for (std::size_t index = 0; index < end; ++index) {
    if (last_uses_[index] == 0) continue;
    if (!buffers[index]) {
      buffers[index] = allocate(graph_.nodes[index].size);
      compute(graph_.nodes[index], buffers, buffers[index]);
    }
    if (is_kept[index]) exact_[index] = buffers[index];
    release_operands(index, buffers);
  }
}

// Autodiff reads one value in several places, so some of its errors cancel. A kernel may compute
// it again, or rely on an identity that its errors break. So each read may reverse them.
void Perturbation::mirror_operands(std::size_t index, const Buffers<double>& buffers,
                                   const Noise& noise) {
  const Node& node = graph_.nodes[index];
  for (const View& operand : node.operands) {
    const Buffer<double>&moved = buffers[operand.node], &exact = exact_[operand.node];
    const bool is_mirrored = is_saved(node, operand) && noise.bits(operand.node) < 0;
    Buffer<double>& mirrored = mirrored_[operand.node];
    if (is_mirrored && !mirrored) {
      mirrored = allocate(moved.size());
      std::transform(
          exact.data(), exact.data() + exact.size(), moved.data(), mirrored.data(),
          [](double right, double got) { return std::isinf(right) ? got : 2 * right - got; });
    }
    seen_[operand.node] = is_mirrored ? mirrored : moved;
  }
}

void Perturbation::compute_in_run(std::size_t index, const Buffers<double>& buffers,
                                  const ErrorModel& model, const Noise& noise) {
  const Node& node = graph_.nodes[index];
  const Buffer<double>& result = buffers[index];
  const bool is_ready = starts_from_exact(index);
  AfterChunk add_errors;
  if (is_ready || rounds(index)) {
    add_errors = [&, sizes = roundings_of(index, model),
                  values = (is_ready ? exact_[index] : result).data()](std::int64_t first,
                                                                       std::int64_t count) {
      noise.add(sizes, values, first, count, result.data());
    };
  }
  if (is_ready) return for_all_chunks(node.size, add_errors);
  if (model.bound == Bound::expected) return compute(node, buffers, result, add_errors);
  mirror_operands(index, buffers, noise);
  compute(node, seen_, result, add_errors);
  for (const View& operand : node.operands) seen_[operand.node] = {};
}

void Perturbation::decide_in_run(std::size_t index, const Buffers<double>& buffers,
                                 const Noise& noise) {
  const Node& node = graph_.nodes[index];
  const auto is_whole = [&](const View& one) { return graph_.nodes[one.node].is_whole; };
  // Whole numbers are moved only by earlier decisions, which were amplified already.
  if (node.primitive <= Primitive::equal && std::ranges::all_of(node.operands, is_whole)) {
    return compute(node, buffers, buffers[index]);
  }
  for (const View& operand : node.operands) {
    seen_[operand.node] = (natures_[operand.node] == rounded ? buffers : exact_)[operand.node];
  }
  decide({node, exact_[index], exact_, seen_}, noise, buffers[index]);
  for (const View& operand : node.operands) seen_[operand.node] = {};
}

Buffers<double> Perturbation::perturbed_outputs(const ErrorModel& model, std::uint64_t key,
                                                int run) {
  if (model.bound != Bound::expected && readers_.empty()) keep_saved_values();
  std::ranges::fill(mirrored_, Buffer<double>());
  Buffers<double> buffers(graph_.nodes.size());
  for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    if (last_uses_[index] == 0) continue;
    const Noise noise(random_bits(random_bits(key, run), index), run);
    if (natures_[index] == fixed) {
      buffers[index] = exact_[index];
    } else if (is_whole_copy(node, graph_)) {
      buffers[index] = buffers[node.operands[0].node];
    } else if (buffers[index] = allocate(node.size); node.size > 0) {
      is_decision(node.primitive) ? decide_in_run(index, buffers, noise)
                                  : compute_in_run(index, buffers, model, noise);
    }
    release_operands(index, buffers);
  }
  Buffers<double> outputs;
  for (const Port& output : graph_.outputs)
    outputs.push_back(dense_copy(output.view, buffers[output.view.node]));
  return outputs;
}

}  // namespace gradgate::graph
