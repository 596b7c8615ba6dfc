#include "conformance/workers/plugin.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <chrono>
#include <cmath>
#include <cstring>
#include <list>

#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

class MessageBuffer {
 public:
  gradgate_message view() { return {text_.data(), text_.size() - 1}; }
  std::string text() const { return text_.data(); }

 private:
  std::array<char, 1024> text_{};  // The last byte stays zero, whatever the plugin writes.
};

// The outputs that a backend asks for during a call, each followed by a guard band.
class MadeOutputs {
 public:
  explicit MadeOutputs(std::byte poison) : poison_(poison) {}

  static void* make(const gradgate_call* call, const char* name, gradgate_dtype dtype,
                    std::int32_t rank, const std::int64_t* shape) noexcept {
    try {
      return static_cast<MadeOutputs*>(call->host)->add(name, dtype, rank, shape);
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void clear() {
    pending_.clear();
    bytes_ = 0;
  }

  void deliver(Answer& answer) const {
    for (const Pending& pending : pending_) {
      const auto guard = pending.bytes.end() - kGuardBytes;
      if (std::count(guard, pending.bytes.end(), poison_) != kGuardBytes) {
        answer = {Answer::broke, "wrote past the end of " + pending.name};
        return;
      }
      const Shape strides = dense_strides(pending.type.shape);
      answer.made_outputs.push_back(
          {pending.name, gather(pending.type, strides, pending.bytes.data())});
    }
  }

 private:
  static constexpr std::ptrdiff_t kGuardBytes = 64;

  struct Pending {
    std::string name;
    TensorType type;
    std::vector<std::byte> bytes;
  };

  void* add(const char* name, gradgate_dtype dtype, std::int32_t rank, const std::int64_t* shape) {
    const std::optional<DType> known = from_interface(dtype);
    if (name == nullptr || !known || rank < 0 || rank > static_cast<int>(kLargestRank)) {
      return nullptr;
    }
    const TensorType type{*known, Shape(shape, shape + rank)};
    const std::size_t size = type.byte_count() + kGuardBytes;
    if (size > kMostMadeBytes - bytes_) return nullptr;
    bytes_ += size;
    pending_.push_back({name, type, std::vector(size, poison_)});
    return pending_.back().bytes.data();
  }

  std::byte poison_;
  std::list<Pending> pending_;
  std::uint64_t bytes_ = 0;
};

gradgate_operand operand_view(const OperandFrame& operand, std::byte* arena) {
  return {sizeof(gradgate_operand),
          operand.name.c_str(),
          {arena + operand.data, 1, 0, static_cast<std::int32_t>(operand.type.shape.size()),
           to_interface(operand.type.dtype), operand.type.shape.data(), operand.strides.data(), 0},
          arena + operand.buffer,
          operand.buffer_size,
          (operand.is_sparse ? std::uint32_t{GRADGATE_OPERAND_SPARSE} : 0) |
              (operand.is_unwanted ? std::uint32_t{GRADGATE_OPERAND_UNWANTED} : 0)};
}

class ItemViews {
 public:
  // Points the operand at the item views, so this object and the shapes must outlive it.
  ItemViews(const std::vector<Shape>& shapes, gradgate_operand& operand) {
    const std::int64_t step = operand.tensor.strides[0];
    auto* data = static_cast<std::byte*>(operand.tensor.data);
    for (const Shape& shape : shapes) {
      Shape& strides = strides_.emplace_back(dense_strides(shape));
      for (std::int64_t& stride : strides) stride *= step;
      views_.push_back({data, 1, 0, static_cast<std::int32_t>(shape.size()), operand.tensor.dtype,
                        shape.data(), strides.data(), 0});
      data += element_count(shape) * step * (operand.tensor.dtype.bits / 8);
    }
    operand.flags |= GRADGATE_OPERAND_LIST;
    operand.items = views_.data();
    operand.item_count = views_.size();
  }

 private:
  std::list<Shape> strides_;
  std::vector<gradgate_tensor> views_;
};

gradgate_attribute attribute_view(const Attributes::Entry& entry) {
  const AttributeValue& value = entry.second;
  gradgate_attribute view{sizeof(gradgate_attribute), entry.first.c_str(),
                          static_cast<std::int32_t>(value.index())};
  view.text = "";
  if (const auto* flag = std::get_if<bool>(&value)) view.integer = *flag ? 1 : 0;
  if (const auto* whole = std::get_if<std::int64_t>(&value)) view.integer = *whole;
  if (const auto* real = std::get_if<double>(&value)) view.real = *real;
  if (const auto* text = std::get_if<std::string>(&value)) view.text = text->c_str();
  if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value)) {
    view.integers = list->data();
    view.integer_count = list->size();
  }
  return view;
}

// An array of pointers to structs, as the interface passes them.
template <class View>
struct Views {
  std::vector<View> views;
  std::vector<const View*> pointers;

