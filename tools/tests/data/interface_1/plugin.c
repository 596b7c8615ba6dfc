/* A plugin as a vendor built it against the first header. Neither file may change. */
#include <stdio.h>

#include "gradgate/backend.h"

static int is_open;

static gradgate_status start(const char* options, void** state, gradgate_message message) {
  *state = &is_open;
  is_open = 1;
  snprintf(message.text, message.capacity, "first interface, %s", options);
  return GRADGATE_OK;
}

static gradgate_status declare(void* state, const char* op, gradgate_dtype dtype,
                               gradgate_declaration* declaration) {
  (void)op;
  declaration->flags = GRADGATE_DECLARES_IN_PLACE;
  return *(int*)state && dtype.code == GRADGATE_TYPE_FLOAT && dtype.bits == 64
             ? GRADGATE_OK
             : GRADGATE_UNSUPPORTED;
}

/* leaky_relu of a vector. */
static gradgate_status run(void* state, const gradgate_call* call) {
  const gradgate_tensor x = call->inputs[0]->tensor;
  const gradgate_tensor y = call->outputs[0]->tensor;
  if (state != &is_open || call->attribute_count != 1) return GRADGATE_FAILED;
  if (x.ndim != 1) {
    snprintf(call->message.text, call->message.capacity, "vectors only");
    return GRADGATE_UNSUPPORTED;
  }
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    const double value = ((const double*)x.data)[i * x.strides[0]];
    ((double*)y.data)[i * y.strides[0]] = value > 0 ? value : value * call->attributes[0]->real;
  }
  return GRADGATE_OK;
}

const gradgate_backend* gradgate_get_backend(void) {
  static const gradgate_backend table = {
      sizeof table, GRADGATE_INTERFACE_VERSION, "first", start, NULL, declare, run, NULL};
  return &table;
}
