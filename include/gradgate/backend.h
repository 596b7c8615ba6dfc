/* The gradgate backend interface: all that a plugin needs, in C99.
 *
 * A plugin is a shared library that exports gradgate_get_backend. The host loads it in a worker
 * process and calls it from one thread, one call at a time. No exception or longjmp may cross
 * this interface.
 *
 * Compatibility: every struct but the DLPack ones begins with its size and only ever grows at its
 * end, so arrays of them are arrays of pointers. Read a field only if struct_size covers it. A
 * plugin built against this header keeps loading in later releases.
 */
#ifndef GRADGATE_BACKEND_H
#define GRADGATE_BACKEND_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRADGATE_INTERFACE_VERSION 1

#if defined(__GNUC__)
#define GRADGATE_EXPORT __attribute__((visibility("default")))
#else
#define GRADGATE_EXPORT
#endif

typedef int32_t gradgate_status;
enum {
  GRADGATE_OK = 0,
  /* The request may be valid, but this backend does not implement it. Counted, never a failure. */
  GRADGATE_UNSUPPORTED = 1,
  /* The request breaks the op's rules. The right answer to invalid input, and only to that. */
  GRADGATE_INVALID_ARGUMENT = 2,
  /* Something broke. The host reports it and continues in a fresh worker process. */
  GRADGATE_FAILED = 3,
  /* A library or a driver that is loaded only on first use is missing or wrong. The host gives the
   * backend up, as if open had failed. */
  GRADGATE_UNAVAILABLE = 4
};

/* DLPack's type codes. */
enum {
  GRADGATE_TYPE_INT = 0,
  GRADGATE_TYPE_UINT = 1,
  GRADGATE_TYPE_FLOAT = 2,
  GRADGATE_TYPE_BFLOAT = 4,
  GRADGATE_TYPE_COMPLEX = 5,
  GRADGATE_TYPE_BOOL = 6,
  GRADGATE_TYPE_E4M3FN = 10,
  GRADGATE_TYPE_E4M3FNUZ = 11,
  GRADGATE_TYPE_E5M2 = 12,
  GRADGATE_TYPE_E5M2FNUZ = 13,
  GRADGATE_TYPE_E8M0 = 14,
  GRADGATE_TYPE_E2M3 = 15,
  GRADGATE_TYPE_E3M2 = 16,
  GRADGATE_TYPE_E2M1 = 17
};

/* Laid out as DLDataType. An element of 4 or 6 bits lies in the low bits of a byte of its own. */
typedef struct gradgate_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes; /* Always 1. */
} gradgate_dtype;

/* Laid out as DLTensor. Element (i, j, ...) lies i * strides[0] + j * strides[1] + ... elements
 * past data, which is aligned to the element's size and no further. */
typedef struct gradgate_tensor {
  void* data;
  int32_t device_type; /* Always 1: host memory. */
  int32_t device_id;
  int32_t ndim;
  gradgate_dtype dtype;
  const int64_t* shape;
  /* In elements; never null when ndim > 0, never negative. An input's stride may be 0, and an
   * axis of extent 1 may have any stride. An output's elements never overlap. */
  const int64_t* strides;
  uint64_t byte_offset; /* Always 0. */
} gradgate_tensor;

enum {
  /* The buffer spans gigabytes that are mostly untouched. Reading all of it commits that memory,
   * so a backend that copies whole buffers may answer GRADGATE_UNSUPPORTED. */
  GRADGATE_OPERAND_SPARSE = 1,
  /* A list of tensors whose shapes may differ. See items. */
  GRADGATE_OPERAND_LIST = 2,
  /* An output that is not read afterwards. Only those that the backend's conventions name as
   * omitted or optional are ever marked so. */
  GRADGATE_OPERAND_UNWANTED = 4
};

typedef struct gradgate_operand {
  size_t struct_size;
  const char* name;
  gradgate_tensor tensor;
  /* The allocation around the tensor, aligned to 256 bytes, with its guard bands and the gaps
   * between strides. The host checks every byte of it afterwards. A device backend copies all of
   * it to the device and back, inputs too, so that stray writes are seen. An output computed in
   * place has the same buffer as its input. */
  void* buffer;
  size_t buffer_size;
  uint32_t flags;
  /* A list's tensor has one axis, which holds every item's elements in row-major order, one item
   * after another. These are views of the same memory, one for each item. */
  const gradgate_tensor* items;
  size_t item_count;
} gradgate_operand;

enum {
  GRADGATE_ATTRIBUTE_BOOLEAN = 0, /* In integer: 0 or 1. */
  GRADGATE_ATTRIBUTE_INTEGER = 1,
  GRADGATE_ATTRIBUTE_REAL = 2,
  GRADGATE_ATTRIBUTE_TEXT = 3,
  GRADGATE_ATTRIBUTE_INTEGERS = 4
};

typedef struct gradgate_attribute {
  size_t struct_size;
  const char* name;
  int32_t kind;
  int64_t integer;
  double real;
  const char* text;
  const int64_t* integers;
  size_t integer_count;
} gradgate_attribute;

/* Room, owned by the host, for one NUL-terminated line: snprintf(m.text, m.capacity, ...). */
typedef struct gradgate_message {
  char* text;
  size_t capacity;
} gradgate_message;

