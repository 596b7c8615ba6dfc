#include "conformance/api/kernels_backend.hpp"

#include <cstdio>
#include <mutex>

#include "conformance/workers/plugin.hpp"

namespace gradgate {
namespace {

using SharedKernels = std::shared_ptr<const Kernels>;

// The table's functions take no closure, so `open` finds the kernels here.
thread_local const SharedKernels* being_opened = nullptr;

// Kernels under test need not be thread-safe.
std::mutex kernel_mutex;

gradgate_status answer(gradgate_status status, const char* text, gradgate_message message) {
  std::snprintf(message.text, message.capacity, "%s", text);
  return status;
}

const KernelEntry* find_kernel(const void* state, const char* op, gradgate_dtype dtype) {
  for (const KernelEntry& kernel : **static_cast<const SharedKernels*>(state)) {
    if (kernel.op == op && kernel.dtype == from_interface(dtype)) return &kernel;
  }
  return nullptr;
}

gradgate_status open(const char* /*options*/, void** state, gradgate_message message) {
  *state = new SharedKernels(*being_opened);
  return answer(GRADGATE_OK, "this program's kernels", message);
}

void close(void* state) { delete static_cast<SharedKernels*>(state); }

gradgate_status declare(void* state, const char* op, gradgate_dtype dtype,
                        gradgate_declaration* declaration) {
  const KernelEntry* kernel = find_kernel(state, op, dtype);
  if (kernel == nullptr) return GRADGATE_UNSUPPORTED;
  declaration->flags = kernel->declares;
  declaration->shapes = kernel->shapes.c_str();
  declaration->sizes = kernel->sizes.c_str();
  declaration->attributes = kernel->attributes.c_str();
  declaration->conventions = kernel->conventions.c_str();
  return GRADGATE_OK;
}

gradgate_status run(void* state, const gradgate_call* call) {
  const KernelEntry* kernel = find_kernel(state, call->op, call->dtype);
  if (kernel == nullptr) return answer(GRADGATE_UNSUPPORTED, "no kernel was added", call->message);
  try {
    const std::lock_guard lock(kernel_mutex);
    kernel->run(KernelCall(*call));
    return GRADGATE_OK;
  } catch (const Unsupported& error) {
    return answer(GRADGATE_UNSUPPORTED, error.what(), call->message);
  } catch (const std::invalid_argument& error) {
    return answer(GRADGATE_INVALID_ARGUMENT, error.what(), call->message);
  } catch (const std::exception& error) {
    return answer(GRADGATE_FAILED, error.what(), call->message);
  } catch (...) {
    return answer(GRADGATE_FAILED, "threw something unknown", call->message);
  }
}

constexpr gradgate_backend kTable = {.struct_size = sizeof(gradgate_backend),
                                     .interface_version = GRADGATE_INTERFACE_VERSION,
                                     .name = "own",
                                     .open = open,
                                     .close = close,
                                     .declare = declare,
                                     .run = run};

}  // namespace

BackendSource backend_of(Kernels kernels) {
  return {kTable.name, [shared = SharedKernels(std::make_shared<Kernels>(std::move(kernels)))] {
            being_opened = &shared;
            return open_in_process(kTable, "");
          }};
}

}  // namespace gradgate
