// The entry points of the cpu backend.
#include <string>

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/runtime/context.hpp"
#include "optimized/support/call.hpp"

namespace gradgate::cpu {
namespace {

struct State {
  Target target;
  ThreadPool pool;
};

void run_call(State& state, const gradgate_call& call) {
  const Op* op = find_op(call.op, call.dtype);
  if (op == nullptr) {
    plugin::throw_unsupported(std::string(call.op) + " is not implemented for this type");
  }
  run_in_any_types({state.target, state.pool, call.threads}, *op, call);
}

gradgate_status open_backend(const char* options, void** state, gradgate_message message) {
  return plugin::answer(message, [&] {
    const Target target = choose_target(options);
    plugin::write_message(message, describe(target));
    *state = new State{target};
  });
}

void close_backend(void* state) { delete static_cast<State*>(state); }

gradgate_status declare_op(void* /*state*/, const char* name, gradgate_dtype dtype,
                           gradgate_declaration* declaration) {
  const Op* op = find_op(name, dtype);
  if (op == nullptr) return GRADGATE_UNSUPPORTED;
  declaration->arithmetic = GRADGATE_ARITHMETIC_WIDE;
  declaration->flags = op->declared_flags | GRADGATE_DECLARES_MIXED_TYPES;
  declaration->attributes = op->declared_attributes;
  return GRADGATE_OK;
}

gradgate_status run_op(void* state, const gradgate_call* call) {
  return plugin::answer(call->message, [&] { run_call(*static_cast<State*>(state), *call); });
}

gradgate_status time_op(void* state, const gradgate_call* call, double* seconds,
                        std::size_t count) {
  return plugin::answer(call->message, [&] {
    plugin::require_repeatable(*call, count);
    for (double& one : std::span(seconds, count)) {
      one = plugin::seconds_of([&] { run_call(*static_cast<State*>(state), *call); });
    }
  });
}

constexpr gradgate_backend kBackend = {.struct_size = sizeof(gradgate_backend),
                                       .interface_version = GRADGATE_INTERFACE_VERSION,
                                       .name = "cpu",
                                       .open = open_backend,
                                       .close = close_backend,
                                       .declare = declare_op,
                                       .run = run_op,
                                       .time = time_op};

}  // namespace
}  // namespace gradgate::cpu

const gradgate_backend* gradgate_get_backend() { return &gradgate::cpu::kBackend; }
