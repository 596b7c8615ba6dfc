// The messages between the driver and a worker, which may be the Python package's.
#pragma once

#include "conformance/workers/backend.hpp"
#include "conformance/workers/schema.hpp"

namespace gradgate::wire {

// The worker's descriptors are high, so that a kernel's stray write to a low one misses them.
// Messages use pipes, whose round trip is a third shorter than a socket's.
inline constexpr int kRequests = 200;
inline constexpr int kReplies = 201;
inline constexpr int kArena = 202;

enum class Request : std::uint8_t { declare, run, quit, renew };

// The worker's first message.
struct Greeting {
  bool is_available = false;
  std::string text;  // The description, or why the backend is unavailable.
  // A worker that is slow to load runs calls in a forked child, whose process id this is. The
  // worker reports the child's death. After `renew`, a new child sends another Greeting.
  std::int32_t child = 0;
};

struct DeclarationQuery {
  std::string op;
  DType dtype = DType::f32;
};

GRADGATE_ENUM(Request, declare, run, quit, renew)
GRADGATE_ENUM(Arithmetic, wide, stepwise, narrow)
GRADGATE_ENUM(Answer::Status, ok, unsupported, invalid_argument, wrong_type, broke, unavailable,
              timed_out)
GRADGATE_MESSAGE(Greeting, it.is_available, it.text, it.child)
GRADGATE_MESSAGE(DeclarationQuery, it.op, it.dtype)
GRADGATE_MESSAGE(Liberties, it.truncating_stores, it.tf32_products, it.function_ulps, it.fp8_sums,
                 it.transforms, it.fast_functions, it.relative_error, it.absolute_error)
GRADGATE_MESSAGE(ConstraintText, it.shapes, it.sizes, it.attributes, it.is_dense_only)
GRADGATE_MESSAGE(Declaration, it.arithmetic, it.liberties, it.has_atomics, it.works_in_place,
                 it.takes, it.takes_mixed_types, it.switches, it.conventions)
GRADGATE_MESSAGE(OperandFrame, it.name, it.type, it.strides, it.buffer, it.buffer_size, it.data,
                 it.is_sparse, it.is_unwanted)
GRADGATE_MESSAGE(Frame, it.op, it.dtype, it.attributes, it.inputs, it.outputs, it.threads,
                 it.arena_size, it.made_poison, it.timed_repeats)
GRADGATE_MESSAGE(MadeOutput, it.name, it.tensor)
GRADGATE_MESSAGE(Answer, it.status, it.message, it.made_outputs, it.seconds, it.has_own_clock,
                 it.damage, it.has_spoilt_process)

// `declare` comes with a query and gets a declaration or none. `run` comes with a frame and gets an
// answer.
inline Schema backend_schema() {
  Schema schema;
  schema.add<DeclarationQuery>("query").add<std::optional<Declaration>>("declaration");
  return schema.add<Frame>("frame").add<Answer>("answer");
}

}  // namespace gradgate::wire
