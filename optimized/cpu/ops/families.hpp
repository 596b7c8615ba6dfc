// The ops that the cpu backend implements, and their drivers.
#pragma once

#include "gradgate/backend.h"
#include "optimized/cpu/runtime/context.hpp"

namespace gradgate::cpu {

// Ops that are composed of rows. Each takes a forward op or its gradient.
void add_rms_norm(const Context& context, const gradgate_call& call);
void attention(const Context& context, const gradgate_call& call);
void convolution(const Context& context, const gradgate_call& call);
void cross_entropy(const Context& context, const gradgate_call& call);
void embedding_bag(const Context& context, const gradgate_call& call);
void grid_sample(const Context& context, const gradgate_call& call);
void indexing(const Context& context, const gradgate_call& call);
void linear_cross_entropy(const Context& context, const gradgate_call& call);
void matrix_product(const Context& context, const gradgate_call& call);
void normalisation(const Context& context, const gradgate_call& call);
void ordering(const Context& context, const gradgate_call& call);
void pointwise(const Context& context, const gradgate_call& call);
void pooling(const Context& context, const gradgate_call& call);
void quantization(const Context& context, const gradgate_call& call);
void rearrangement(const Context& context, const gradgate_call& call);
void reduction(const Context& context, const gradgate_call& call);
void rope(const Context& context, const gradgate_call& call);
void softmax(const Context& context, const gradgate_call& call);

void fused_batch_norm(const Context& context, const gradgate_call& call);
void fused_batch_norm_grad(const Context& context, const gradgate_call& call);

// Ops that move elements. Each also runs its gradient, and object_flip both boxes and polygons.
void constant_pad(const Context& context, const gradgate_call& call);
void image_flip(const Context& context, const gradgate_call& call);
void object_flip(const Context& context, const gradgate_call& call);

// Ops that decode files.
void coco_read(const Context& context, const gradgate_call& call);
void ofrecord_raw_decode(const Context& context, const gradgate_call& call);

struct Op {
  std::string_view name;
  void (*run)(const Context& context, const gradgate_call& call);  // May throw a Refusal.
  bool (*accepts)(gradgate_dtype dtype);
  std::uint32_t declared_flags;
  const char* declared_attributes;
};

// Runs a call whose operands may each have a type of their own.
void run_in_any_types(const Context& context, const Op& op, const gradgate_call& call);

// Null if the op is not implemented in this type.
const Op* find_op(std::string_view name, gradgate_dtype dtype);

}  // namespace gradgate::cpu
