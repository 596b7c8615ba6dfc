// The signatures of OneFlow's padding, flips and readers.

#include "reference/signatures/oneflow.hpp"

#include <cmath>

#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

using enum DType;

// The sign is -1 for the gradient.
Signature padding(const char* name, const char* summary, int sign) {
  std::vector<Integers> choices = planar_paddings();
  choices.insert(choices.begin(), {{1, 0}, {0, 1}, {2, -1}, {-1, 0}});
  choices.insert(choices.end(), {{},
                                 {0, 0, 0, 0, 1, 2},
                                 {1, 1, 2, 0, -1, 1},
                                 {0, 1, 1, 0, 0, 0, 2, -1},
                                 {1, 0, 0, 1, 0, 0, -1, 1, 0, 0, 1, -1, 0, 0, 1, 0}});
  AttributeRule amounts =
      integers_rule("padding",
                    "before and after each axis, from the last one back; negative amounts crop; "
                    "one number pads all four sides of the last two",
                    choices);
  amounts.default_value = Integers{0};
  const auto rule = [=](Binding& call) {
    if (!is_pad_value(call.dtype, call.attributes))
      throw InputError("value must truncate to 0 or 1 for bool");
    const Shape& given = call.axes(sign > 0 ? "..." : "Y...");
    call.set_axes(sign > 0 ? "Y..." : "...",
                  padded_shape(given, padded_sides(constant_pad_amounts(call.attributes),
                                                   given.size(), sign)));
  };
  return {.name = name,
          .summary = summary,
          .inputs = {sign > 0 ? data("x", "...") : upstream("dy", "Y...")},
          .outputs = {sign > 0 ? data("y", "Y...") : operand(Role::gradient, "dx", "...", "")},
          .attributes = {amounts.in_torch("pad")},
          .axes = {{"Y...", "those of x, padded"}},
          .rule = rule,
          .backward = BackwardInputs::none};
}

Signature constant_pad() {
  Signature op = padding("constant_pad", "Pads and crops with a constant", 1);
  op.dtypes.clear();
  for (std::size_t type = 0; DType(type) <= DType::boolean; ++type)
    op.dtypes.push_back(DType(type));
  // Just past a tie of f16 and of bf16, by less than f32 keeps.
  constexpr double kPastHalfTie = 1 + 0x1p-11 + 0x1p-30;
  constexpr double kPastBfloatTie = 1 + 0x1p-8 + 0x1p-30;
  op.attributes.push_back(
      real_rule("value", "what the new elements hold",
                {0.0, 0.0, 1.0, 0.1, -0.0, -2.7, 300.0, 1e-7, 1e-40, 65520.0, kPastHalfTie,
                 kPastBfloatTie, 0x1p32 + 5, -0x1p62, 1e300, -HUGE_VAL, std::nan("")}));
  return op;
}

OperandRule list_of(OperandRule item) {
  item.is_list = true;
  return item;
}

OperandRule whole_numbers(DType dtype, const char* name, const char* axes,
                          const char* description) {
  return with_type({TypeRule::fixed, dtype}, constant_input(name, axes, description));
}

Signature flip(const char* name, const char* summary, const OperandRule& item, const char* output,
               std::vector<DType> dtypes) {
  OperandRule flipped = list_of(item);
  flipped.name = output;
  flipped.description = "";
  flipped.shaped_as = item.name;
  return {.name = name,
          .summary = summary,
          .dtypes = std::move(dtypes),
          .inputs = {list_of(item), whole_numbers(i8, "flip_code", "N",
                                                  "0 none, 1 horizontal, 2 vertical, 3 both")},
          .outputs = {flipped},
          .axes = {{"N", "images"},
                   {"H", "height of an image"},
                   {"W", "width of an image"},
                   {"C", "channels"}},
          .backward = BackwardInputs::none};
}

Signature object_flip(const char* name, const char* summary, const OperandRule& item) {
  Signature op = flip(name, summary, item, "flipped", {f64, f32});
  op.inputs.insert(op.inputs.begin() + 1, whole_numbers(i32, "image_size", "N, 2", "W and H"));
  op.axes = {{"N", "images"}, {"rows", "boxes or points on an image"}};
  return op;
}

OperandRule made(OperandRule output) {
  output.is_made = true;
  return output;
}

OperandRule file(const char* name, const char* description) {
  return operand(Role::file, name, "bytes", description);
}

AttributeRule flag(const char* name, const char* description, bool usual,
                   std::vector<AttributeValue> choices = {false, true}) {
  return {name, description, usual, std::move(choices)};
}

