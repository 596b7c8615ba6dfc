// A call of mixed types runs as the same op in f32, or in f64 if any operand is. The other operands
// go through copies, so each output is rounded once.

#include <bit>
#include <cmath>
#include <list>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

bool names_a_type(const gradgate_attribute* attribute) {
  return std::string_view(attribute->name).ends_with(".dtype");
}

// Keeps a last bit set if anything is lost, so that a second rounding gives what one would have.
float rounded_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || (std::bit_cast<std::uint32_t>(nearest) & 1) == 1 ||
      !std::isfinite(nearest))
    return nearest;
  return std::nextafter(nearest, value > nearest ? INFINITY : -INFINITY);
}

template <class T>
class WidenedCall {
 public:
  WidenedCall(const Context& context, const gradgate_call& given) : call(given), context_(context) {
    for (const gradgate_operand* input : std::span(given.inputs, given.input_count))
      operands_.push_back(widened(*input, true));
    for (const gradgate_operand* output : std::span(given.outputs, given.output_count))
      operands_.push_back(widened(*output, false));
    std::ranges::remove_copy_if(std::span(given.attributes, given.attribute_count),
                                std::back_inserter(attributes_), names_a_type);
    call.dtype = view_of<T>(nullptr, {}).dtype;
    call.inputs = operands_.data();
    call.outputs = operands_.data() + given.input_count;
    call.attributes = attributes_.data();
    call.attribute_count = attributes_.size();
  }

  void store_outputs() const {
    for (const Copy& copy : copies_) {
      if (copy.is_input) continue;
      const Result<float> result(context_, copy.original);
      std::ranges::transform(copy.reals, result.data(), [&](T value) {
        return copy.original.dtype.bits == 16 ? rounded_to_odd(value) : static_cast<float>(value);
      });
      result.commit();
    }
  }

  gradgate_call call;

 private:
  struct Copy {
    View original, dense;
    bool is_input;
    gradgate_operand operand;
    std::vector<T> reals;
    std::vector<std::int64_t> indices;
  };

  const gradgate_operand* widened(const gradgate_operand& operand, bool is_input) {
    const View view = View::of(operand);
    const bool is_real = plugin::is_float_type(view.dtype);
    if (view.dtype.code == GRADGATE_TYPE_BOOL || view.dtype.bits == (is_real ? 8 * sizeof(T) : 64))
      return &operand;
    Copy& copy = copies_.emplace_back(Copy{view, {}, is_input, operand});
    if (!is_real) {
      std::vector<std::int32_t> narrow(view.size());
      plugin::copy(view, view_of(narrow.data(), view.shape));
      copy.indices.assign(narrow.begin(), narrow.end());
    } else if (is_input) {
      const Source<float> values(context_, view);
      copy.reals.assign(values.data(), values.data() + view.size());
    } else {
      copy.reals.resize(view.size());
    }
    copy.dense =
        is_real ? view_of(copy.reals.data(), view.shape) : view_of(copy.indices.data(), view.shape);
    copy.operand.tensor.data = copy.dense.data;
    copy.operand.tensor.dtype = copy.dense.dtype;
    copy.operand.tensor.strides = copy.dense.strides.data();
    return &copy.operand;
  }

  const Context& context_;
  std::list<Copy> copies_;
  std::vector<const gradgate_operand*> operands_;
  std::vector<const gradgate_attribute*> attributes_;
};

template <class T>
void run_widened(const Context& context, const Op& op, const gradgate_call& call) {
  const WidenedCall<T> widened(context, call);
  op.run(context, widened.call);
  widened.store_outputs();
}

}  // namespace

void run_in_any_types(const Context& context, const Op& op, const gradgate_call& call) {
  if (std::none_of(call.attributes, call.attributes + call.attribute_count, names_a_type))
    return op.run(context, call);
  plugin::check_call(call);
  const auto is_double = [](const gradgate_operand* one) {
    return plugin::is_float_type(one->tensor.dtype) && one->tensor.dtype.bits == 64;
  };
  const bool is_wide = call.dtype.bits == 64 ||
                       std::any_of(call.inputs, call.inputs + call.input_count, is_double) ||
                       std::any_of(call.outputs, call.outputs + call.output_count, is_double);
  (is_wide ? run_widened<double> : run_widened<float>)(context, op, call);
}

}  // namespace gradgate::cpu
