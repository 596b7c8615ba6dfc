// OneFlow's image.flip with its gradient, and the flips of the boxes and polygons on an image.

#include <algorithm>
#include <string>

#include "reference/catalogue/catalogue.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/list.hpp"
#include "reference/ops/family/values.hpp"

namespace gradgate {
namespace {

using namespace std::string_literals;
using enum Distribution;

constexpr int kHorizontal = 1;
constexpr int kVertical = 2;

// Calls visit(index, source) for each element of the flipped list.
template <class CodeOf, class Visit>
void for_each_source(const std::vector<Shape>& images, CodeOf&& code_of, Visit&& visit) {
  std::int64_t index = 0;
  for (std::size_t image = 0; image < images.size(); ++image) {
    const int code = static_cast<int>(code_of(image));
    if (code < 0 || code > (kHorizontal | kVertical)) {
      throw InputError("flip_code: element " + std::to_string(image) + " is " +
                       std::to_string(code) + ", not 0, 1, 2 or 3");
    }
    const std::int64_t start = index;
    const std::int64_t height = images[image][0], width = images[image][1];
    const std::int64_t channels = images[image][2];
    for (std::int64_t pixel = 0; channels > 0 && pixel < height * width; ++pixel) {
      const std::int64_t row = code & kVertical ? height - 1 - pixel / width : pixel / width;
      const std::int64_t column = code & kHorizontal ? width - 1 - pixel % width : pixel % width;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        visit(index++, start + (row * width + column) * channels + channel);
      }
    }
  }
}

// The gradient sends each element back to where the forward took it from.
Expectation flip_exactly(const ExactCall& call, bool is_gradient) {
  const Tensor& input = call.inputs[0];
  Tensor output(input.type());
  const std::size_t size = facts(input.dtype()).size;
  for_each_source(
      input.type().items.value(), [&](auto image) { return call.inputs[1].get(image); },
      [&](std::int64_t to, std::int64_t from) {
        if (is_gradient) std::swap(to, from);
        std::ranges::copy(input.element_bytes(from), output.bytes().subspan(to * size).begin());
      });
  return {{std::move(output)}};
}

void flip_for_proof(Call<Taped<Precise>>& call, bool is_gradient) {
  for_each_source(
      call.items, [&](auto image) { return value_of(call.inputs[1][image]); },
      [&](std::int64_t to, std::int64_t from) {
        if (is_gradient) std::swap(to, from);
        call.outputs[0].set(to, call.inputs[0][from]);
      });
}

// The first item has the drawn extent. Case ids list every shape, so this may change.
std::int64_t varied(const Attributes& attributes, std::int64_t extent, std::int64_t item,
                    std::uint64_t axis) {
  if (attributes.text("sizes") == "equal" || item == 0) return extent;
  const auto change = static_cast<std::int64_t>(random_bits(extent + axis, item) % 6) - 2;
  return std::max<std::int64_t>(extent + change, 0);
}

Op common_record(const char* name, const Recipe& plain_values) {
  Op op(name);
  const std::string list = op.inputs[0].name;
  op.inputs[0].plain_values = plain_values;
  for (OperandRule& input : op.inputs) input.takes_nan = input.takes_special_values = false;
  op.input("flip_code").plain_values = {uniform, 4};
  op.bound = kExactBound;
  op.cases.settings = {{"sizes", "of the items", "equal"s, {"equal"s, "differing"s, "differing"s}}};
  op.cases.scenarios = [=](DType, const Attributes&) {
    std::vector<Scenario> scenarios = {{3, {}}, {5, {{list, {bits}}}}};
    for (const double code : {1, 2, 3})
      scenarios.push_back({1, {{"flip_code", {uniform, 0, code}}}});
    return scenarios;
  };
  op.cases.violations = {
      {"flip_code has one element too many", [](TensorTypes& in) { ++in.back().shape[0]; }},
      {"an item has one axis too many",
       [](TensorTypes& in) { in[0].items.value().at(0).push_back(1); }}};
  return op;
}

const Axis kItemAxis{.name = "N", .most = 9};

// A case id lists every item's shape, and --shape may ask for any number.
std::int64_t item_count(const Extents& extents) {
  constexpr std::int64_t kMostItems = 4096;
  if (extents.at("N") <= kMostItems) return extents.at("N");
  throw InputError("a generated list has at most " + std::to_string(kMostItems) + " items");
}

Op image_record(const char* name, bool is_gradient) {
  Op op = common_record(name, {normal, 32});
  op.exact = [=](const ExactCall& call) { return flip_exactly(call, is_gradient); };
  op.mathematics.taped = [=](auto& call) { flip_for_proof(call, is_gradient); };
  op.cases.settings.push_back({"channels", "C", 3, {1, 1, 3, 3, 3, 2, 4, 5}});
  op.cases.axes = [](const Attributes&) { return std::vector<Axis>{kItemAxis, {"H"}, {"W"}}; };
  op.cases.shapes = [](auto&, const Extents& extents) {
    return std::vector<Shape>{{}, {extents.at("N")}};
  };
  op.cases.items = [](const Attributes& attributes, const Extents& extents) {
    std::vector<Shape> images(item_count(extents));
    for (std::int64_t item = 0; item < std::ssize(images); ++item) {
      images[item] = {varied(attributes, extents.at("H"), item, 0),
                      varied(attributes, extents.at("W"), item, 99),
                      attributes.integer("channels")};
    }
    return images;
  };
  op.cases.model_layers = {{{"N", 2}, {"H", 480}, {"W", 640}}};
  // -1 is OpenCV's code for both axes; older OneFlow had another for vertical.
  for (const int code : {-1, 4, 16}) {
    op.cases.violations.push_back(
        {.description = "a flip code is " + std::to_string(code),
         .recipes = {{"flip_code", {uniform, 4, 0, Plant{static_cast<double>(code), 1}}}}});
  }
  return op;
}

Op flip_record() {
  Op op = image_record("image_flip", false);
  op.formulas = R"(flipped[i, j, c] = image[i', j', c]
j' = W - 1 - j if the code has bit 0, and otherwise j
i' = H - 1 - i if the code has bit 1, and otherwise i)";
  op.conventions = R"(These are not OpenCV's codes, and any but 0 to 3 must be refused.
OneFlow flips only u8 and f32 with 1 or 3 channels, which is what the alias generates.)";
  op.aliases = {{"image.flip", {DType::u8, DType::f32}, {{"channels", {1, 3}}}}};
  return op;
}

