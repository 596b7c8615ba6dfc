#include "conformance/checks/conventions.hpp"

#include <algorithm>

#include "reference/core/text.hpp"
#include "reference/ops/family/autograd.hpp"
#include "reference/signatures/geometry.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kLongestConventions = 16 << 10;

std::pair<std::string_view, std::string_view> cut_at(std::string_view text, char separator) {
  const std::size_t place = std::min(text.find(separator), text.size());
  return {text.substr(0, place), text.substr(std::min(place + 1, text.size()))};
}

Conventions::Names output_names(const Op& op, std::string_view list) {
  Conventions::Names names;
  for (const std::string_view name : split(list, ',')) {
    const OperandRule& output = op.outputs[op.output_index(name)];
    if (output.is_made) throw InputError(output.name + " comes from make_output");
    names.insert(output.name);
  }
  return names;
}

bool is_input_name(const Op& op, const std::string& name) {
  return std::ranges::count(op.inputs, name, &OperandRule::name) > 0;
}

// The type and the layout of an input or an output.
std::pair<TensorType, Layout> operand_in(const Case& description, const std::string& name) {
  if (is_input_name(*description.op, name)) {
    const CaseInput& input = description.inputs[description.op->input_index(name)];
    return {input.type, input.layout};
  }
  const CaseOutput& output = description.outputs[description.op->output_index(name)];
  return {output.type, output.layout};
}

// Of a forward's inputs, or of a backward's, as many as the forward has.
template <class Operand>
std::vector<Operand> forward_inputs(const Op& op, const std::vector<Operand>& all) {
  const auto first = all.begin() + (op.gradient ? 1 : 0);
  return {first, first + std::ssize(op.saved->inputs)};
}

}  // namespace

Conventions::Conventions(const Catalogue& catalogue, const Op& op, std::string_view text) {
  if (text.size() > kLongestConventions) throw InputError("they are longer than 16 KiB");
  std::string compact(text);
  std::erase_if(compact, [](unsigned char letter) { return std::isspace(letter) != 0; });
  for (const std::string_view clause : split(compact, ';')) {
    if (!clause.empty()) with_context(quote(clause), [&] { read_clause(catalogue, op, clause); });
  }
  if (op.gradient ? omitted.size() == op.outputs.size() : omitted.contains(op.outputs[0].name)) {
    throw InputError("a kernel cannot omit a forward's first output, or every gradient");
  }
}

void Conventions::read_clause(const Catalogue& catalogue, const Op& op, std::string_view clause) {
  const auto [key, value] = cut_at(clause, '=');
  if (key == "accumulates") {
    if (op.exact) throw InputError(op.name + " must give exact copies");
    accumulated.merge(output_names(op, value));
  } else if (key == "omits") {
    omitted.merge(output_names(op, value));
  } else if (key == "optional") {
    optional.merge(output_names(op, value));
  } else if (key == "layout") {
    read_layout(op, value);
  } else if (key == "saves") {
    if (!op.saved) throw InputError(op.name + " has nothing to save");
    if (value != op.saved->outputs[0].name)
      throw InputError(op.name + " can save only " + op.saved->outputs[0].name);
    saved_ = op.saved;
  } else if (key == "recomputes") {
    const Op* forward = op.gradient ? find_op(catalogue, op.gradient->forward).op : nullptr;
    if (value != "statistics") throw InputError("write recomputes=statistics");
    if (forward == nullptr || forward->backward != BackwardInputs::inputs_and_statistics ||
        std::ranges::count(op.inputs, Role::gradient, &OperandRule::role) > 1) {
      throw InputError("it is for the gradients of layer, RMS, group and instance norm");
    }
    recomputing_ = std::make_shared<Op>(under_autograd(catalogue, *forward).back());
  } else if (key == "indices") {
    if (value != "i32") throw InputError("write indices=i32");
    narrows_indices_ = true;
  } else if (key == "nan") {
    if (value != "dropped") throw InputError("write nan=dropped");
    if (!op.dropped_nan) throw InputError(op.name + " takes no maximum or minimum");
    drops_nan_ = true;
  } else {
    throw_unknown(
        "convention", key,
        {"accumulates", "omits", "optional", "layout", "saves", "recomputes", "indices", "nan"});
  }
}

void Conventions::read_layout(const Op& op, std::string_view text) {
  const auto [names, axes] = cut_at(text, ':');
  Arrangement& layout = layouts_.emplace_back();
  for (const std::string_view given : split(names, ',')) {
    const std::string name(given);
    if (!is_input_name(op, name) && !output_names(op, name).contains(name)) {
      throw InputError("write " + quote(name) + " in the op's own letter case");
    }
    for (const Arrangement& one : layouts_) {
      if (std::ranges::count(one.operands, name) > 0) throw InputError(name + " has two layouts");
    }
    layout.operands.push_back(name);
    if (is_input_name(op, name) != is_input_name(op, layout.operands[0])) {
      throw InputError("an input and an output cannot share a buffer");
    }
  }
  const std::vector<std::string_view> order = split(axes, ',');
  if (layout.operands.empty() ||
      std::ranges::count(order, "*") != (layout.operands.size() > 1 ? 1 : 0)) {
    throw InputError("write NAME:0,2,1 for one operand, and NAME,NAME:0,*,1 for several");
  }
  for (const std::string_view axis : order) {
    layout.order.push_back(axis == "*" ? std::ssize(order) - 1 : parse_integer(axis));
    if (layout.order.back() < 0) throw InputError("axes count from 0");
  }
  resolve_axes(layout.order, layout.order.size());
}

