#include "optimized/onednn/launch.hpp"

#include <algorithm>
#include <numeric>
#include <string>
#include <unordered_map>

namespace gradgate::onednn {
namespace {

using dnnl::memory;

enum class Offer { own_strides, packed_as_first, dense, any };

Layout strided(const View& view) { return {view.shape, data_type(view.dtype), view.strides}; }

// No gaps and no broadcast, with the axes in the order of these strides.
Layout packed(View view, const Shape& strides) {
  Shape order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](auto a, auto b) { return strides[a] > strides[b]; });
  std::int64_t stride = 1;
  for (std::size_t place = order.size(); place-- > 0;) {
    view.strides[order[place]] = stride;
    stride *= std::max<std::int64_t>(view.shape[order[place]], 1);
  }
  return strided(view);
}

Layout dense(const View& view) { return packed(view, Shape(view.shape.size())); }

// oneDNN has no rank 0, and refuses some strides on axes of extent 1, where any other is as good.
Layout layout_of(View view) {
  if (view.shape.empty()) view = View::dense(view.data, view.dtype, {1});
  if (view.size() == 0) return dense(view);
  try {
    return strided(view);
  } catch (const dnnl::error&) {
    std::int64_t beyond = 1;
    for (std::int64_t axis = 0; axis < view.rank(); ++axis) {
      if (view.shape[axis] > 1) beyond = std::max(beyond, view.shape[axis] * view.strides[axis]);
    }
    for (std::int64_t axis = 0; axis < view.rank(); ++axis) {
      if (view.shape[axis] == 1) view.strides[axis] = beyond;
    }
  }
  try {
    return strided(view);
  } catch (const dnnl::error&) {
    plugin::throw_unsupported("oneDNN cannot describe the strides of " + std::string(view.name));
  }
}

memory memory_of(const View& view) { return {layout_of(view), engine(), view.data}; }

void reorder(memory from, memory to) {
  dnnl::reorder primitive;
  try {
    primitive = dnnl::reorder(from, to);
  } catch (const dnnl::error& refusal) {
    plugin::throw_unsupported(std::string("oneDNN ") + refusal.what());
  }
  dnnl::stream stream(engine());
  primitive.execute(stream, from, to);
  stream.wait();
}

// Stands in for operands whose layout oneDNN does not take.
class Staging {
 public:
  // An output is copied in too, so that an element which oneDNN leaves unwritten still shows.
  memory stage(const memory& operand, const Layout& wanted, bool is_output) {
    const memory copy(wanted, engine());
    reorder(operand, copy);
    copies_.push_back({operand, copy, is_output});
    return copy;
  }

  // The last first, since a copy may itself have been staged.
  void deliver() const {
    for (auto each = copies_.rbegin(); each != copies_.rend(); ++each) {
      if (each->is_output) reorder(each->copy, each->operand);
    }
  }

 private:
  struct Copy {
    memory operand, copy;
    bool is_output;
  };
  std::vector<Copy> copies_;
};

void give_shape(Operand& operand, Staging& staging) {
  View& view = operand.view;
  if (view.shape.empty()) view = View::dense(view.data, view.dtype, {1});
  if (operand.shape.empty() || operand.shape == view.shape) return;
  if (const std::optional<View> same = reshaped(view, operand.shape)) {
    view = *same;
    return;
  }
  const memory copy = staging.stage(memory_of(view), dense(view), operand.is_output);
  view = View::dense(copy.get_data_handle(), view.dtype, operand.shape);
}

Layout offered(Offer offer, const View& view, const View& first) {
  if (offer == Offer::own_strides) return layout_of(view);
  if (offer == Offer::any) return any_layout(view.shape, view.dtype);
  return offer == Offer::packed_as_first && view.rank() == first.rank()
             ? packed(view, first.strides)
             : dense(view);
}

Primitives negotiate(const Operands& operands, const Describe& describe,
                     const std::vector<Offer>& offers) {
  std::string reason;
  for (const Offer offer : offers) {
    try {
      Layouts layouts;
      for (const Operand& operand : operands) {
        layouts.offered[operand.argument] = offered(offer, operand.view, operands[0].view);
      }
      return describe(layouts);
    } catch (const dnnl::error& refusal) {
      reason = refusal.what();
    }
  }
  // Version 3 goes on to advertise its verbose mode.
  plugin::throw_unsupported("oneDNN " + reason.substr(0, reason.find(". ")));
}