Op flip_gradient_record() {
  Op op = image_record("image_flip_grad", true);
  op.formulas = "images_grad[i', j', c] = flipped_grad[i, j, c], with i' and j' as in image_flip";
  op.conventions = "A flip is its own adjoint. OneFlow has no gradient for it.";
  op.gradient = {"image_flip",
                 [](const Attributes&) {
                   return std::vector<Source>{{Source::upstream_gradient, "flipped"},
                                              {Source::forward_input, "flip_code"}};
                 },
                 {"images"}};
  return op;
}

// Rows of two columns are points, and of four are boxes. A double holds the difference of two f32
// closely enough that rounding it to f32 gives f32's own result.
Expectation mirror_exactly(const ExactCall& call, std::int64_t columns) {
  const DType dtype = call.inputs[0].dtype();
  Tensors items = items_of(call.inputs[0]);
  for (std::int64_t item = 0; item < std::ssize(items); ++item) {
    const Tensor given = items[item];
    const int code = static_cast<int>(call.inputs[2].get(item));
    for (std::int64_t index = 0; index < given.size(); ++index) {
      const std::int64_t axis = index % 2;
      if ((code & (axis == 0 ? kHorizontal : kVertical)) == 0) continue;
      const double extent = round_to(dtype, call.inputs[1].get(2 * item + axis));
      const std::int64_t opposite = index % 4 < 2 ? index + 2 : index - 2;
      items[item].set(index, columns == 2 ? extent - given.get(index)
                                          : round_to(dtype, extent - given.get(opposite)) - 1);
    }
  }
  return {{make_list(dtype, items)}};
}

Op object_record(const char* name, std::int64_t columns) {
  Op op = common_record(name, {uniform, 700, -20});
  op.conventions = R"(image_size is (width, height), the reverse of what coco_read gives.
Bit 0 of a code is horizontal and bit 1 vertical; its other bits are ignored.
W and H are converted to the op's type, and each subtraction rounds in it.)";
  op.input("image_size").plain_values = {uniform, 2000, 1};
  op.exact = [=](const ExactCall& call) { return mirror_exactly(call, columns); };
  op.cases.axes = [](const Attributes&) { return std::vector<Axis>{kItemAxis, {"rows"}}; };
  op.cases.shapes = [](auto&, const Extents& extents) {
    return std::vector<Shape>{{}, {extents.at("N"), 2}, {extents.at("N")}};
  };
  op.cases.items = [=](const Attributes& attributes, const Extents& extents) {
    const std::int64_t count = item_count(extents);
    std::vector<Shape> items(count);
    for (std::int64_t item = 0; item < count; ++item) {
      items[item] = {varied(attributes, extents.at("rows"), item, 0), columns};
    }
    return items;
  };
  op.cases.scenarios = [usual = op.cases.scenarios](DType dtype, const Attributes& attributes) {
    std::vector<Scenario> scenarios = usual(dtype, attributes);
    scenarios.push_back({3, {{"flip_code", {bits}}}});
    scenarios.push_back({1, {{"image_size", {bits}}}});
    return scenarios;
  };
  op.cases.violations.push_back(
      {"image_size has three columns", [](TensorTypes& in) { ++in[1].shape[1]; }});
  return op;
}

Op box_record() {
  Op op = object_record("object_bbox_flip", 4);
  op.formulas = R"(horizontally: x0' = (W - x1) - 1,  x1' = (W - x0) - 1
vertically:   y0' = (H - y1) - 1,  y1' = (H - y0) - 1)";
  return op;
}

Op polygon_record() {
  Op op = object_record("object_segmentation_polygon_flip", 2);
  op.formulas = R"(horizontally: x' = W - x
vertically:   y' = H - y
There is no -1, as there is for boxes, and the points keep their order.)";
  return op;
}

}  // namespace

void define_image_flip(Catalogue& catalogue) {
  catalogue.insert(catalogue.end(),
                   {flip_record(), flip_gradient_record(), box_record(), polygon_record()});
}

}  // namespace gradgate
