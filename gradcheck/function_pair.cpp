#include "gradcheck/function_pair.hpp"

#include <algorithm>
#include <cmath>

#include "reference/core/errors.hpp"
#include "reference/core/tensor.hpp"
#include "reference/core/text.hpp"

namespace gradgate::differences {
namespace {

template <class Body>
Arrays guarded(const std::string& function, const Body& body) {
  try {
    return body();
  } catch (const GradcheckInterruption&) {
    throw;
  } catch (const std::exception& error) {
    throw Misbehaviour(Cause::threw, "the " + function + " threw: " + error.what());
  } catch (...) {
    throw Misbehaviour(Cause::threw, "the " + function + " threw something unknown");
  }
}

void require_whole(const std::string& name, const Array& array) {
  const std::string fault = shape_fault(array);
  if (!fault.empty()) throw Misbehaviour(Cause::wrong_shape, name + ": " + fault);
}

}  // namespace

double largest_magnitude(const Vector& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
  }
  return largest;
}

double median_magnitude(const Vector& values) {
  Vector magnitudes;
  magnitudes.reserve(values.size());
  for (const double value : values) {
    if (value != 0 && std::isfinite(value)) magnitudes.push_back(std::fabs(value));
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::nth_element(magnitudes.begin(), middle, magnitudes.end());
  return *middle;
}

std::string operand_text(const char* kind, std::size_t operand, const Array& array) {
  return array.name.empty() ? std::string(kind) + " " + std::to_string(operand) : array.name;
}

std::string element_text(const char* kind, std::size_t operand, const Array& array,
                         std::int64_t element) {
  return operand_text(kind, operand, array) + " at " +
         shape_text(coordinates_of(element, array.shape));
}

std::string shape_fault(const Array& array) {
  if (array.dtype > DType::boolean) return "its dtype is unknown, or too coarse for differences";
  try {
    if (element_count(array.shape) == std::ssize(array.values)) return "";
  } catch (const InputError& error) {
    return error.what();
  }
  return std::to_string(array.values.size()) + " values do not fill shape " +
         shape_text(array.shape);
}

FunctionPair::FunctionPair(const Forward& forward, const Backward& backward, const Arrays& inputs,
                           GradcheckResult& tally)
    : forward_(forward), backward_(backward), inputs_(inputs), tally_(tally) {
  Arrays first = call_forward(inputs);
  for (const Array& output : first)
    output_types_.push_back({{}, output.shape, output.dtype, output.name});
  outputs_ = flatten(std::move(first));
  size_ = std::ssize(outputs_);
  for (const Array& input : inputs) size_ += std::ssize(input.values);
  for (const Array& input : inputs) coarsen(input.dtype);
  for (const Array& output : output_types_) coarsen(output.dtype);

  for (std::int64_t index = 0; index < std::ssize(outputs_); ++index) {
    if (std::isfinite(outputs_[index])) continue;
    const auto [output, element] = locate_output(index);
    throw Misbehaviour(Cause::not_finite,
                       std::string("the forward returned ") +
                           (std::isnan(outputs_[index]) ? "NaN" : "an infinity") + " in " +
                           element_text("output", output, output_types_[output], element));
  }
}

void FunctionPair::coarsen(DType dtype) {
  if (is_real(dtype)) epsilon_ = std::max(epsilon_, epsilon_of(dtype));
}

Arrays FunctionPair::call_forward(const Arrays& at) {
  ++tally_.forward_calls;
  Arrays outputs = guarded("forward", [&] { return forward_(at); });
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    require_whole("the forward's " + operand_text("output", output, outputs[output]),
                  outputs[output]);
  }
  return outputs;
}

Vector FunctionPair::flatten(Arrays outputs) const {
  Vector flat;
  for (Array& output : outputs) {
    if (!is_real(output.dtype)) continue;
    if (flat.empty()) {
      flat = std::move(output.values);
    } else {
      flat.insert(flat.end(), output.values.begin(), output.values.end());
    }
  }
  return flat;
}

Vector FunctionPair::forward(const Arrays& at) {
  Arrays outputs = call_forward(at);
  if (outputs.size() != output_types_.size()) {
    throw Misbehaviour(Cause::wrong_shape, "the forward changed shape: it returned " +
                                               std::to_string(output_types_.size()) +
                                               " outputs, then " + std::to_string(outputs.size()));
  }
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const Array& before = output_types_[output];
    const Array& now = outputs[output];
    if (now.shape == before.shape && now.dtype == before.dtype) continue;
    throw Misbehaviour(Cause::wrong_shape,
                       "the forward changed shape: " + operand_text("output", output, before) +
                           " was " + name_of(before.dtype) + shape_text(before.shape) + ", then " +
                           name_of(now.dtype) + shape_text(now.shape));
  }
  return flatten(std::move(outputs));
}

Gradients FunctionPair::backward(const Arrays& at, const Vector& upstream) {
  ++tally_.backward_calls;
  const Arrays arrays = as_upstream(upstream);
  Arrays returned = guarded("backward", [&] { return backward_(at, arrays); });
  if (returned.size() != at.size()) {
    throw Misbehaviour(Cause::wrong_shape, "the backward returned " +
                                               std::to_string(returned.size()) + " gradients for " +
                                               std::to_string(at.size()) + " inputs");
  }
  Gradients gradients(at.size());
  for (std::size_t input = 0; input < at.size(); ++input) {
    if (!is_real(at[input].dtype)) continue;
    const std::string name = "the backward's gradient " + std::to_string(input);
    require_whole(name, returned[input]);
    if (returned[input].shape != at[input].shape) {
      throw Misbehaviour(Cause::wrong_shape,
                         name + " has shape " + shape_text(returned[input].shape) +
                             ", but its input has shape " + shape_text(at[input].shape));
    }
    coarsen(returned[input].dtype);
    gradients[input] = std::move(returned[input].values);
  }
  return gradients;
}

std::optional<Vector> FunctionPair::try_forward(const Arrays& at) {
  try {
    return forward(at);
  } catch (const Misbehaviour& refusal) {
    if (!first_refusal_) first_refusal_ = refusal;
    return std::nullopt;
  }
}

std::optional<Gradients> FunctionPair::try_backward(const Arrays& at, const Vector& upstream) {
  try {
    return backward(at, upstream);
  } catch (const Misbehaviour& refusal) {
    if (!first_refusal_) first_refusal_ = refusal;
    return std::nullopt;
  }
}

Arrays FunctionPair::as_upstream(const Vector& flat) const {
  Arrays arrays = output_types_;
  auto next = flat.begin();
  for (Array& array : arrays) {
    array.values.resize(element_count(array.shape));
    if (!is_real(array.dtype)) continue;
    for (double& value : array.values) value = stored_as(array.dtype, *next++);
  }
  return arrays;
}

Vector FunctionPair::rounded_upstream(const Vector& flat) const {
  return flatten(as_upstream(flat));
}

std::pair<std::size_t, std::int64_t> FunctionPair::locate_output(std::int64_t flat_index) const {
  for (std::size_t output = 0;; ++output) {
    const Array& type = output_types_.at(output);
    const std::int64_t count = is_real(type.dtype) ? element_count(type.shape) : 0;
    if (flat_index < count) return {output, flat_index};
    flat_index -= count;
  }
}

Vector random_upstream(const FunctionPair& functions, std::uint64_t key) {
  Vector upstream(functions.outputs().size());
  for (std::int64_t index = 0; index < std::ssize(upstream); ++index) {
    upstream[index] = random_weight(key, index);
  }
  return functions.rounded_upstream(upstream);
}

}  // namespace gradgate::differences