Signature ofrecord_raw_decode() {
  AttributeRule blob =
      text_rule("blob_name", "the feature's key", {"x", "images", "class/label", ""});
  blob.default_value = std::string();
  blob.is_free_text = true;
  const std::vector<Integers> shapes = {{1},
                                        {2},
                                        {3},
                                        {},
                                        {2, 3},
                                        {2, 3},
                                        {7},
                                        {16},
                                        {2, 0},
                                        {3, 1, 11},
                                        {2, 1, 2, 1, 2, 1, 2},
                                        {130},
                                        {20, 20},
                                        {2100}};
  AttributeRule shape = integers_rule("shape", "of one record's values", shapes);
  shape.default_value = Shape();
  return {
      .name = "ofrecord_raw_decode",
      .summary = "Decodes one feature of every record in OFRecord part files",
      .dtypes = {f32, f64, i8, u8, i32, i64},
      .inputs = {list_of(file("parts", ""))},
      .outputs = {made(data("out", "R, ..."))},
      .attributes = {blob, shape, flag("dim1_varying_length", "a list may be short", false),
                     flag("truncate", "a list may be short or long", false, {false, false, true}),
                     flag("auto_zero_padding", "an older name of truncate", false,
                          {false, false, false, false, true})},
      .axes = {{"bytes", "size of a file"},
               {"R", "records in all parts"},
               {"...", "the attribute shape"},
               {"parts", "generated files"},
               {"records", "in each of those"}},
      .rule =
          [](Binding& call) {
            const Shape& row = call.attributes.integers("shape");
            with_context("shape", [&] { element_count(row); });
            if (row.size() == kLargestRank) throw InputError("shape has at most 7 axes");
          },
      .backward = BackwardInputs::none};
}

Signature coco_read() {
  AttributeRule batches =
      integer_rule("batch_count", "batches from each shard; 0 for as many as one pass takes",
                   {1, 0, 0, 2, 5, 24});
  batches.default_value = 0;
  return {
      .name = "coco_read",
      .summary = "Reads batches of images and ground truth from a COCO data set",
      .dtypes = {f32},
      .inputs = {file("annotations", "the JSON file"), list_of(file("images", "")),
                 list_of(file("image_names", "the file_name of each"))},
      .outputs = {made(list_of(file("image", "not decoded"))),
                  made(whole_numbers(i64, "image_id", "N", "")),
                  made(whole_numbers(i32, "image_size", "N, 2", "height and width")),
                  made(list_of(data("gt_bbox", "boxes, 4", "x0, y0, x1, y1"))),
                  made(list_of(whole_numbers(i32, "gt_label", "annotations", ""))),
                  made(list_of(data("gt_segm", "points, 2", "x, y"))),
                  made(list_of(whole_numbers(i32, "gt_segm_index", "points, 3",
                                             "point, polygon, annotation")))},
      .attributes =
          {integer_rule("batch_size", "images in one batch of one shard", {1, 2, 2, 3, 4}), batches,
           integer_rule("shard_count", "shards that the images are shared among",
                        {1, 1, 1, 2, 3, 4}),
           flag("stride_partition", "shards take turns, and not contiguous runs", true),
           flag("shuffle", "the order is permuted before every epoch", true),
           integer_rule("random_seed", "of the shuffle, which all shards share", {0, 1, 20240229}),
           flag("group_by_aspect_ratio", "a batch shares one quotient of height / width", true),
           flag("remove_images_without_annotations", "see the conventions", true),
           flag("align_labels", "an empty box takes its label and polygons with it", false)},
      .axes = {{"bytes", "size of a file"},
               {"N", "images that are delivered"},
               {"annotations", "of one image"},
               {"boxes", "of one image"},
               {"points", "of one image's polygons"},
               {"images", "in a generated data set"}},
      .backward = BackwardInputs::none};
}

}  // namespace

std::vector<Integers> planar_paddings() {
  return {{1},           {1, 2, 3, 4},   {0, 1, 0, 1},  {0, 0, 2, 1},  {3, 3, 3, 3},
          {-1, 0, 0, 0}, {2, -1, -1, 2}, {0, 0, -1, 0}, {-1},          {0, 0, 0, 0},
          {8, 8, 0, 1},  {-5, 6, 1, 0},  {1, 0, 6, -5}, {17, 33, 1, 0}};
}

bool is_pad_value(DType dtype, const Attributes& attributes) {
  if (dtype != boolean || attributes.find("value") == nullptr) return true;
  const double whole = std::trunc(attributes.real("value"));
  return whole == 0 || whole == 1;
}

std::vector<Signature> oneflow_signatures() {
  return {constant_pad(),
          padding("constant_pad_grad", "The gradient of padding with a constant", -1),
          flip("image_flip", "Flips each image of a list by its own code",
               data("images", "H, W, C"), "flipped", {f64, f32, f16, bf16, u8}),
          flip("image_flip_grad", "The gradient of flipping images",
               upstream("flipped_grad", "H, W, C"), "images_grad", {f64, f32, f16, bf16}),
          object_flip("object_bbox_flip", "Flips the boxes of each image by its own code",
                      data("boxes", "rows, 4", "x0, y0, x1, y1")),
          object_flip("object_segmentation_polygon_flip",
                      "Flips the polygon points of each image by its own code",
                      data("points", "rows, 2", "x, y")),
          ofrecord_raw_decode(),
          coco_read()};
}

}  // namespace gradgate
