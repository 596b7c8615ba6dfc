// The signatures of the norms, the softmaxes and cross-entropy.

#include "reference/signatures/builders.hpp"

namespace gradgate {
namespace {

void find_channels(Binding& call) {
  const std::string& format = call.attributes.text("data_format");
  const Shape& x = call.axes("...");
  if (x.size() != format.size()) {
    throw OperandError("x", "must have rank " + std::to_string(format.size()) +
                                " for data_format " + format + ", but its shape is " +
                                shape_text(x));
  }
  call.set_axis("C", x[format.find('C')]);
}

OperandRule per_channel(Role role, const char* name, const char* description = "") {
  return with_type({TypeRule::of_statistics}, operand(role, name, "C", description));
}

OperandRule running(const char* name, const char* description) {
  OperandRule input = optional(per_channel(Role::constant, name, description));
  input.is_needed = reads_running_statistics;
  return input;
}

// What both directions share. They have the operands of TensorFlow's FusedBatchNorm ops.
Signature batch_norm(const char* name, const char* summary) {
  const AttributeRule epsilon =
      real_rule("epsilon", "added to the variance; never clamped",
                {1e-4, 1e-4, 1e-5, 1e-5, 1e-5, 1e-3, 1e-3, 1e-3, 0.25, 0.25, 0.0});
  return {
      .name = name,
      .summary = summary,
      .attributes = {epsilon.in_torch("eps"),
                     text_rule("data_format", "the order of x's axes",
                               {"NHWC", "NHWC", "NHWC", "NCHW", "NCHW", "NCHW", "NDHWC", "NCDHW"}),
                     AttributeRule{"is_training",
                                   "whether the statistics are the batch's own",
                                   true,
                                   {true, true, true, false}}
                         .in_torch("training"),
                     text_rule(
                         "saved_statistic",
                         "what reserve_space_2 holds in training: v, or r as in cuDNN and PyTorch",
                         {"variance", "inverse_std"})},
      .axes = {{"...", "as data_format spells them"},
               {"N", "samples"},
               {"C", "channels"},
               {"D", "depth"},
               {"H", "height"},
               {"W", "width"}},
      .backward = BackwardInputs::none};
}

Signature batch_norm_forward() {
  Signature op = batch_norm("fused_batch_norm", "Batch normalisation, with running averages");
  op.attributes.push_back(real_rule("exponential_avg_factor",
                                    "the batch's weight in the running averages",
                                    {1.0, 1.0, 0.1, 0.1, 0.25, 0.0})
                              .in_torch("momentum"));
  op.inputs = {data("x", "...", "the activations"), per_channel(Role::parameter, "scale"),
               per_channel(Role::parameter, "offset"), running("mean", "the running mean"),
               running("variance", "the running variance")};
  op.outputs = {
      in_place_over("x", data("y", "...")), statistic("batch_mean", "C", "the new running mean"),
      statistic("batch_variance", "C", "the new running variance"),
      statistic("reserve_space_1", "C", "m"), statistic("reserve_space_2", "C", "v or r")};
  op.rule = [](Binding& call) {
    find_channels(call);
    if (call.attributes.boolean("is_training") && element_count(call.axes("...")) > 0) return;
    call.undefined_outputs = {"reserve_space_1", "reserve_space_2"};
  };
  return op;
}

Signature batch_norm_backward() {
  Signature op = batch_norm("fused_batch_norm_grad",
                            "The gradient of batch normalisation, from saved statistics");
  op.inputs = {upstream("y_backprop", "..."), data("x", "...", "the forward's activations"),
               per_channel(Role::parameter, "scale"),
               statistic("reserve_space_1", "C", "the saved mean"),
               statistic("reserve_space_2", "C", "the saved variance or r")};
  op.outputs = {in_place_over("y_backprop", operand(Role::gradient, "x_backprop", "...", "")),
                per_channel(Role::gradient, "scale_backprop"),
                per_channel(Role::gradient, "offset_backprop"),
                statistic("reserve_space_3", "0", "a placeholder"),
                statistic("reserve_space_4", "0", "a placeholder")};
  op.inputs[0].typed_as = "y";
  op.outputs[0].typed_as = "x";
  op.outputs[1].typed_as = "scale";
  op.outputs[2].typed_as = "offset";
  op.rule = [](Binding& call) {
    find_channels(call);
    call.undefined_outputs = {"reserve_space_3", "reserve_space_4"};
  };
  return op;
}

Signature norm(const char* name, const char* summary, const char* x, const char* parameters,
               const char* statistics) {
  return {
      .name = name,
      .summary = summary,
      .inputs = {data("x", x, "the activations"), optional(parameter("weight", parameters)),
                 optional(parameter("bias", parameters))},
      .outputs = {in_place_over("x", data("y", x)), statistic("mean", statistics, "m of each row"),
                  statistic("inverse_std", statistics, "r of each row")},
      .attributes = {real_rule("epsilon", "added under the root", {1e-5, 1e-5, 1e-6, 1e-3, 0.25})
                         .in_torch("eps")},
      .backward = BackwardInputs::inputs_and_statistics};
}

void require_rows(const Shape& row) {
  if (element_count(row) == 0) throw OperandError("x", "has nothing to normalise in a row");
}

Signature trailing_norm(const char* name, const char* summary, bool centres) {
  Signature op = norm(name, summary, "...", "ROW...", "ROWS...");
  op.attributes.push_back(
      integer_rule("normalized_rank", "the last axes that make a row", {1, 1, 1, 1, 1, 1, 2, 2, 3})
          .within(1));
  op.axes = {{"ROW...", "the last normalized_rank axes of x"},
             {"ROWS...", "the axes before those"}};
  op.rule = [](Binding& call) {
    const Shape x = call.axes("...");
    const std::int64_t rank = call.attributes.integer("normalized_rank");
    if (rank > std::ssize(x)) {
      throw OperandError("x",
                         "has shape " + shape_text(x) + ", which normalized_rank does not fit");
    }
    call.set_axes("ROWS...", {x.begin(), x.end() - rank});
    call.set_axes("ROW...", {x.end() - rank, x.end()});
    require_rows(call.axes("ROW..."));
  };
  if (centres) return op;
  op.inputs.pop_back();
  op.outputs.erase(op.outputs.begin() + 1);
  return op;
}

Signature add_rms_norm() {
  Signature op = trailing_norm("add_rms_norm",
                               "A residual sum, and its division by the root mean square", false);
  op.inputs.insert(op.inputs.begin() + 1, data("residual", "..."));
  op.outputs.insert(op.outputs.begin() + 1, data("total", "...", "x + residual"));
  op.outputs[0].may_overwrite.clear();
  return op;
}

AttributeRule ignore_index_rule() {
  return integer_rule("ignore_index", "the target of rows to skip", {-100, -100, -100, 1, 0, -1});
}

Signature linear_cross_entropy() {
  return {.name = "linear_cross_entropy",
          .summary = "A dense layer and the classification loss of its logits",
          .inputs = {data("x", "N, I"), parameter("weight", "C, I"),
                     operand(Role::index, "target", "N", ""), optional(parameter("bias", "C"))},
          .outputs = {data("y", "Y...")},
          .attributes = {loss_reduction_rule(), ignore_index_rule()},
          .axes = {{"N", "samples"},
                   {"I", "input features"},
                   {"C", "classes"},
                   {"Y...", "none, or N where reduction is none"}},
          .rule = [](Binding& call) {
            if (call.axis("C") == 0) throw OperandError("weight", "has no classes");
            call.set_axes("Y...", call.attributes.text("reduction") == "none"
                                      ? Shape{call.axis("N")}
                                      : Shape());
          }};
}

Signature channel_norm(const char* name, const char* summary, bool has_groups) {
  Signature op = norm(name, summary, "A, B, ...", "B", has_groups ? "A, G" : "A, B");
  op.axes = {{"A", "samples"}, {"B", "channels"}, {"...", "positions"}};
  op.rule = [=](Binding& call) {
    const std::int64_t channels = call.axis("B");
    require_rows({channels, element_count(call.axes("..."))});
    if (!has_groups) return;
    call.set_axis("G", call.attributes.integer("groups"));
    if (channels % call.axis("G") == 0) return;
    throw OperandError("x",
                       "has " + std::to_string(channels) + " channels, which make no equal groups");
  };
  if (!has_groups) return op;
  op.axes.push_back({"G", "groups"});
  op.attributes.push_back(
      integer_rule("groups", "a row is one sample's group", {1, 2, 2, 3, 4, 8, 32})
          .within(1)
          .in_torch("num_groups"));
  return op;
}

Signature cross_entropy() {
  return {
      .name = "cross_entropy",
      .summary = "The classification loss, from logits and class indices",
      .inputs = {data("x", "N, C, ...", "the logits"), operand(Role::index, "target", "N, ...", ""),
                 optional(constant_input("weight", "C"))},
      .outputs = {data("y", "Y...")},
      .attributes = {loss_reduction_rule(), ignore_index_rule(),
                     real_rule("label_smoothing", "the share spread over all classes",
                               {0, 0, 0.1, 1})
                         .within(0, 1)},
      .axes = {{"N", "samples"},
               {"C", "classes"},
               {"...", "positions"},
               {"Y...", "none, or those of target where reduction is none"}},
      .rule = [](Binding& call) {
        Shape rows = call.axes("...");
        rows.insert(rows.begin(), call.axis("N"));
        call.set_axes("Y...", call.attributes.text("reduction") == "none" ? rows : Shape());
      }};
}

}  // namespace

std::vector<Signature> normalisation_signatures() {
  const Integers softmax_axes = {-1, -1, -1, -1, -1, -1, 1, 1, 0, 0, -2, 2, 3, -3};
  return {batch_norm_forward(),
          batch_norm_backward(),
          trailing_norm("layer_norm", "Normalisation over the last axes", true),
          trailing_norm("rms_norm", "Division by the root mean square", false),
          add_rms_norm(),
          channel_norm("group_norm", "Normalisation over groups of channels", true),
          channel_norm("instance_norm",
                       "Normalisation over each channel of each sample, with no running averages",
                       false),
          row_wise("softmax", "Exponentials that sum to 1 along an axis", softmax_axes,
                   BackwardInputs::output),
          row_wise("log_softmax", "The logarithm of softmax", softmax_axes, BackwardInputs::output),
          reduction("logsumexp", "The logarithm of a sum of exponentials"),
          cross_entropy(),
          linear_cross_entropy()};
}

}  // namespace gradgate
