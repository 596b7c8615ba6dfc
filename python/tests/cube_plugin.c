/* y = x^3 in f32, with the gradient FACTOR x^2 dy. */
#include <string.h>

#include "gradgate/backend.h"

#ifndef FACTOR
#define FACTOR 3
#endif

static gradgate_status declare(void* state, const char* op, gradgate_dtype dtype,
                               gradgate_declaration* declaration) {
  (void)state;
  declaration->flags |= GRADGATE_DECLARES_DENSE_ONLY;
  return strncmp(op, "cube", 4) == 0 && dtype.bits == 32 ? GRADGATE_OK : GRADGATE_UNSUPPORTED;
}

static gradgate_status run(void* state, const gradgate_call* call) {
  (void)state;
  const float* first = call->inputs[0]->tensor.data;
  const float* x = call->inputs[call->input_count - 1]->tensor.data;
  const gradgate_tensor* output = &call->outputs[0]->tensor;
  const float factor = call->input_count == 1 ? 1 : FACTOR;
  for (int64_t index = 0; index < output->shape[0]; ++index) {
    ((float*)output->data)[index] = factor * first[index] * x[index] * x[index];
  }
  return GRADGATE_OK;
}

const gradgate_backend* gradgate_get_backend(void) {
  static const gradgate_backend backend = {.struct_size = sizeof backend,
                                           .interface_version = GRADGATE_INTERFACE_VERSION,
                                           .name = "cube",
                                           .declare = declare,
                                           .run = run};
  return &backend;
}
