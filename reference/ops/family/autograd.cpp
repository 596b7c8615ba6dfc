#include "reference/ops/family/autograd.hpp"

#include <algorithm>

#include "reference/ops/family/pair.hpp"

namespace gradgate {
namespace {

// An element that is never set is unbounded.
template <class Scalar>
struct Collected : EstimateSink {
  std::vector<Scalar> values;
  std::vector<bool> may_be_nan;

  explicit Collected(const Shape& shape)
      : values(element_count(shape), unjudged(Scalar())), may_be_nan(values.size()) {}

  void accept(std::span<const Estimate> estimates) override {
    using Value = decltype(Scalar::value);
    for (const Estimate& estimate : estimates) {
      const double remainder = std::isfinite(estimate.value) ? estimate.remainder : 0;
      values[estimate.index] = {Value(estimate.value) + Value(remainder), estimate.error};
      may_be_nan[estimate.index] = estimate.may_be_nan;
    }
  }
};

template <class Scalar>
struct Computed {
  std::vector<OutputType> types;
  std::vector<Collected<Scalar>> outputs;
};

template <class Scalar>
Computed<Scalar> compute(const Op& op, Formula<Scalar> Mathematics::*formula, Call<Scalar> call) {
  TensorTypes input_types;
  for (const Input<Scalar>& input : call.inputs) {
    input_types.push_back({input.dtype(), input.shape()});
  }
  Computed<Scalar> computed{op.infer(call.attributes, input_types)};
  for (const OutputType& type : computed.types) computed.outputs.emplace_back(type.shape);
  for (Collected<Scalar>& output : computed.outputs) call.outputs.emplace_back(&output);
  (op.mathematics.*formula)(call);
  for (Output<Scalar>& output : call.outputs) output.flush();
  return computed;
}

// The forward's attributes, with each choice of those that only say what the backward receives.
std::vector<Attributes> conventions(const Op& backward, const Attributes& attributes) {
  std::vector<Attributes> all = {backward.adopt(attributes)};
  for (const AttributeRule& rule : backward.attributes) {
    if (attributes.find(rule.name) != nullptr) continue;
    for (const AttributeValue& choice : rule.distinct_choices()) {
      if (is_same_value(choice, rule.default_value)) continue;
      Attributes other = all.front();
      other.set(rule.name, choice);
      all.push_back(std::move(other));
    }
  }
  return all;
}

// Sets the element with a bound that accepts the result of any of the conventions.
template <class Scalar>
void set_to_any(const std::vector<Computed<Scalar>>& ways, std::size_t output, std::size_t index,
                Output<Scalar>& result) {
  std::optional<Scalar> finite, other;
  for (const Computed<Scalar>& way : ways) {
    const Collected<Scalar>& collected = way.outputs[output];
    const Scalar& value = collected.values[index];
    if (collected.may_be_nan[index]) result.allow_nan(index);
    if (is_finite(value) || value.error != 0) {
      finite = finite ? covering(*finite, value) : value;
    } else {
      other = !other || other->value == value.value ? value : Scalar(std::nan(""));
    }
  }
  if (finite && other) result.allow_nan(index);
  result.set(index, finite ? *finite : *other);
}

// The backward's formula applied to what the forward's formula saves, with the errors of both. The
// function under test may follow any convention for what is saved.
struct Composition {
  const Op& forward;
  const Op& backward;

  template <class Scalar>
  Formula<Scalar> in(Formula<Scalar> Mathematics::*formula) const {
    return [self = *this, formula](Call<Scalar>& call) { self.run(formula, call); };
  }

  template <class Scalar>
  void run(Formula<Scalar> Mathematics::*formula, Call<Scalar>& call) const {
    Computed<Scalar> saved =
        compute(forward, formula, {call.attributes, {call.inputs.begin() + 1, call.inputs.end()}});
    const Tensors stored(saved.types.begin(), saved.types.end());
    for (std::size_t output = 0; output < stored.size(); ++output) {
      const Input<Scalar> type(stored[output]);
      for (Scalar& value : saved.outputs[output].values) value = kept(value, type);
    }

    const Tensor absent({call.inputs[0].dtype(), {0}});
    std::vector<Computed<Scalar>> ways;
    for (const Attributes& attributes : conventions(backward, call.attributes)) {
      Call<Scalar> inner{attributes};
      for (const Source& source : backward.gradient->sources(attributes)) {
        if (source.kind == Source::upstream_gradient && source.name != forward.outputs[0].name) {
          inner.inputs.emplace_back(absent);  // Only the first result is differentiated.
        } else if (source.kind == Source::forward_output) {
          const std::size_t output = forward.output_index(source.name);
          inner.inputs.emplace_back(stored[output], saved.outputs[output].values);
        } else {
          const bool is_input = source.kind == Source::forward_input;
          inner.inputs.push_back(call.inputs[is_input ? 1 + forward.input_index(source.name) : 0]);
        }
      }
      ways.push_back(compute(backward, formula, std::move(inner)));
    }

    for (std::size_t output = 0; output < call.outputs.size(); ++output) {
      for (std::size_t index = 0; index < ways[0].outputs[output].values.size(); ++index) {
        set_to_any(ways, output, index, call.outputs[output]);
      }
    }
  }
};

bool may_receive_saved(const Op& forward, const Op& backward) {
  return std::ranges::any_of(conventions(backward, forward.complete({})), [&](auto& attributes) {
    const std::vector<Source> sources = backward.gradient->sources(attributes);
    return std::ranges::count(sources, Source::forward_output, &Source::kind) > 0;
  });
}

Op as_function(Op forward) {
  forward.aliases.clear();
  // Identities read outputs that a function need not return.
  if (forward.outputs.size() > 1) forward.identities.clear();
  return forward;
}

}  // namespace

Catalogue under_autograd(const Catalogue& catalogue, const Op& forward) {
  if (forward.gradient) {
    throw InputError(forward.name + " is a backward; name " + forward.gradient->forward +
                     ", and its backward is checked too");
  }
  if (forward.reader || forward.inputs[0].is_list) {
    throw InputError(forward.name + " takes files or lists, and not tensors");
  }
  const auto backward = std::ranges::find_if(
      catalogue, [&](const Op& op) { return op.gradient && op.gradient->forward == forward.name; });
  if (backward == catalogue.end()) return {as_function(forward)};
  if (!may_receive_saved(forward, *backward)) return {as_function(forward), *backward};

  Op function = as_function(forward);
  function.backward = BackwardInputs::inputs;
  const Composition composition{forward, *backward};
  Catalogue pair;
  add_pair(pair, function,
           {backward->formulas, Mathematics{composition.in(&Mathematics::native),
                                            composition.in(&Mathematics::extended),
                                            composition.in(&Mathematics::arbiter)}});
  return pair;
}

}  // namespace gradgate
