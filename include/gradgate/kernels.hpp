// Kernels for the catalogue's ops that live in your own program. See docs/gtest.md.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "gradgate/backend.h"
#include "gradgate/dtype.hpp"
#include "gradgate/view.hpp"

namespace gradgate {

// A kernel throws this for a valid call that it does not take, and std::invalid_argument for one
// that breaks the op's rules. Any other exception is a `crash` finding.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Operands and attributes by the names that `gradgate explain OP` prints. An unknown name, or a
// type that does not fit, throws std::logic_error.
class KernelCall {
 public:
  explicit KernelCall(const gradgate_call& call) : call_(call) {}

  // For f16 and bf16, Element is any two-byte type.
  template <class Element>
  View<const Element> input(std::string_view name) const {
    return view<const Element>({call_.inputs, call_.input_count}, name);
  }
  template <class Element>
  View<Element> output(std::string_view name) const {
    return view<Element>({call_.outputs, call_.output_count}, name);
  }

  // False for an output that this call will not read. See docs/conventions.md.
  bool wants(std::string_view output) const;

  bool boolean(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  std::string_view text(std::string_view name) const;
  std::span<const std::int64_t> integers(std::string_view name) const;

  // For the rest: whole buffers, lists, threads and make_output.
  const gradgate_call& raw() const { return call_; }

 private:
  using Operands = std::span<const gradgate_operand* const>;

  static const gradgate_tensor& find(Operands operands, std::string_view name, std::size_t size,
                                     bool is_floating_point, bool is_integer);

  template <class Element>
  static View<Element> view(Operands operands, std::string_view name) {
    const gradgate_tensor& tensor =
        find(operands, name, sizeof(Element), std::is_floating_point_v<Element>,
             std::is_integral_v<Element>);
    const auto rank = static_cast<std::size_t>(tensor.ndim);
    return {static_cast<Element*>(tensor.data), {tensor.shape, rank}, {tensor.strides, rank}};
  }

  const gradgate_call& call_;
};

struct KernelEntry {
  std::string op;  // The catalogue's name.
  DType dtype;
  std::function<void(const KernelCall&)> run;
  std::uint32_t declares = 0;  // GRADGATE_DECLARES_ flags.
  // What the kernel takes, written as in gradgate_declaration. Empty for no constraint.
  std::string shapes = {};
  std::string sizes = {};
  std::string attributes = {};
  std::string conventions = {};
};

using Kernels = std::vector<KernelEntry>;

}  // namespace gradgate
