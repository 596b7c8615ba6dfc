// zoo.so: one plugin whose options name the member to be.

#include <fnmatch.h>

#include <string>

#include "optimized/support/call.hpp"
#include "optimized/zoo/family.hpp"
#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

std::vector<Kernel>& kernels() {
  static std::vector<Kernel> all = [] {
    std::vector<Kernel> list;
    add_batch_norm(list);
    add_normalisation(list);
    add_softmax(list);
    add_linear(list);
    add_tensor_cores(list);
    add_transforms(list);
    add_quantization(list);
    add_attention(list);
    add_pooling(list);
    add_pointwise(list);
    add_fast_functions(list);
    add_reduction(list);
    add_indexing(list);
    add_pad(list);
    add_flip(list);
    add_ofrecord(list);
    add_coco(list);
    return list;
  }();
  return all;
}

gradgate_status open_member(const char* options, void** state, gradgate_message message) {
  for (Kernel& kernel : kernels()) {
    const bool is_fixed = kernel.fixed && options == kernel.member.name + std::string(",fixed");
    if (!is_fixed && std::string(options) != kernel.member.name) continue;
    if (is_fixed) kernel.run = kernel.fixed;
    *state = &kernel;
    plugin::write_message(message, kernel.member.description);
    return GRADGATE_OK;
  }
  plugin::write_message(message, "name a member, as in zoo:serial; `gradgate selftest` lists them");
  return GRADGATE_INVALID_ARGUMENT;
}

gradgate_status declare(void* state, const char* op, gradgate_dtype dtype,
                        gradgate_declaration* declaration) {
  const Kernel& kernel = *static_cast<const Kernel*>(state);
  declaration->flags = kernel.declared_flags;
  if (kernel.declare_more != nullptr) kernel.declare_more(*declaration);
  return fnmatch(kernel.member.ops, op, FNM_EXTMATCH) == 0 && dtype.bits <= kernel.widest_bits
             ? GRADGATE_OK
             : GRADGATE_UNSUPPORTED;
}

gradgate_status run(void* state, const gradgate_call* call) {
  return plugin::answer(call->message, [&] { static_cast<const Kernel*>(state)->run(*call); });
}

}  // namespace
}  // namespace gradgate::zoo

const gradgate::ZooMember* gradgate_zoo_member(std::size_t index) {
  const auto& kernels = gradgate::zoo::kernels();
  return index < kernels.size() ? &kernels[index].member : nullptr;
}

const gradgate_backend* gradgate_get_backend() {
  using namespace gradgate::zoo;
  static const gradgate_backend table = {.struct_size = sizeof(gradgate_backend),
                                         .interface_version = GRADGATE_INTERFACE_VERSION,
                                         .name = "zoo",
                                         .open = open_member,
                                         .declare = declare,
                                         .run = run};
  return &table;
}
