#include "optimized/device/backend.hpp"

#include <span>

namespace gradgate::device {
namespace {

// No op of the catalogue: the yardstick of benchmarks. It copies one whole buffer to another.
Work prepare_device_copy(const gradgate_call& call, Staging& staging) {
  plugin::require_operand_counts(call, 1, 1);
  const gradgate_operand &source = *call.inputs[0], &target = *call.outputs[0];
  const std::size_t size = source.buffer_size;
  if (target.buffer_size != size || source.tensor.data != source.buffer ||
      target.tensor.data != target.buffer) {
    plugin::throw_invalid("device_copy takes tensors that begin two buffers of one size");
  }
  return {[from = staging.address(source), to = staging.address(target), size] {
    check(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice), "cudaMemcpyAsync");
  }};
}

const Operation* find_operation(const Backend& backend, std::string_view name,
                                gradgate_dtype dtype) {
  static const Operation copy{"device_copy", prepare_device_copy};
  if (name == copy.name) return &copy;
  for (const Operation& operation : backend.operations) {
    if (operation.name == name && operation.accepts(dtype)) return &operation;
  }
  return nullptr;
}

void execute(const Backend& backend, const gradgate_call& call, std::span<double> seconds) {
  const Operation* operation = find_operation(backend, call.op, call.dtype);
  if (operation == nullptr) {
    plugin::throw_unsupported(std::string(call.op) + " is not implemented in this type");
  }
  Staging staging(backend.device);
  const Work work = operation->prepare(call, staging);
  work.enqueue();
  synchronize();
  staging.copy_back();
  if (work.finish) work.finish();
  // The results come from the first run, because repeats in place would build on each other.
  if (!seconds.empty()) time_with_events(backend.device, work.enqueue, seconds);
}

void close(void* state) { delete static_cast<Backend*>(state); }

gradgate_status declare(void* state, const char* op, gradgate_dtype dtype,
                        gradgate_declaration* declaration) {
  const Operation* operation = find_operation(*static_cast<Backend*>(state), op, dtype);
  if (operation == nullptr) return GRADGATE_UNSUPPORTED;
  declaration->flags |= operation->declared_flags;
  return GRADGATE_OK;
}

gradgate_status time(void* state, const gradgate_call* call, double* seconds, std::size_t count) {
  return plugin::answer(call->message, [&] {
    execute(*static_cast<Backend*>(state), *call, {seconds, count});
    check(cudaGetLastError(), "releasing the call's memory and events");
  });
}

gradgate_status run(void* state, const gradgate_call* call) {
  return time(state, call, nullptr, 0);
}

}  // namespace

void Backend::add_pairs(const std::vector<std::string>& names,
                        const decltype(Operation::prepare)& prepare, std::uint32_t declared_flags,
                        bool (*accepts)(gradgate_dtype)) {
  for (const std::string& name : names) {
    operations.push_back({name, prepare, declared_flags, accepts});
    operations.push_back({name + "_grad", prepare, declared_flags, accepts});
  }
}

gradgate_backend backend_table(const char* name, decltype(gradgate_backend::open) open) {
  return {
      sizeof(gradgate_backend), GRADGATE_INTERFACE_VERSION, name, open, close, declare, run, time};
}

}  // namespace gradgate::device