  template <class Items, class MakeView>
  Views(const Items& items, MakeView make_view) {
    views.reserve(items.size());
    for (const auto& item : items) views.push_back(make_view(item));
    pointers.reserve(views.size());
    for (const View& view : views) pointers.push_back(&view);
  }
};

// Also tests by arithmetic, since fegetround reads only the x87 mode and kernels set the SSE one.
bool rounds_to_nearest() {
  const volatile double one = 1;
  const volatile double little = 0x1p-60;
  return std::fegetround() == FE_TONEAREST && one + little == one && one - little == one;
}

Answer to_answer(gradgate_status status, const std::string& message) {
  switch (status) {
    case GRADGATE_OK:
      return {};
    case GRADGATE_UNSUPPORTED:
      return {Answer::unsupported, message};
    case GRADGATE_INVALID_ARGUMENT:
      return {Answer::invalid_argument, message};
    case GRADGATE_FAILED:
      return {Answer::broke, "reported a failure" + (message.empty() ? "" : ": " + message)};
    case GRADGATE_UNAVAILABLE:
      return {Answer::unavailable, message.empty() ? "did not load" : message};
    default:
      return {Answer::broke, "returned the unknown status " + std::to_string(status)};
  }
}

class InProcessBackend : public Backend {
 public:
  InProcessBackend(const gradgate_backend& table, const std::string& options)
      : plugin_(table, options) {}

  const std::string& description() const override { return plugin_.description(); }

  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    return plugin_.declare(op, dtype);
  }

  Answer run(const Frame& frame, double /*timeout_seconds*/) override {
    // The reference runs on this thread too, and must not inherit a kernel's flush-to-zero mode.
    std::fenv_t environment;
    std::fegetenv(&environment);
    Answer answer = plugin_.run(frame, arena().reserve(frame.arena_size));
    std::fesetenv(&environment);
    if (answer.status == Answer::unavailable) throw BackendUnavailable(answer.message);
    return answer;
  }

  void restart() override {}

 private:
  Plugin plugin_;
};

}  // namespace

std::vector<std::string> Declaration::phrases() const {
  std::vector<std::string> all = {name_of(arithmetic) + " arithmetic"};
  if (has_atomics) all.emplace_back("atomics");
  if (works_in_place) all.emplace_back("in place");
  for (const LibertyFlag& flag : kLibertyFlags) {
    if (liberties.with(switches).*flag.member) all.emplace_back(flag.phrase);
  }
  if (liberties.relative_error > 0 || liberties.absolute_error > 0) {
    all.push_back("an error of " + real_text(liberties.relative_error) + " |y| + " +
                  real_text(liberties.absolute_error));
  }
  if (liberties.function_ulps != kUsualFunctionUlps) {
    all.push_back("functions within " + real_text(liberties.function_ulps) + " ULPs");
  }
  if (takes.is_dense_only) all.emplace_back("dense only");
  for (const std::string* text : {&takes.shapes, &takes.sizes, &takes.attributes}) {
    if (!text->empty()) all.push_back("only " + *text);
  }
  if (!conventions.empty()) all.push_back(conventions);
  return all;
}

const gradgate_backend& load_plugin(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw BackendUnavailable(std::string("did not load: ") + dlerror());
  void* symbol = dlsym(library, "gradgate_get_backend");
  if (symbol == nullptr) {
    const bool is_mangled = dlsym(library, "_Z20gradgate_get_backendv") != nullptr;
    throw BackendUnavailable(
        path + " does not export the symbol gradgate_get_backend" +
        (is_mangled ? ", only a C++ function of that name; include gradgate/backend.h before it"
                    : "; define it after gradgate/backend.h, and let any version script keep it"));
  }
  const gradgate_backend* table = reinterpret_cast<decltype(&gradgate_get_backend)>(symbol)();
  if (table == nullptr) throw BackendUnavailable(path + ": gradgate_get_backend returned null");
  return *table;
}

Plugin::Plugin(const gradgate_backend& table, const std::string& options) {
  std::memcpy(&table_, &table, std::min(table.struct_size, sizeof table_));
  if (table.struct_size < offsetof(gradgate_backend, time)) {
    throw BackendUnavailable("its table's struct_size must be sizeof(gradgate_backend)");
  }
  if (table_.interface_version == 0) {
    throw BackendUnavailable("its table's interface_version must be GRADGATE_INTERFACE_VERSION");
  }
  if (table_.interface_version != GRADGATE_INTERFACE_VERSION) {
    throw BackendUnavailable(
        "is built for interface version " + std::to_string(table_.interface_version) +
        ", and this release has version " + std::to_string(GRADGATE_INTERFACE_VERSION));
  }
  if (table_.run == nullptr) throw BackendUnavailable("its table has no run function");
  if (table_.open == nullptr && !options.empty()) {
    throw BackendUnavailable("takes no options, but was given " + quote(options));
  }
  MessageBuffer message;
  if (table_.open != nullptr &&
      table_.open(options.c_str(), &state_, message.view()) != GRADGATE_OK) {
    throw BackendUnavailable(message.text().empty() ? "did not open" : message.text());
  }
  description_ = message.text().empty() && table_.name != nullptr ? table_.name : message.text();
}

