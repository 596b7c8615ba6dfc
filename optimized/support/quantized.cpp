#include "optimized/support/quantized.hpp"

#include <algorithm>
#include <cmath>

namespace gradgate::plugin {
namespace {

template <class Element>
std::vector<Element> elements_of(const View& view) {
  std::vector<Element> elements(view.size());
  copy(view, View::dense(elements.data(), view.dtype, view.shape));
  return elements;
}

const Codec& codec_of_scales(const View& scales) {
  return Codec::named(scales.dtype.code == GRADGATE_TYPE_E8M0 ? "e8m0" : "e4m3fn");
}

float power_of_two_scale(std::string_view rule, const Codec& codec, float amax) {
  if (!std::isfinite(amax)) return NAN;
  int exponent = 0;
  const float fraction = 2 * std::frexp(rule == "rceil" ? amax / codec.largest : amax, &exponent);
  const bool goes_up =
      rule == "even" ? fraction >= 2 - codec.spacing(1) / 2 : rule != "floor" && fraction > 1;
  exponent += (goes_up ? 0 : -1) - (rule == "rceil" ? 0 : std::ilogb(codec.largest));
  return std::ldexp(1.0F, amax == 0 ? -127 : std::clamp(exponent, -127, 127));
}

}  // namespace

Quantization::Quantization(const Arguments& given, const std::string& suffix) {
  const std::string_view format = given.text("format" + suffix);
  if (format != "none") codec = &Codec::named(format);
  is_packed = codec != nullptr && codec->bits == 4 && given.has("packing") &&
              given.text("packing") != "none";
  is_high_first = is_packed && given.text("packing") == "high_first";
  const Shape block = given.integers("block" + suffix);
  block_rows = block[0] == 0 ? INT64_MAX : block[0];
  block_columns = block[1] == 0 ? INT64_MAX : block[1];
}

std::vector<float> Quantization::read_codes(const View& codes) const {
  std::vector<float> values;
  values.reserve(codes.size() * (is_packed ? 2 : 1));
  for (const std::uint8_t byte : elements_of<std::uint8_t>(codes)) {
    values.push_back(codec->decode(is_high_first ? byte >> 4 : byte));
    if (is_packed) values.push_back(codec->decode(is_high_first ? byte : byte >> 4));
  }
  return values;
}

void Quantization::write_codes(std::vector<std::uint8_t> codes, const View& output) const {
  for (std::size_t pair = 0; is_packed && pair < codes.size() / 2; ++pair) {
    const std::uint8_t first = codes[2 * pair], second = codes[2 * pair + 1];
    codes[pair] = is_high_first ? first << 4 | second : second << 4 | first;
  }
  copy(View::dense(codes.data(), output.dtype, output.shape), output);
}

std::vector<float> read_scales(const View& scales) {
  if (scales.dtype.bits == 32) return elements_of<float>(scales);
  const Codec& codec = codec_of_scales(scales);
  std::vector<float> values;
  for (const std::uint8_t code : elements_of<std::uint8_t>(scales))
    values.push_back(codec.decode(code));
  return values;
}

void write_scales(const std::vector<float>& values, const View& scales) {
  if (scales.dtype.bits == 32)
    return copy(View::dense(values.data(), scales.dtype, scales.shape), scales);
  const Codec& codec = codec_of_scales(scales);
  std::vector<std::uint8_t> codes(values.size());
  std::ranges::transform(values, codes.begin(), [&](float value) { return codec.encode(value); });
  copy(View::dense(codes.data(), scales.dtype, scales.shape), scales);
}

float scale_for(const Arguments& given, const Codec& codec, Extremes extremes, float tensor_scale) {
  const std::string_view rule = given.text("scale_rule");
  if (rule == "none") return 1;
  if (std::isnan(extremes.most)) return NAN;
  const float amax =
      std::max({-extremes.least, extremes.most, static_cast<float>(given.real("least_amax"))}) /
      tensor_scale;
  if (rule == "nvfp4") {
    const Codec& own = Codec::named("e4m3fn");
    const float wanted = std::clamp(amax / codec.largest, 0x1p-6F, own.largest);
    return std::rint(wanted / own.spacing(wanted)) * own.spacing(wanted);
  }
  if (rule != "amax" && rule != "full_range" && rule != "min_max")
    return power_of_two_scale(rule, codec, amax);
  if (amax == 0) return 1;
  const float width =
      rule == "min_max" ? std::max((extremes.most - extremes.least) / tensor_scale, amax) : amax;
  return width / (codec.largest + (rule == "full_range" ? 0.5F : 0));
}

}  // namespace gradgate::plugin
