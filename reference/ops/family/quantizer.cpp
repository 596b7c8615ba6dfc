#include "reference/ops/family/quantizer.hpp"

#include <algorithm>
#include <array>

#include "reference/core/recipe.hpp"
#include "reference/core/small_floats.hpp"
#include "reference/core/text.hpp"
#include "reference/ops/family/codes.hpp"

namespace gradgate {
namespace {

// Kernels divide by a scale, or multiply by its reciprocal or by largest / amax, in f32.
constexpr double kQuotientError = 6 * 0x1p-24;
constexpr double kLeastF32 = 0x1p-126;

enum Result : std::uint8_t { kCodes, kScales, kZeroPoints };

bool is_power_of_two(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5;
}

// The right answer, and the ends of what is right too.
struct Choice {
  double usual, low = usual, high = usual;

  static Choice any(double usual) { return {usual, -HUGE_VAL, HUGE_VAL}; }
  template <class Rule>
  static Choice around(double value, double error, const Rule& rule) {
    return {rule(value), rule(value - error), rule(value + error)};
  }

  bool allows(double got) const {
    if (std::isnan(got)) return std::isnan(low) || std::isnan(high) || high - low == HUGE_VAL;
    return !(got < low) && !(got > high) && !(std::isnan(low) && std::isnan(high));
  }
};

struct BlockRange {
  double least = 0, most = 0;  // Of zero and the elements that are not NaN.
  bool has_nan = false;

  double amax() const { return std::max(-least, most); }
};

// Counts how often stochastic rounding went away from zero, beside how often it should have. Each
// sign and each half of a gap has its own count, so that rounding to nearest is seen too.
class Lean {
 public:
  void add(double value, double chance, bool went_away) {
    for (const int group : {4, (value < 0 ? 2 : 0) + (chance < 0.5 ? 0 : 1)}) {
      counts_[group] += 1;
      expected_[group] += chance;
      seen_[group] += went_away ? 1 : 0;
    }
  }

  // By Hoeffding's inequality, chance passes this with a probability under 1e-10.
  std::optional<Breach> breach() const {
    constexpr double kDeviations = 3.45;
    constexpr double kBiasOfFewRandomBits = 0x1p-8;
    for (std::size_t group = counts_.size(); group-- > 0;) {
      const double allowed =
          kDeviations * std::sqrt(counts_[group]) + kBiasOfFewRandomBits * counts_[group];
      if (std::fabs(seen_[group] - expected_[group]) <= allowed) continue;
      const auto whole = [](double count) { return std::to_string(std::llround(count)); };
      return Breach{"q", "is biased: " + whole(seen_[group]) + " of " + whole(counts_[group]) +
                             " elements were rounded away from zero, where about " +
                             whole(expected_[group]) + " should be"};
    }
    return std::nullopt;
  }

 private:
  std::array<double, 5> counts_{}, expected_{}, seen_{};
};

class Quantizer {
 public:
  explicit Quantizer(const ExactCall& call)
      : call_(call),
        x_(call.inputs[0]),
        layout_(call.dtype, call.attributes),
        values_(layout_.format),
        rule_(call.attributes.text("scale_rule")),
        rounding_(call.attributes.text("rounding")),
        saturates_(call.attributes.boolean("saturate")),
        tensor_scale_(call.inputs[1].size() == 0 ? 1 : call.inputs[1].get(0)),
        scales_({scale_type(call.attributes), layout_.scale_shape(x_.shape()[0], x_.shape()[1])}),
        zero_points_({call.dtype, scales_.shape()}),
        codes_({layout_.stored_type(), {x_.shape()[0], x_.shape()[1] / layout_.codes_in_each()}}) {
    if (!(tensor_scale_ > 0 && std::isfinite(tensor_scale_)))
      throw OperandError("tensor_scale", "must be positive, not " + real_text(tensor_scale_));
  }

  Expectation expectation() && {
    std::vector<BlockRange> ranges(scales_.size());
    for_each_element([&](std::int64_t index, std::int64_t block) {
      const double x = x_.get(index) / tensor_scale_;
      BlockRange& range = ranges[block];
      range = {std::fmin(range.least, x), std::fmax(range.most, x), range.has_nan || std::isnan(x)};
    });
    for (std::int64_t block = 0; block < scales_.size(); ++block) set_scale(block, ranges[block]);
    const std::vector<double> scales = scales_.values(), zero_points = zero_points_.values();
    for_each_element([&](std::int64_t index, std::int64_t block) {
      set_code(index, scales[block], zero_points[block]);
    });
    return {{std::move(codes_), std::move(scales_), std::move(zero_points_)}, lean_.breach()};
  }

