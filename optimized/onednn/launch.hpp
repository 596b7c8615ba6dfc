// Runs oneDNN's primitives on a call's operands. They keep their own strides where oneDNN accepts
// those, and otherwise pass through its reorder.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "optimized/onednn/library.hpp"
#include "optimized/support/arguments.hpp"

namespace gradgate::onednn {

using plugin::Arguments;
using plugin::Shape;
using plugin::View;

struct Operand {
  int argument;  // DNNL_ARG_SRC, and so on.
  View view;
  Shape shape;  // As oneDNN is to see it; by default the view's.
  bool is_output = false;
};

using Operands = std::vector<Operand>;

inline Operand input(int argument, const View& view, const Shape& shape = {}) {
  return {argument, view, shape, false};
}

inline Operand output(int argument, const View& view, const Shape& shape = {}) {
  return {argument, view, shape, true};
}

// By argument. One that is absent gives the empty layout, which is oneDNN's word for none.
struct Layouts {
  std::map<int, Layout> offered;

  Layout operator[](int argument) const;
};

// Gives primitives to run in turn, and throws a dnnl::error for layouts that oneDNN refuses.
using Primitives = std::vector<dnnl::primitive_desc_base>;
using Describe = std::function<Primitives(const Layouts&)>;

class Launcher {
 public:
  // If it always reorders, oneDNN computes only on row-major layouts and on those that it chose.
  explicit Launcher(bool always_reorders) : always_reorders_(always_reorders) {}

  // One that runs its primitives once for each of these times, and adds to it. Making them and
  // reordering the operands do not count.
  Launcher timing(std::span<double> seconds) const {
    Launcher timed = *this;
    timed.seconds_ = seconds;
    return timed;
  }

  // Declines the call if oneDNN takes it in no layout. A destination or a workspace that is not
  // among the operands is scratch memory.
  void run(const Operands& operands, const Describe& describe) const;

  // The same for primitives that can choose their own layouts.
  void run_choosing(const Operands& operands, const Describe& describe) const;

 private:
  void launch(Operands operands, const Describe& describe, bool may_choose) const;

  bool always_reorders_;
  std::span<double> seconds_;
};

// With oneDNN's reorder.
void copy_elements(const View& from, const View& to);

// The same elements in the same order, unless that takes a copy.
std::optional<View> reshaped(const View& view, const Shape& shape);

dnnl::memory::data_type data_type(gradgate_dtype dtype);  // Undefined for one that oneDNN lacks.

// Leaves the choice to oneDNN.
Layout any_layout(const Shape& shape, gradgate_dtype dtype);

}  // namespace gradgate::onednn
