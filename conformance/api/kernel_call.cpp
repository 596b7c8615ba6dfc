#include "conformance/workers/plugin.hpp"
#include "gradgate/kernels.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

template <class Item>
const Item& named(std::span<const Item* const> items, std::string_view name) {
  std::vector<std::string> known;
  for (const Item* item : items) {
    if (item->name == name) return *item;
    known.emplace_back(item->name);
  }
  throw std::logic_error("the kernel asked for " + quote(name) + ", and there " +
                         (known.empty() ? "is none" : "is only " + join(known, ", ")));
}

const gradgate_attribute& attribute(const gradgate_call& call, std::string_view name, int kind) {
  constexpr std::array kReaders = {"boolean", "integer", "real", "text", "integers"};
  const auto& found = named<gradgate_attribute>({call.attributes, call.attribute_count}, name);
  if (found.kind == kind) return found;
  throw std::logic_error("the kernel must read " + quote(name) + " with " +
                         kReaders.at(found.kind) + "()");
}

}  // namespace

bool KernelCall::wants(std::string_view output) const {
  const auto& operand = named<gradgate_operand>({call_.outputs, call_.output_count}, output);
  return (operand.flags & GRADGATE_OPERAND_UNWANTED) == 0;
}

bool KernelCall::boolean(std::string_view name) const {
  return attribute(call_, name, GRADGATE_ATTRIBUTE_BOOLEAN).integer != 0;
}

std::int64_t KernelCall::integer(std::string_view name) const {
  return attribute(call_, name, GRADGATE_ATTRIBUTE_INTEGER).integer;
}

double KernelCall::real(std::string_view name) const {
  return attribute(call_, name, GRADGATE_ATTRIBUTE_REAL).real;
}

std::string_view KernelCall::text(std::string_view name) const {
  return attribute(call_, name, GRADGATE_ATTRIBUTE_TEXT).text;
}

std::span<const std::int64_t> KernelCall::integers(std::string_view name) const {
  const gradgate_attribute& found = attribute(call_, name, GRADGATE_ATTRIBUTE_INTEGERS);
  return {found.integers, found.integer_count};
}

const gradgate_tensor& KernelCall::find(Operands operands, std::string_view name, std::size_t size,
                                        bool is_floating_point, bool is_integer) {
  const gradgate_tensor& tensor = named(operands, name).tensor;
  const DType dtype = from_interface(tensor.dtype).value();
  // The 16-bit types are often held in integers.
  const bool is_other_kind = is_real(dtype) ? is_integer && size != 2 : is_floating_point;
  if (size == facts(dtype).size && !is_other_kind) return tensor;
  throw std::logic_error("the kernel's element type does not fit " + quote(name) + ", which is " +
                         name_of(dtype));
}

}  // namespace gradgate