 private:
  template <class Visit>
  void for_each_element(const Visit& visit) const {
    for (std::int64_t row = 0, index = 0; row < x_.shape()[0]; ++row) {
      for (std::int64_t column = 0; column < x_.shape()[1]; ++column)
        visit(index++, layout_.block_of(row, column, scales_.shape()));
    }
  }

  const Tensor* given(Result result) const {
    return call_.results.empty() || !call_.results[result] ? nullptr : &*call_.results[result];
  }

  void follow(Result result, std::int64_t block, const Choice& choice, Tensor& expected) const {
    const Tensor* got = given(result);
    expected.set(block,
                 got != nullptr && choice.allows(got->get(block)) ? got->get(block) : choice.usual);
  }

  // The MX rules. A logarithm in f32 may misplace a value that is near a boundary but not on it.
  Choice power_of_two_scale(double amax) const {
    const int top = std::ilogb(values_.largest());
    const double half_step = std::ldexp(1.0, -facts(layout_.format).digits);
    const auto rule = [&](double value) {
      if (rule_ == "rceil") value /= values_.largest();
      const double binade = std::ldexp(1.0, std::ilogb(value));
      const bool goes_up =
          rule_ == "even" ? value >= (2 - half_step) * binade : rule_ != "floor" && value > binade;
      return std::clamp(std::ldexp(binade, (goes_up ? 1 : 0) - (rule_ == "rceil" ? 0 : top)),
                        0x1p-127, 0x1p127);
    };
    const bool is_on_boundary =
        is_power_of_two(tensor_scale_) &&
        rule(std::nextafter(amax, 0)) != rule(std::nextafter(amax, HUGE_VAL));
    return Choice::around(
        amax, is_on_boundary ? 0 : amax * (kQuotientError + 0x1p-23 * std::fabs(std::log2(amax))),
        rule);
  }

  Choice scale_of(const BlockRange& range) const {
    const double amax = std::max(range.amax(), call_.attributes.real("least_amax") / tensor_scale_);
    if (rule_ == "nvfp4") {
      const auto rule = [](double value) {
        return round_to(DType::e4m3fn, std::min(value, 448.0));
      };
      const double wanted = std::min(amax / values_.largest(), 448.0);
      const Choice choice = Choice::around(wanted, kQuotientError * wanted, rule);
      // torchao keeps a scale normal, and TransformerEngine does not.
      constexpr double kLeast = 0x1p-6;
      return {std::max(choice.usual, kLeast), choice.low,
              amax == 0 ? 448 : std::max(choice.high, kLeast)};
    }
    if (std::isinf(amax))
      return {scales_.dtype() == DType::e8m0 ? std::nan("") : HUGE_VAL,
              scales_.dtype() == DType::e8m0 ? 0x1p100 : HUGE_VAL, HUGE_VAL};
    if (amax == 0)
      return {scales_.dtype() == DType::e8m0 ? 0x1p-127 : 1, 0, facts(DType::f32).largest};
    if (scales_.dtype() == DType::e8m0) return power_of_two_scale(amax);
    const double width = rule_ == "min_max" ? std::max(range.most - range.least, amax) : amax;
    const double scale = width / (values_.largest() + (rule_ == "full_range" ? 0.5 : 0));
    return scale < kLeastF32 ? Choice{scale, 0, kLeastF32}
                             : Choice::around(scale, kQuotientError * scale, std::identity());
  }

  void set_scale(std::int64_t block, const BlockRange& range) {
    if (rule_ == "none") return scales_.set(block, 1);
    const Tensor* got = given(kScales);
    // A block that is not finite must stay so, through its scale or through that element's code.
    const bool is_lost = (range.has_nan || std::isinf(range.amax())) && got != nullptr &&
                         !std::isfinite(got->get(block));
    const bool must_be_nan = range.has_nan && (got == nullptr || !has_nan(layout_.format));
    follow(kScales, block,
           is_lost       ? Choice::any(0)
           : must_be_nan ? Choice{std::nan("")}
                         : scale_of(range),
           scales_);
    if (!has_zero_points(layout_.format)) return;
    const double zero = -range.least / scales_.get(block);
    const auto nearest = [&](double value) {
      return std::clamp(std::rint(value), 0.0, values_.largest());
    };
    const bool is_free = !std::isnormal(scales_.get(block)) || range.amax() == 0;
    follow(kZeroPoints, block,
           is_free ? Choice::any(0) : Choice::around(zero, kQuotientError * zero, nearest),
           zero_points_);
  }

