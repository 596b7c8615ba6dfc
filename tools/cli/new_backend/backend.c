/* A gradgate backend. It starts with leaky_relu and its gradient in f32: put your kernels in their
 * place. `gradgate explain OP` gives an op's operands, attributes and rules. */
#include "gradgate/backend.h"

#include <stdio.h>
#include <string.h>

static gradgate_status answer(gradgate_status status, const char* why, gradgate_message message) {
  snprintf(message.text, message.capacity, "%s", why);
  return status;
}

/* A call has every attribute of its op. */
static const gradgate_attribute* attribute(const gradgate_call* call, const char* name) {
  for (size_t index = 0; index < call->attribute_count; ++index) {
    if (strcmp(call->attributes[index]->name, name) == 0) return call->attributes[index];
  }
  return NULL;
}

static int64_t element_count(const gradgate_tensor* tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->ndim; ++axis) count *= tensor->shape[axis];
  return count;
}

static int have_one_shape(const gradgate_tensor* a, const gradgate_tensor* b) {
  int same = a->ndim == b->ndim;
  for (int axis = 0; same && axis < a->ndim; ++axis) same = a->shape[axis] == b->shape[axis];
  return same;
}

/* The element at a row-major index. Each operand has strides of its own. A kernel that takes only
 * dense tensors answers GRADGATE_UNSUPPORTED for the others, and does not copy them. */
static float* element(const gradgate_tensor* tensor, int64_t index) {
  float* place = tensor->data;
  for (int axis = tensor->ndim - 1; axis >= 0; --axis) {
    place += index % tensor->shape[axis] * tensor->strides[axis];
    index /= tensor->shape[axis];
  }
  return place;
}

static gradgate_status leaky_relu(const gradgate_call* call) {
  const gradgate_tensor* x = &call->inputs[0]->tensor;
  const gradgate_tensor* y = &call->outputs[0]->tensor;
  const float slope = (float)attribute(call, "negative_slope")->real;
  for (int64_t index = 0; index < element_count(x); ++index) {
    const float value = *element(x, index);
    *element(y, index) = value > 0 ? value : slope * value;
  }
  return GRADGATE_OK;
}

static gradgate_status leaky_relu_grad(const gradgate_call* call) {
  const gradgate_tensor* dy = &call->inputs[0]->tensor;
  const gradgate_tensor* x = &call->inputs[1]->tensor;
  const gradgate_tensor* dx = &call->outputs[0]->tensor;
  const float slope = (float)attribute(call, "negative_slope")->real;
  /* Some calls are invalid on purpose, and must be refused. */
  if (!have_one_shape(dy, x)) {
    return answer(GRADGATE_INVALID_ARGUMENT, "dy must have the shape of x", call->message);
  }
  for (int64_t index = 0; index < element_count(x); ++index) {
    *element(dx, index) = *element(dy, index) * (*element(x, index) > 0 ? 1 : slope);
  }
  return GRADGATE_OK;
}

typedef struct {
  const char* op;
  uint8_t type_code;
  uint8_t type_bits;
  gradgate_status (*run)(const gradgate_call* call);
} kernel;

/* One line for each op and type. */
static const kernel kernels[] = {
    {"leaky_relu", GRADGATE_TYPE_FLOAT, 32, leaky_relu},
    {"leaky_relu_grad", GRADGATE_TYPE_FLOAT, 32, leaky_relu_grad},
};

static const kernel* find_kernel(const char* op, gradgate_dtype dtype) {
  for (const kernel* one = kernels; one != kernels + sizeof kernels / sizeof *kernels; ++one) {
    if (strcmp(one->op, op) == 0 && one->type_code == dtype.code && one->type_bits == dtype.bits) {
      return one;
    }
  }
  return NULL;
}

/* Set up your device here. The message goes into the reports. */
static gradgate_status open_backend(const char* options, void** state, gradgate_message message) {
  *state = NULL;
  if (*options != '\0') return answer(GRADGATE_INVALID_ARGUMENT, "takes no options", message);
  return answer(GRADGATE_OK, "@NAME@ 0.1 on the host", message);
}

static gradgate_status declare(void* state, const char* op, gradgate_dtype dtype,
                               gradgate_declaration* declaration) {
  (void)state;
  (void)declaration; /* Says which shapes a kernel takes, whether it works in place, and so on. */
  return find_kernel(op, dtype) != NULL ? GRADGATE_OK : GRADGATE_UNSUPPORTED;
}

static gradgate_status run(void* state, const gradgate_call* call) {
  (void)state;
  const kernel* found = find_kernel(call->op, call->dtype);
  return found != NULL ? found->run(call) : GRADGATE_UNSUPPORTED;
}

const gradgate_backend* gradgate_get_backend(void) {
  static const gradgate_backend backend = {
      .struct_size = sizeof backend,
      .interface_version = GRADGATE_INTERFACE_VERSION,
      .name = "@NAME@",
      .open = open_backend,
      .declare = declare,
      .run = run,
  };
  return &backend;
}
