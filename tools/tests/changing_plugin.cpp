// A batch norm that changes under one name, as a kernel does between two commits. The words in the
// environment variable KERNEL say how.

#include <unistd.h>

#include <cstdlib>
#include <string>

#include "optimized/support/call.hpp"
#include "optimized/zoo/batch_norm_kernel.hpp"

namespace gradgate {
namespace {

bool has(const char* word) {
  const char* words = std::getenv("KERNEL");
  return words != nullptr &&
         ("," + std::string(words) + ",").find("," + std::string(word) + ",") != std::string::npos;
}

zoo::BatchNormDesign design() {
  if (has("coarse")) return {zoo::Fault::coarse_rsqrt};
  if (has("narrow")) return {zoo::Fault::storage_accumulator};
  return {zoo::Fault::none, has("wider") ? zoo::Summation::wider : zoo::Summation::serial};
}

void spoil(const gradgate_tensor& tensor) {
  if (plugin::element_count(tensor) == 0 || tensor.dtype.bits != 32) return;
  float& first = *static_cast<float*>(tensor.data);
  first = 3 * first + (has("worse") ? 4000.0F : 1000.0F);
}

void compute(const gradgate_call& call) {
  zoo::run_batch_norm(design(), call);
  if (std::string_view(call.op) != "fused_batch_norm_grad") return;
  const std::int64_t channels = call.outputs[2]->tensor.shape[0];
  const bool is_half = call.dtype.bits == 16;
  if (has("declines") || (has("declines_halves") && is_half) || (has("seldom") && channels != 5)) {
    plugin::throw_unsupported("no kernel");
  }
  if (has("inverse_only") && plugin::text_attribute(call, "saved_statistic") != "inverse_std")
    plugin::throw_unsupported("it takes no variance");
  if (has("picky") && call.threads > 1) plugin::throw_unsupported("one thread only");
  if (has("crash") && channels == 0) std::abort();
  while (has("hang") && call.threads > 1) pause();
  if (has("odd") && channels % 2 == 1) spoil(call.outputs[2]->tensor);
  if (has("threads") && call.threads > 1) spoil(call.outputs[2]->tensor);
  if (has("scale") && channels % 2 == 1) spoil(call.outputs[1]->tensor);
  if (has("gross")) spoil(call.outputs[1]->tensor);
  if (has("clobbers") && channels > 0) *static_cast<float*>(call.inputs[2]->tensor.data) += 1;
  if (has("large") && plugin::element_count(call.outputs[0]->tensor) > 1000) {
    spoil(call.outputs[2]->tensor);
  }
}

gradgate_status declare(void* /*state*/, const char* op, gradgate_dtype dtype,
                        gradgate_declaration* declaration) {
  const bool is_gradient = std::string_view(op).ends_with("_grad");
  const bool is_dropped =
      (has("no_gradient") && is_gradient) ||
      (dtype.bits == 16 && (has("no_halves") || (has("no_half_gradient") && is_gradient)));
  if (has("omits") && is_gradient) declaration->conventions = "omits=offset_backprop";
  if (has("lax")) declaration->function_ulps = 1e5;
  return std::string_view(op).starts_with("fused_batch_norm") && !is_dropped ? GRADGATE_OK
                                                                             : GRADGATE_UNSUPPORTED;
}

gradgate_status run(void* /*state*/, const gradgate_call* call) {
  return plugin::answer(call->message, [&] { compute(*call); });
}

}  // namespace
}  // namespace gradgate

const gradgate_backend* gradgate_get_backend() {
  static const gradgate_backend table = {.struct_size = sizeof(gradgate_backend),
                                         .interface_version = GRADGATE_INTERFACE_VERSION,
                                         .name = "changing",
                                         .declare = gradgate::declare,
                                         .run = gradgate::run};
  return &table;
}