/* One run of one op. Everything in it belongs to the host and lives until the call returns. */
typedef struct gradgate_call gradgate_call;
struct gradgate_call {
  size_t struct_size;
  const char* op; /* The catalogue name, never an alias. */
  gradgate_dtype dtype;
  /* In the order that `gradgate explain OP` prints. */
  const gradgate_operand* const* inputs;
  size_t input_count;
  const gradgate_operand* const* outputs;
  size_t output_count;
  /* Every attribute of the op, defaults included. Find them by name. */
  const gradgate_attribute* const* attributes;
  size_t attribute_count;
  /* How many threads to use, at least 1. A backend that has no such setting ignores it. */
  int32_t threads;
  /* The reason for any answer but GRADGATE_OK. */
  gradgate_message message;
  /* Asks for an output whose size depends on the data, and which is therefore not in outputs.
   * Returns dense row-major memory to fill, or null if the request is refused. Asking again under
   * one name appends to a list of tensors. */
  void* (*make_output)(const gradgate_call* call, const char* name, gradgate_dtype dtype,
                       int32_t ndim, const int64_t* shape);
  void* host;
};

/* How a kernel treats the 16-bit types. */
enum {
  GRADGATE_ARITHMETIC_WIDE = 0,     /* Computes in f32 and rounds once, to nearest. */
  GRADGATE_ARITHMETIC_STEPWISE = 1, /* May round every operation to storage; sums in f32. */
  GRADGATE_ARITHMETIC_NARROW = 2    /* Also sums in storage. */
};

enum {
  /* Sums in an order that varies from run to run, so repeated runs may differ. */
  GRADGATE_DECLARES_ATOMICS = 1,
  /* Accepts the op's in-place forms. Without this, no output shares memory with an input. */
  GRADGATE_DECLARES_IN_PLACE = 2,
  /* Stores 16-bit results by rounding toward zero. */
  GRADGATE_DECLARES_TRUNCATING_STORES = 4,
  /* Cuts the factors of f32 dot products to TF32's 11 bits. */
  GRADGATE_DECLARES_TF32_PRODUCTS = 8,
  /* Takes only dense, aligned, row-major tensors. See the constraints below. */
  GRADGATE_DECLARES_DENSE_ONLY = 16,
  /* Reads each operand's own dtype, so it may be given the mixes that `--dtype NAME=TYPE` asks for.
   */
  GRADGATE_DECLARES_MIXED_TYPES = 32,
  /* Sums products of FP8 factors with 13 fraction bits, as an H100 does. */
  GRADGATE_DECLARES_FP8_SUMS = 64,
  /* Convolves by Winograd's or a Fourier transform. */
  GRADGATE_DECLARES_TRANSFORMS = 128,
  /* Uses a GPU's fast functions, such as __logf and tanh.approx. */
  GRADGATE_DECLARES_FAST_FUNCTIONS = 256
};

/* What a backend says of one op in one type. The host fills in the strictest values first. */
typedef struct gradgate_declaration {
  size_t struct_size;
  int32_t arithmetic;
  uint32_t flags;
  double function_ulps; /* The error of elementary functions such as rsqrt; 4 to begin with. */

  /* Constraints, from which the host draws cases that the kernel takes. Each is null, or text that
   * lives until the next call of declare. Set them only if struct_size covers them. run must still
   * answer GRADGATE_UNSUPPORTED outside them, since a saved case can be replayed on any backend. */
  const char* shapes;     /* Of the forward's inputs: "B H L E, B H L E, B H L E". */
  const char* sizes;      /* For those names, or the op's axes: "E=32,64,128; L=64,128,...". */
  const char* attributes; /* A repeated name gives a choice: "is_causal=true; scale=0; scale=1". */

  /* The vendor's own stated error, as for a gelu from a table: each output may be further off by
   * relative_error * |output| + absolute_error. Set them only if struct_size covers them. */
  double relative_error;
  double absolute_error;

  /* How the kernel is called, where that differs from the op's plain form. Like the constraints, it
   * is null or text: "accumulates=dx,dweight; optional=dbias". docs/conventions.md has them all. */
  const char* conventions;
} gradgate_declaration;

/* Only run is required: leave any other function null. */
typedef struct gradgate_backend {
  size_t struct_size;         /* sizeof(gradgate_backend) */
  uint32_t interface_version; /* GRADGATE_INTERFACE_VERSION */
  const char* name;

  /* Called once in each worker. options is the text after the colon in `--backend NAME:OPTIONS`,
   * or "". On GRADGATE_OK, message names the version and the device, for the reports; otherwise
   * it says why the backend cannot be used. *state is passed to the other functions. */
  gradgate_status (*open)(const char* options, void** state, gradgate_message message);
  void (*close)(void* state);

  /* GRADGATE_UNSUPPORTED says that no case of this op and type need be tried. */
  gradgate_status (*declare)(void* state, const char* op, gradgate_dtype dtype,
                             gradgate_declaration* declaration);

  /* Writes the outputs, and returns only when they are complete in host memory. */
  gradgate_status (*run)(void* state, const gradgate_call* call);

  /* Like run, but repeats the work count times and stores each duration in seconds, measured on
   * the device alone, without copies. */
  gradgate_status (*time)(void* state, const gradgate_call* call, double* seconds, size_t count);
} gradgate_backend;

/* The one symbol that a plugin exports. The table must live as long as the library. */
GRADGATE_EXPORT const gradgate_backend* gradgate_get_backend(void);

#ifdef __cplusplus
}
#endif

#endif /* GRADGATE_BACKEND_H */
