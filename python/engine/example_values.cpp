// A kernel may rely on what its inputs are, such as probabilities or negative log-decays. So an
// input whose example has one sign stays in the example's range, and only the others roam.
#include <algorithm>
#include <cmath>
#include <set>

#include "python/engine/example.hpp"
#include "reference/ops/family/values.hpp"

namespace gradgate::python {
namespace {

constexpr double kIndexScale = 0x1p24;
constexpr std::size_t kMostRoamingInputs = 4;

// To three binary digits, so that case ids stay short.
double coarse(double value, double (*round)(double)) {
  const double unit = value == 0 ? 1 : std::ldexp(1.0, std::ilogb(value) - 2);
  return round(value / unit) * unit;
}

struct Spread {
  double least = HUGE_VAL, most = -HUGE_VAL, mean = 0, deviation = 0;
  bool is_like_a_mask = false;  // It holds an infinity, or only a few different values.

  explicit Spread(const Tensor& tensor) {
    constexpr std::size_t kFewValues = 3;
    const auto count = static_cast<double>(tensor.size());
    std::set<double> distinct;
    for (std::int64_t index = 0; index < tensor.size(); ++index) {
      const double value = tensor.get(index);
      least = std::min(least, value);
      most = std::max(most, value);
      mean += value / count;
      deviation += value * value / count;
      if (distinct.size() <= kFewValues && !std::isnan(value)) distinct.insert(value);
    }
    is_like_a_mask = !std::isfinite(deviation) ||
                     (least < most && distinct.size() <= kFewValues && count > 2 * kFewValues);
    deviation = std::sqrt(std::max(deviation - mean * mean, 0.0));
  }

  bool has_one_sign() const { return (least >= 0 && most > 0) || (most <= 0 && least < 0); }

  Recipe recipe() const {
    if (is_like_a_mask) return {Distribution::example};
    if (!(least < most))
      return has_one_sign() ? Recipe{Distribution::positive, coarse(most, std::trunc)} : Recipe();
    if (has_one_sign()) return {Distribution::uniform, most - least, least};
    return {Distribution::normal, coarse(deviation, std::round),
            std::fabs(mean) < deviation ? 0 : coarse(mean, std::round)};
  }
};

void add_roaming(std::vector<Scenario>& all, DType dtype, const OperandRule& input) {
  using enum Distribution;
  const double scale = input.plain_values.scale;
  // Enough for exp to overflow, and for an epsilon to matter.
  const double large = dtype == DType::f16 ? 0x1p4 : 0x1p6,
               tiny = dtype == DType::f16 ? 0x1p-6 : 0x1p-12;
  const auto add = [&](std::size_t weight, Recipe recipe) {
    all.push_back({weight, {{input.name, recipe}}});
  };
  add(2, {sparse, scale});
  add(2, {positive, scale});
  add(1, {integers, scale});
  add(2, {normal, scale * large});
  add(2, {normal, scale * tiny});
  for (const double shift : cancelling_shifts(dtype)) add(1, {normal, scale, scale * shift});
}

// An index counts along its axis, and keeps the example's values outside it, such as -100.
void confine_integers(const Tensor& example, std::int64_t example_limit, std::int64_t limit,
                      Tensor& drawn) {
  const Spread spread(example);
  for (std::int64_t index = 0; index < drawn.size() && example.size() > 0; ++index) {
    const std::uint64_t bits = random_bits(0, static_cast<std::int64_t>(drawn.get(index)));
    const double like = example.get(static_cast<std::int64_t>((bits >> 32) % example.size()));
    const auto place = static_cast<double>(bits & 0xffffffff);
    if (limit == 0 || example_limit == 0) {
      drawn.set(index, spread.least + std::fmod(place, spread.most - spread.least + 1));
    } else {
      const bool is_marker = like < 0 || like >= static_cast<double>(example_limit);
      drawn.set(index, is_marker ? like : std::fmod(place, static_cast<double>(limit)));
    }
  }
}

}  // namespace

void draw_values_around(Op& op, const ExampleInputs& inputs, const GraphSource& forward) {
  const auto first = static_cast<std::ptrdiff_t>(op.leading_upstreams);
  std::vector<OperandRule> roaming;
  std::vector<Scenario> others;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    OperandRule& rule = op.inputs[first + index];
    const Tensor& example = inputs[index].values;
    rule.is_drawn_dense = inputs[index].is_state || inputs[index].keeps_values;
    rule.plain_values = {Distribution::example};
    if (inputs[index].keeps_values || op.cases.example->is_alone ||
        example.dtype() == DType::boolean)
      continue;
    if (!is_real(example.dtype())) {
      rule.plain_values = {Distribution::uniform, kIndexScale};
      others.push_back({1, {{rule.name, {Distribution::constant, kIndexScale}}}});
      continue;
    }
    const Spread spread(example);
    rule.plain_values = spread.recipe();
    if (rule.plain_values.distribution == Distribution::normal &&
        roaming.size() < kMostRoamingInputs)
      roaming.push_back(rule);
    // A weight is often all ones at first, and takes either sign in training.
    if (spread.least == spread.most && spread.has_one_sign() && inputs[index].is_state &&
        rule.has_gradient()) {
      others.push_back({2, {{rule.name, {}}}});
    }
  }
  if (first > 0) others.push_back({2, {{op.inputs[0].name, {Distribution::positive}}}});
  op.cases.scenarios = [roaming, others](DType dtype, const Attributes&) {
    std::vector<Scenario> all = {{1, {}}};
    for (const OperandRule& input : roaming) add_roaming(all, dtype, input);
    all.insert(all.end(), others.begin(), others.end());
    for (const Scenario& one : std::span(all).subspan(1)) all[0].weight += one.weight;
    return all;
  };
  op.cases.confine = [forward, first, example = op.cases.example](const Attributes&,
                                                                  Tensors& drawn) {
    const TensorTypes types = types_of(drawn);
    for (std::size_t index = 0; index < example->values.size(); ++index) {
      const Tensor& own = example->values[index];
      if (is_real(own.dtype())) continue;
      const auto limit = [&](const TensorTypes& some) {
        return forward({}, some, nullptr)->inputs[index].limit;
      };
      confine_integers(own, limit(types_of(example->values)),
                       limit({types.begin() + first, types.end()}), drawn[first + index]);
    }
  };
}

}  // namespace gradgate::python