// Empty if no primitive says.
Layout wanted_layout(const Primitives& primitives, int argument) {
  for (const dnnl::primitive_desc_base& primitive : primitives) {
    Layout wanted = primitive.query_md(dnnl::query::exec_arg_md, argument);
    if (!wanted.is_zero()) return wanted;
  }
  return {};
}

}  // namespace

Layout Layouts::operator[](int argument) const {
  const auto found = offered.find(argument);
  return found == offered.end() ? Layout() : found->second;
}

void Launcher::run(const Operands& operands, const Describe& describe) const {
  launch(operands, describe, false);
}

void Launcher::run_choosing(const Operands& operands, const Describe& describe) const {
  launch(operands, describe, true);
}

void Launcher::launch(Operands operands, const Describe& describe, bool may_choose) const {
  Staging staging;
  for (Operand& operand : operands) give_shape(operand, staging);
  std::vector<Offer> offers;
  if (!always_reorders_) offers.push_back(Offer::own_strides);
  if (may_choose) offers.push_back(Offer::any);
  if (!may_choose && !always_reorders_) offers.push_back(Offer::packed_as_first);
  offers.push_back(Offer::dense);
  const Primitives primitives = negotiate(operands, describe, offers);

  std::unordered_map<int, memory> arguments;
  for (const Operand& operand : operands) {
    const Layout wanted = wanted_layout(primitives, operand.argument);
    const memory own = memory_of(operand.view);
    const bool fits = wanted.is_zero() || wanted == own.get_desc();
    arguments[operand.argument] = fits ? own : staging.stage(own, wanted, operand.is_output);
  }
  for (const int argument : {DNNL_ARG_DST, DNNL_ARG_WORKSPACE}) {
    const Layout wanted = wanted_layout(primitives, argument);
    if (!wanted.is_zero()) arguments.try_emplace(argument, wanted, engine());
  }
  dnnl::stream stream(engine());
  std::vector<dnnl::primitive> made;
  for (const dnnl::primitive_desc_base& primitive : primitives) made.emplace_back(primitive.get());
  std::vector<dnnl_exec_arg_t> bound;
  for (const auto& [argument, held] : arguments) bound.push_back({argument, held.get()});
  // Through the C interface, since this file is not optimized and the C++ one is inline.
  const auto execute = [&] {
    for (const dnnl::primitive& primitive : made) {
      dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive.get(), stream.get(),
                                                     static_cast<int>(bound.size()), bound.data()),
                              "could not execute a primitive");
    }
    stream.wait();
  };
  if (seconds_.empty()) execute();
  for (double& seconds : seconds_) seconds += plugin::seconds_of(execute);
  staging.deliver();
}

void copy_elements(const View& from, const View& to) { reorder(memory_of(from), memory_of(to)); }

std::optional<View> reshaped(const View& view, const Shape& shape) {
  View result = View::dense(view.data, view.dtype, shape);
  result.name = view.name;
  if (view.size() == 0) return result;
  // From the innermost axis, `left` evenly spaced elements are still to be given to new axes.
  std::int64_t left = 1;
  std::int64_t stride = 1;
  std::size_t source = view.shape.size();
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    for (; left % shape[axis] != 0; left *= view.shape[source]) {
      if (view.shape[--source] == 1) continue;
      if (left == 1) stride = view.strides[source];
      if (view.strides[source] != stride * left) return std::nullopt;
    }
    result.strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

memory::data_type data_type(gradgate_dtype dtype) {
  using Type = memory::data_type;
  if (dtype.code == GRADGATE_TYPE_BOOL) return Type::s8;
  if (dtype.code == GRADGATE_TYPE_BFLOAT) return Type::bf16;
  // Version 3 has f64, but only on GPUs.
  if (dtype.code != GRADGATE_TYPE_FLOAT || dtype.bits > 32) return Type::undef;
  return dtype.bits == 32 ? Type::f32 : Type::f16;
}

Layout any_layout(const Shape& shape, gradgate_dtype dtype) {
  return {shape, data_type(dtype), memory::format_tag::any};
}

}  // namespace gradgate::onednn