Plugin::~Plugin() {
  if (table_.close != nullptr) table_.close(state_);
}

std::optional<Declaration> Plugin::declare(const std::string& op, DType dtype) {
  gradgate_declaration declared{sizeof declared, GRADGATE_ARITHMETIC_WIDE, 0, kUsualFunctionUlps};
  if (table_.declare != nullptr &&
      table_.declare(state_, op.c_str(), to_interface(dtype), &declared) == GRADGATE_UNSUPPORTED) {
    return std::nullopt;
  }
  const auto has = [&](std::uint32_t flag) { return (declared.flags & flag) != 0; };
  const auto text = [](const char* given) { return given == nullptr ? "" : given; };
  return Declaration{
      static_cast<Arithmetic>(std::clamp<int>(declared.arithmetic, 0, GRADGATE_ARITHMETIC_NARROW)),
      {has(GRADGATE_DECLARES_TRUNCATING_STORES), has(GRADGATE_DECLARES_TF32_PRODUCTS),
       std::fmax(declared.function_ulps, kUsualFunctionUlps), has(GRADGATE_DECLARES_FP8_SUMS),
       has(GRADGATE_DECLARES_TRANSFORMS), has(GRADGATE_DECLARES_FAST_FUNCTIONS),
       std::fmax(declared.relative_error, 0), std::fmax(declared.absolute_error, 0)},
      has(GRADGATE_DECLARES_ATOMICS),
      has(GRADGATE_DECLARES_IN_PLACE),
      {text(declared.shapes), text(declared.sizes), text(declared.attributes),
       has(GRADGATE_DECLARES_DENSE_ONLY)},
      has(GRADGATE_DECLARES_MIXED_TYPES),
      {},
      text(declared.conventions)};
}

Answer Plugin::run(const Frame& frame, std::byte* arena) {
  std::list<ItemViews> lists;
  const auto in_arena = [&](const OperandFrame& operand) {
    gradgate_operand view = operand_view(operand, arena);
    if (operand.type.items) lists.emplace_back(*operand.type.items, view);
    return view;
  };
  const Views<gradgate_operand> inputs(frame.inputs, in_arena);
  const Views<gradgate_operand> outputs(frame.outputs, in_arena);
  const Views<gradgate_attribute> attributes(frame.attributes, attribute_view);
  MessageBuffer message;
  MadeOutputs made(frame.made_poison);
  const gradgate_call call{.struct_size = sizeof(gradgate_call),
                           .op = frame.op.c_str(),
                           .dtype = to_interface(frame.dtype),
                           .inputs = inputs.pointers.data(),
                           .input_count = inputs.pointers.size(),
                           .outputs = outputs.pointers.data(),
                           .output_count = outputs.pointers.size(),
                           .attributes = attributes.pointers.data(),
                           .attribute_count = attributes.pointers.size(),
                           .threads = frame.threads,
                           .message = message.view(),
                           .make_output = MadeOutputs::make,
                           .host = &made};
  std::vector<double> seconds(frame.timed_repeats);
  // The backend's own timer would accumulate make_output buffers over the repeats.
  const bool has_own_clock = table_.time != nullptr && !frame.outputs.empty();
  gradgate_status status = GRADGATE_OK;
  if (seconds.empty()) {
    status = table_.run(state_, &call);
  } else if (has_own_clock) {
    status = table_.time(state_, &call, seconds.data(), seconds.size());
  } else {
    for (std::size_t repeat = 0; repeat < seconds.size() && status == GRADGATE_OK; ++repeat) {
      made.clear();
      const auto start = std::chrono::steady_clock::now();
      status = table_.run(state_, &call);
      seconds[repeat] =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  }
  if (!rounds_to_nearest()) {
    std::fesetround(FE_TONEAREST);
    return {Answer::broke, "left the rounding mode changed"};
  }
  Answer answer = to_answer(status, message.text());
  answer.seconds = std::move(seconds);
  answer.has_own_clock = has_own_clock;
  if (answer.status == Answer::ok) made.deliver(answer);
  return answer;
}

std::unique_ptr<Backend> open_in_process(const PluginLocation& plugin) {
  return open_in_process(load_plugin(plugin.path), plugin.options);
}

std::unique_ptr<Backend> open_in_process(const gradgate_backend& table,
                                         const std::string& options) {
  return std::make_unique<InProcessBackend>(table, options);
}

}  // namespace gradgate
