// Tests your own forward and backward kernels against a formula. See docs/your-own-op.md.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "gradgate/dtype.hpp"
#include "gradgate/expression.hpp"
#include "gradgate/number.hpp"
#include "gradgate/prefix.hpp"
#include "gradgate/view.hpp"

namespace gradgate {

// A forward reads the op's inputs and writes its outputs. A backward reads the inputs and then one
// upstream gradient for each output, and writes one gradient for each input.
template <class Element>
using Computation = std::function<void(const Views<const Element>& in, const Views<Element>& out)>;

struct OwnOp {
  struct Operand {
    std::string name;
    std::vector<std::string> axes;  // Axes with the same name have the same extent.
    bool is_positive = false;       // For an input, such as the argument of a logarithm.
  };

  struct Extent {
    std::int64_t at_least = 1;
    std::int64_t at_most = std::numeric_limits<std::int32_t>::max();
    std::int64_t multiple_of = 1;
  };

  struct Kernels {
    Computation<void> forward;
    Computation<void> backward;
  };

  std::string name;  // The backward is name_grad.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  Computation<Number> formula = {};            // Of the forward, unless there is a tensor_formula.
  std::map<std::string, Extent> extents = {};  // For the axes that need limits.
  bool takes_strides = false;                  // Otherwise every tensor is dense and row-major.
  bool sums_with_atomics = false;              // Otherwise a repeated call must give the same bits.
  std::map<DType, Kernels> kernels = {};
  // The outputs from the inputs, as whole tensors. It serves large cases and long formulas.
  std::function<Expressions(const Expressions& in)> tensor_formula = {};

  // Every tensor has this type. For f16 and bf16, Element is your own two-byte type. Leave the
  // backward empty to test the forward alone.
  template <class Element>
  void add_kernels(DType dtype, const std::type_identity_t<Computation<Element>>& forward,
                   const std::type_identity_t<Computation<Element>>& backward) {
    if (sizeof(Element) != (dtype == DType::f64 ? 8 : dtype == DType::f32 ? 4 : 2)) {
      throw std::invalid_argument(name + ": the kernels' element type does not fit their dtype");
    }
    kernels[dtype] = {untyped(forward), untyped(backward)};
  }

 private:
  template <class Element>
  static Computation<void> untyped(const Computation<Element>& typed) {
    if (!typed) return {};
    return [typed](const Views<const void>& in, const Views<void>& out) {
      typed(cast<const Element>(in), cast<Element>(out));
    };
  }

  template <class Element, class Void>
  static Views<Element> cast(const Views<Void>& views) {
    Views<Element> typed;
    typed.reserve(views.size());
    for (const View<Void>& view : views) {
      typed.push_back({static_cast<Element*>(view.data), view.shape, view.strides});
    }
    return typed;
  }
};

// The gradgate program, for this op alone: `run`, `replay`, `explain` and the rest. With no
// command it runs. Returns the exit status.
int own_op_main(const OwnOp& op, int argument_count, const char* const* arguments);

}  // namespace gradgate
