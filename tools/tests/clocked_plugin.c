/* A relu with a clock of its own. Its options say how that clock behaves. */

#include <string.h>

#include "gradgate/backend.h"

static const char* manner = "";

static gradgate_status open_backend(const char* options, void** state, gradgate_message message) {
  static char kept[32];
  (void)state;
  (void)message;
  manner = strncpy(kept, options, sizeof kept - 1);
  return GRADGATE_OK;
}

static int is(const char* text, const char* wanted) { return strcmp(text, wanted) == 0; }

/* For dense vectors only. */
static gradgate_status run(void* state, const gradgate_call* call) {
  const gradgate_tensor* x = &call->inputs[0]->tensor;
  const float* from = x->data;
  float* to = call->outputs[0]->tensor.data;
  (void)state;
  if (is(call->op, "device_copy") && is(manner, "device")) {
    memcpy(to, from, call->inputs[0]->buffer_size);
    return GRADGATE_OK;
  }
  if (!is(call->op, "relu") || x->ndim != 1) return GRADGATE_UNSUPPORTED;
  for (int64_t index = 0; index < x->shape[0]; ++index)
    to[index] = from[index] > 0 ? from[index] : 0;
  return GRADGATE_OK;
}

/* After the first, the calls take 1, 2, 3, 1, 2, 3, ... hundredths of a second. */
static gradgate_status time_calls(void* state, const gradgate_call* call, double* seconds,
                                  size_t count) {
  for (size_t index = 0; index < count; ++index) {
    seconds[index] = is(manner, "stopped") ? 0
                     : index == 0          ? 5
                                           : 0.01 * (double)(1 + (index - 1) % 3);
  }
  return is(manner, "idle") ? GRADGATE_OK : run(state, call);
}

const gradgate_backend* gradgate_get_backend(void) {
  static const gradgate_backend table = {.struct_size = sizeof(gradgate_backend),
                                         .interface_version = GRADGATE_INTERFACE_VERSION,
                                         .name = "clocked",
                                         .open = open_backend,
                                         .run = run,
                                         .time = time_calls};
  return &table;
}
