#include "python/engine/function_op.hpp"

#include <algorithm>

#include "reference/ops/family/pair.hpp"

namespace gradgate::python {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kFurtherOutputs = "further_outputs";

std::string flag_of(const std::string& input) { return input + ".requires_grad"; }

bool has(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

void add_flags(Op& op, const Names& differentiated, const Names& absent_inputs) {
  for (const std::string& input : differentiated) {
    AttributeRule rule{flag_of(input), "false for a frozen input", true, {true}};
    if (!has(absent_inputs, input)) {
      // In a backward, a frozen input hides an output.
      rule.choices.assign(op.gradient ? 5 : 2, true);
      rule.choices.emplace_back(false);
    }
    rule.hides_outputs = op.gradient.has_value();
    op.attributes.push_back(std::move(rule));
  }
}

// An identity may read any gradient, so skip it unless all of them were computed.
void skip_when_frozen(Identity& identity, const Names& differentiated) {
  const auto guard = [&](auto& formula) {
    formula = [whole = formula, differentiated](auto& call) {
      const auto is_wanted = [&](auto& input) { return call.attributes.boolean(flag_of(input)); };
      if (std::ranges::all_of(differentiated, is_wanted)) whole(call);
    };
  };
  guard(identity.residual.native);
  guard(identity.residual.extended);
  guard(identity.residual.arbiter);
}

// Restricts cases to those that request the gradient of at least one input that is present.
void choose_gradients(Op& backward, const Names& given) {
  const Op whole = backward;
  const auto wanted = [given](const Attributes& attributes) {
    Names names = given;
    std::erase_if(names, [&](const auto& input) { return !attributes.boolean(flag_of(input)); });
    return names;
  };
  backward.cases.allows = [=](DType dtype, const Attributes& attributes) {
    return !wanted(attributes).empty() && whole.cases.allows(dtype, attributes);
  };
  backward.cases.scenarios = [=](DType dtype, const Attributes& attributes) {
    std::vector<Scenario> all = whole.cases.scenarios(dtype, attributes);
    std::erase_if(all, [&](const Scenario& scenario) {
      return std::ranges::all_of(wanted(attributes), [&](const std::string& input) {
        const auto recipe = scenario.recipes.find(input);
        return recipe != scenario.recipes.end() &&
               recipe->second.distribution == Distribution::empty;
      });
    });
    return all;
  };
  backward.infer = [whole](const Attributes& attributes, const TensorTypes& inputs) {
    std::vector<OutputType> outputs = whole.infer(attributes, inputs);
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      const std::string& input = whole.gradient->gradient_of[output];
      if (!input.empty() && !attributes.boolean(flag_of(input))) outputs[output].is_defined = false;
    }
    return outputs;
  };
}

}  // namespace

void add_modes(Catalogue& pair, const Modes& modes, const Names& absent_inputs) {
  Op& forward = pair.front();
  Op& backward = pair.back();
  if (!backward.gradient || modes.grad_modes.empty()) return;
  Names inputs = backward.gradient->gradient_of;
  std::erase(inputs, "");

  forward.attributes.push_back(
      text_rule("grad_mode", "how autograd sees the call", modes.grad_modes));
  if (inputs.size() == 1) return;
  add_flags(forward, inputs, absent_inputs);
  if (!modes.backward_freezes) return;
  add_flags(backward, inputs, absent_inputs);
  for (Identity& identity : backward.identities) skip_when_frozen(identity, inputs);
  std::erase_if(inputs, std::bind_front(has, absent_inputs));
  choose_gradients(backward, inputs);
}

void choose_outputs(Op& forward, const std::vector<FurtherOutput>& returned) {
  if (forward.outputs.size() == 1 || forward.exact) return;
  // A function may return the extra outputs in only some calls, and declines other cases that ask
  // for them. So some cases must judge the first output alone.
  AttributeRule rule{kFurtherOutputs, "whether outputs after the first are judged", false, {false}};
  if (!returned.empty()) rule.choices = {false, true, true, true};
  forward.attributes.push_back(std::move(rule));
  forward.infer = [whole = forward, returned](const Attributes& attributes,
                                              const TensorTypes& inputs) {
    const std::vector<OutputType> all = whole.infer(attributes, inputs);
    std::vector<OutputType> chosen = all;
    for (OutputType& type : std::span(chosen).subspan(1)) type.is_defined = false;
    for (const FurtherOutput& one : returned) {
      if (one.op_dtype != whole.check(attributes, inputs).dtype ||
          !attributes.boolean(kFurtherOutputs))
        continue;
      const std::size_t output = whole.output_index(one.name);
      chosen[output] = {{one.stored, all[output].shape}, all[output].is_defined};
    }
    return chosen;
  };
}

void prepare_for_matching(Op& forward) {
  forward.cases.is_dense_only = true;
  // Chosen so that the mean, deviation, variance and their inverses are all clearly different.
  forward.inputs[0].plain_values = {Distribution::normal, 3, -5};
  for (OperandRule& input : forward.inputs) input.takes_nan = false;
  forward.cases.scenarios = [first = forward.inputs[0].name](DType, const Attributes&) {
    return std::vector<Scenario>{{1, {}},
                                 {1, {{first, {Distribution::normal, 0x1p-2, -1}}}},
                                 {1, {{first, {Distribution::normal, 8, -12}}}}};
  };
}

}  // namespace gradgate::python
