// The entry points of the onednn backend.
#include <dlfcn.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <string>

#include "optimized/onednn/operations.hpp"

namespace gradgate::onednn {
namespace {

struct Family {
  std::string_view ops;  // Each between spaces.
  void (*run)(const Launcher&, const Arguments&);
  bool has_backward = true;
  bool works_in_place = false;  // As oneDNN documents.
};

constexpr std::string_view kBatchNorm = "fused_batch_norm";

constexpr Family kFamilies[] = {
    {" fused_batch_norm ", nullptr, true, true},  // It has a signature of its own.
    {" layer_norm ", run_normalisation, true, true},
    {" softmax log_softmax ", run_softmax, true, true},
    {" matmul ", run_matmul, false},
    {" linear ", run_inner_product},
    {" conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d ", run_convolution},
    {" max_pool2d avg_pool2d adaptive_avg_pool2d ", run_pooling},
    {" max_pool3d avg_pool3d adaptive_avg_pool3d ", run_pooling},
    {" resize_bilinear resize_nearest ", run_resampling},
    {" relu leaky_relu elu softplus hardswish sigmoid tanh silu gelu mish ", run_eltwise, true,
     true},
    {" exp log sqrt rsqrt reciprocal abs clamp ", run_eltwise, true, true},
    {" pow ", run_eltwise, false},
    {" add sub mul div maximum minimum ", run_binary, false},
    {" sum mean amax amin prod ", run_reduction, false},
    {" permute ", run_reorder},
    {" slice ", run_reorder, false},
    {" concat ", run_concat, false},
#if GRADGATE_ONEDNN_HAS_LATER_OPS
    {" rms_norm group_norm instance_norm ", run_normalisation, true, true},
    {" where ", run_binary, false},
#endif
};

// The 16-bit types depend on the processor. oneDNN says so only by refusing a primitive.
bool has_type(gradgate_dtype dtype, bool is_backward) {
  try {
    const Layout layout({1}, data_type(dtype), dnnl::memory::format_tag::a);
    const auto forward = describe<dnnl::eltwise_forward>(
        kTraining, Algorithm::eltwise_relu, GRADGATE_BOTH_LAYOUTS(layout, layout), 0.F, 0.F);
    if (is_backward) {
      describe_backward<dnnl::eltwise_backward>(forward, Algorithm::eltwise_relu,
                                                GRADGATE_BOTH_LAYOUTS(layout, layout), layout, 0.F,
                                                0.F);
    }
    return true;
  } catch (const dnnl::error&) {
    return false;
  }
}

const Family* find_family(std::string_view name, gradgate_dtype dtype) {
  const std::string_view op = plugin::without_grad(name);
  const bool is_backward = op != name;
  for (const Family& family : kFamilies) {
    if (!plugin::is_listed(op, family.ops) || (is_backward && !family.has_backward)) continue;
    return plugin::is_float_type(dtype) && has_type(dtype, is_backward) ? &family : nullptr;
  }
  return nullptr;
}

// Looked up, not linked, so as to reach whichever OpenMP library oneDNN itself has loaded.
void use_threads(int count) {
  static void* const function = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
  if (function != nullptr) reinterpret_cast<void (*)(int)>(function)(count);
}

gradgate_status open_backend(const char* options, void** state, gradgate_message message) {
  return plugin::answer(message, [&] {
    const std::string option = options;
    if (!option.empty() && option != "reorder") {
      plugin::throw_invalid("unknown option " + option + "; the only one is reorder");
    }
    const dnnl::version_t& version = *dnnl::version();
    plugin::write_message(message, "oneDNN " + std::to_string(version.major) + "." +
                                       std::to_string(version.minor) + "." +
                                       std::to_string(version.patch) + ", " +
                                       dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()));
    *state = new Launcher(option == "reorder");
  });
}

void close_backend(void* state) { delete static_cast<Launcher*>(state); }

// oneDNN documents f32 arithmetic, rounding to nearest, and no error bound for any function.
gradgate_status declare_op(void* /*state*/, const char* name, gradgate_dtype dtype,
                           gradgate_declaration* declaration) {
  const Family* family = find_family(name, dtype);
  if (family == nullptr) return GRADGATE_UNSUPPORTED;
  // Its table of accumulators for pooling has bf16 for bf16.
  const bool sums_in_storage = dtype.code == GRADGATE_TYPE_BFLOAT &&
                               std::string_view(name).find("avg_pool") != std::string_view::npos;
  declaration->arithmetic = sums_in_storage ? GRADGATE_ARITHMETIC_NARROW : GRADGATE_ARITHMETIC_WIDE;
  declaration->flags = family->works_in_place ? GRADGATE_DECLARES_IN_PLACE : 0;
  if (family->run == run_concat) declaration->attributes = "further_parts=...";
  return GRADGATE_OK;
}

void run_call(const Launcher& launcher, const gradgate_call& call) {
  const Family* family = find_family(call.op, call.dtype);
  if (family == nullptr) {
    plugin::throw_unsupported("oneDNN has no " + std::string(call.op) + " in this type");
  }
  use_threads(call.threads);
  if (family->run != nullptr) return family->run(launcher, Arguments(call));
  (call.op == kBatchNorm ? run_batch_norm : run_batch_norm_grad)(launcher, call);
}

gradgate_status run_op(void* state, const gradgate_call* call) {
  return plugin::answer(call->message, [&] { run_call(*static_cast<Launcher*>(state), *call); });
}

gradgate_status time_op(void* state, const gradgate_call* call, double* seconds,
                        std::size_t count) {
  return plugin::answer(call->message, [&] {
    plugin::require_repeatable(*call, count);
    const Launcher& launcher = *static_cast<Launcher*>(state);
    const std::span times(seconds, count);
    std::ranges::fill(times, 0);
    run_call(launcher.timing(times), *call);
    // Some ops are a reorder and nothing else.
    for (double& one : times) {
      if (one == 0) one = plugin::seconds_of([&] { run_call(launcher, *call); });
    }
  });
}

constexpr gradgate_backend kBackend = {.struct_size = sizeof(gradgate_backend),
                                       .interface_version = GRADGATE_INTERFACE_VERSION,
                                       .name = "onednn",
                                       .open = open_backend,
                                       .close = close_backend,
                                       .declare = declare_op,
                                       .run = run_op,
                                       .time = time_op};

}  // namespace
}  // namespace gradgate::onednn

const gradgate_backend* gradgate_get_backend() { return &gradgate::onednn::kBackend; }