std::vector<std::string> Conventions::waived() const {
  std::vector<std::string> clauses;
  for (const std::string& name : omitted) clauses.push_back("omits=" + name);
  if (recomputing_) clauses.emplace_back("recomputes=statistics");
  if (drops_nan_) clauses.emplace_back("nan=dropped");
  return clauses;
}

std::string Conventions::obstacle(const Case& description, std::uint64_t memory_limit) const {
  for (const auto& [names, order] : layouts_) {
    const TensorType first = operand_in(description, names[0]).first;
    for (const std::string& name : names) {
      const auto [type, layout] = operand_in(description, name);
      if (type != first || type.items ||
          type.shape.size() + (names.size() > 1 ? 1 : 0) != order.size() ||
          layout != Layout::dense(type.shape)) {
        return name + " does not fit the layout that the backend declares";
      }
    }
  }
  if (!saved_) return "";
  if (description.is_invalid) return "an invalid call has no " + saved_->outputs[0].name;
  // The arena and two calls hold it, and the reference holds an estimate of each element.
  constexpr double kBytesForEachElement = 64;
  const auto size = static_cast<double>(saved_case(description)->output_sizes()[0]);
  return memory_needed(description) + kBytesForEachElement * size >
                 static_cast<double>(memory_limit)
             ? "its " + saved_->outputs[0].name + " would pass the memory limit"
             : "";
}

Frame Conventions::frame(const Case& description) const {
  Frame frame = frame_of(description);
  for (OperandFrame& output : frame.outputs) {
    output.is_unwanted = omitted.contains(output.name);
    output.accumulates = accumulated.contains(output.name);
  }
  for (const auto& [names, order] : layouts_) {
    TensorType stack = operand_in(description, names[0]).first;
    const std::size_t rank = stack.shape.size();
    stack.shape.push_back(std::ssize(names));
    const OperandFrame whole = place_dense("", stack, frame);
    Shape strides(rank + 1);
    std::int64_t stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); stride *= stack.shape[*axis++])
      strides[*axis] = stride;

    auto& operands = is_input_name(*description.op, names[0]) ? frame.inputs : frame.outputs;
    for (std::size_t place = 0; place < names.size(); ++place) {
      OperandFrame& one = *std::ranges::find(operands, names[place], &OperandFrame::name);
      one.strides.assign(strides.begin(), strides.end() - 1);
      one.buffer = whole.buffer;
      one.buffer_size = whole.buffer_size;
      one.data = whole.data + place * strides[rank] * facts(stack.dtype).size;
      one.shared_begin = whole.data;
      one.shared_end = whole.data + stack.byte_count();
    }
  }
  if (const std::optional<Case> saving = saved_case(description)) {
    (description.op->gradient ? frame.inputs : frame.outputs)
        .push_back(place_dense(saved_->outputs[0].name, saving->outputs[0].type, frame));
  }
  for (auto* operands : {&frame.inputs, &frame.outputs}) {
    for (OperandFrame& one : *operands) {
      one.is_narrowed =
          narrows_indices_ && description.dtype != DType::i64 && one.type.dtype == DType::i64;
      if (one.is_narrowed) one.type.dtype = DType::i32;
    }
  }
  return frame;
}

std::optional<Trial> Conventions::equivalent(const Trial& trial, bool is_second) const {
  const Case& description = trial.description;
  if (is_second && description.attributes.find("max") == nullptr) return std::nullopt;
  if (recomputing_) {
    Tensors inputs(trial.inputs.begin(), trial.inputs.begin() + std::ssize(recomputing_->inputs));
    Case own =
        Case::dense(*recomputing_, description.dtype, description.attributes, types_of(inputs));
    return Trial{std::move(own), std::move(inputs), trial.is_independent};
  }
  std::optional<Trial> dropped;
  for (std::size_t input = 0; drops_nan_ && input < trial.inputs.size(); ++input) {
    if (description.op->inputs[input].role == Role::gradient) continue;
    for (std::int64_t index = 0; index < trial.inputs[input].size(); ++index) {
      if (!std::isnan(trial.inputs[input].get(index))) continue;
      if (!dropped) dropped = trial;
      dropped->inputs[input].set(index, (is_second ? -1 : 1) * *description.op->dropped_nan);
    }
  }
  return dropped;
}

std::optional<Case> Conventions::saved_case(const Case& description) const {
  if (!saved_) return std::nullopt;
  return Case::dense(*saved_, description.dtype, saved_->adopt(description.attributes),
                     forward_inputs(*description.op, description.input_types()));
}

std::optional<Trial> Conventions::saved_trial(const Trial& trial) const {
  if (!saved_) return std::nullopt;
  const std::optional<Trial> other = equivalent(trial);
  return Trial{*saved_case(trial.description),
               forward_inputs(*trial.description.op, (other ? *other : trial).inputs),
               trial.is_independent};
}

}  // namespace gradgate
