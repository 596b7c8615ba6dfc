#include "reference/graph/decisions.hpp"

#include <cmath>

namespace gradgate::graph {
namespace {

// An error of 3 standard deviations is then covered in 4 runs of 5.
constexpr double kAmplification = 12;

struct MovedOperand {
  Reader<double> exact, moved;

  MovedOperand(const Decision& decision, std::size_t place)
      : exact(decision.node.operands[place], decision.exact[decision.node.operands[place].node]),
        moved(decision.node.operands[place], decision.moved[decision.node.operands[place].node]) {}
};

void decide_comparison(const Decision& decision, const Noise& noise, const Buffer<double>& result) {
  const Primitive primitive = decision.node.primitive;
  const bool flips_ties = primitive == Primitive::less_at_kink || primitive == Primitive::step;
  MovedOperand first(decision, 0), second(decision, 1);
  for_each_chunk(result.size(), [&](std::int64_t start, std::int64_t count) {
    const double *a = first.exact.read(count), *b = second.exact.read(count);
    const double *moved_a = first.moved.read(count), *moved_b = second.moved.read(count);
    const double* exact = &decision.exact_result[start];
    double* out = &result[start];
    for (std::int64_t place = 0; place < count; ++place) {
      const double gap = a[place] - b[place];
      const double reach = kAmplification * std::fabs(moved_a[place] - moved_b[place] - gap);
      out[place] = exact[place];
      if (!(std::fabs(gap) <= reach) || (reach == 0 && !flips_ties)) [[likely]]
        continue;
      out[place] = primitive == Primitive::near ? 1
                   : exact[place] == 0.5        ? noise.share(start + place, 0.5)
                                                : 1 - exact[place];
    }
  });
}

void decide_rounding(const Decision& decision, const Noise& noise, const Buffer<double>& result) {
  const auto rounded = [&node = decision.node](double value) {
    return node.primitive == Primitive::floor ? std::floor(value) : round_to(node.dtype, value);
  };
  MovedOperand operand(decision, 0);
  for_each_chunk(result.size(), [&](std::int64_t start, std::int64_t count) {
    const double *exact = operand.exact.read(count), *moved = operand.moved.read(count);
    for (std::int64_t place = 0; place < count; ++place) {
      const double own = decision.exact_result[start + place];
      const double reach =
          std::isinf(own) ? 0 : kAmplification * std::fabs(moved[place] - exact[place]);
      const double down = rounded(exact[place] - reach), up = rounded(exact[place] + reach);
      result[start + place] = down == own || (up != own && noise.coin(start + place)) ? up : down;
    }
  });
}

void decide_order(const Decision& decision, const Noise& noise, const Buffer<double>& result) {
  const Buffer<double> keys(result.size());
  MovedOperand operand(decision, 0);
  for_each_chunk(keys.size(), [&](std::int64_t start, std::int64_t count) {
    const double *exact = operand.exact.read(count), *moved = operand.moved.read(count);
    for (std::int64_t place = 0; place < count; ++place) {
      const double error = moved[place] - exact[place];
      keys[start + place] = exact[place] + (std::isfinite(error) ? kAmplification * error : 0);
    }
  });
  sort_rows(keys, decision.node.operands[0].shape.back(), result,
            [&](std::int64_t a, std::int64_t b) { return noise.rank(a) < noise.rank(b); });
}

}  // namespace

void decide(const Decision& decision, const Noise& noise, const Buffer<double>& result) {
  switch (decision.node.primitive) {
    case Primitive::floor:
    case Primitive::quantize:
      return decide_rounding(decision, noise, result);
    case Primitive::argsort:
      return decide_order(decision, noise, result);
    case Primitive::tied_share:
      compute(decision.node, decision.moved, result);
      for (std::int64_t place = 0; place < result.size(); ++place) {
        if (result[place] > 0 && result[place] < 1)
          result[place] = noise.share(place, result[place]);
      }
      return;
    default:
      return decide_comparison(decision, noise, result);
  }
}

}  // namespace gradgate::graph