  double nearest(double value) const {
    const double spacing = values_.spacing(value), steps = std::fabs(value) / spacing;
    const double rounded = rounding_ == "away"          ? std::floor(steps + 0.5)
                           : rounding_ == "toward_zero" ? std::ceil(steps - 0.5)
                                                        : std::rint(steps);
    return std::copysign(rounded * spacing, value);
  }

  double in_range(double rounded) const {
    return saturates_ ? std::clamp(rounded, values_.least(), values_.largest())
                      : round_to(layout_.format, rounded);
  }

  Choice code_of(std::int64_t index, double value, double error, double zero_point) const {
    if (std::isnan(value)) return has_nan(layout_.format) ? Choice{value} : Choice::any(0);
    if (std::isinf(value)) {
      // ONNX makes an infinity NaN in the FNUZ formats even where it saturates.
      const double code = in_range(value),
                   other = has_nan(layout_.format) ? round_to(layout_.format, value) : code;
      return value > 0 ? Choice{code, code, other} : Choice{code, other, code};
    }
    if (rounding_ != "stochastic") {
      return Choice::around(value, error,
                            [&](double one) { return in_range(nearest(one) + zero_point); });
    }
    const double draw = static_cast<double>(random_bits(0, index) >> 11) * 0x1p-53;
    const bool goes_up = value - values_.below(value) > draw * values_.spacing(value);
    return {in_range((goes_up ? values_.above(value) : values_.below(value)) + zero_point),
            in_range(values_.below(value - error) + zero_point),
            in_range(values_.above(value + error) + zero_point)};
  }

  void set_code(std::int64_t index, double scale, double zero_point) {
    const double x = x_.get(index), value = x == 0 ? x : x / (scale * tensor_scale_);
    const bool is_exact = is_power_of_two(scale) && is_power_of_two(tensor_scale_) &&
                          !has_zero_points(layout_.format);
    const double error = is_exact || x == 0 ? 0 : kQuotientError * (std::fabs(value) + zero_point);
    const bool is_free = !std::isfinite(scale + zero_point) || (scale < kLeastF32 && x != 0);
    const Choice choice = is_free ? Choice::any(0) : code_of(index, value, error, zero_point);

    const std::int64_t place = index / layout_.codes_in_each();
    const bool is_high = layout_.packing != QuantizedLayout::none &&
                         (index % 2 == 0) == (layout_.packing == QuantizedLayout::high_first);
    const int shift = is_high ? 4 : 0;
    const std::byte mask{
        static_cast<std::uint8_t>(layout_.packing == QuantizedLayout::none ? 0xff : 0xf)};
    std::byte code{};
    store(layout_.format, &code, 0, choice.usual);
    if (const Tensor* codes = given(kCodes)) {
      const std::byte own = codes->bytes()[place] >> shift & mask;
      const double got = load(layout_.format, &own, 0);
      if (choice.allows(got)) code = own;
      if (rounding_ == "stochastic" && !is_free && code == own)
        note_lean(value, got - zero_point, zero_point);
    }
    codes_.bytes()[place] |= code << shift;
  }

  void note_lean(double value, double got, double zero_point) {
    const double inner = values_.below(std::fabs(value));
    if (!(value + zero_point > values_.least() && value + zero_point < values_.largest())) return;
    lean_.add(value, (std::fabs(value) - inner) / values_.spacing(value), std::fabs(got) > inner);
  }

  const ExactCall& call_;
  const Tensor& x_;
  QuantizedLayout layout_;
  CodeValues values_;
  const std::string &rule_, &rounding_;
  bool saturates_;
  double tensor_scale_;
  Tensor scales_, zero_points_, codes_;
  Lean lean_;
};

}  // namespace

Expectation quantize_exactly(const ExactCall& call) { return Quantizer(call).expectation(); }

}  // namespace gradgate
