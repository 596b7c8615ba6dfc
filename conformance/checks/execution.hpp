// Calls a backend on operands surrounded by a fill pattern (poison), then checks the memory.
#pragma once

#include "conformance/checks/outcome.hpp"
#include "conformance/workers/backend.hpp"

namespace gradgate {

// The bytes that fill guard bands, the gaps between strides, and outputs before the call.
struct Poison {
  std::byte inputs;
  std::byte outputs;
};

// NaN in every floating-point type, so that reading it spoils a result.
inline constexpr Poison kNanPoison{std::byte{0xff}, std::byte{0xff}};
// Finite, and different for inputs and outputs, so that copying one into the other is detected.
inline constexpr Poison kFinitePoison{std::byte{0x3c}, std::byte{0x5a}};

struct Execution {
  Answer answer;
  double seconds = 0;
  RecordedOutputs outputs;         // The defined ones, if the answer is ok.
  bool is_as_earlier = false;      // The outputs equal `earlier`, and are not stored again.
  std::optional<Tensor> saved;     // What a forward wrote for its backward. See Op::saved.
  std::optional<Evidence> damage;  // A changed input, or a write outside any element.
};

// Compares bit for bit. The tensors must have the same type.
std::optional<Mismatch> first_difference(const Tensor& before, const Tensor& after);

// Where a case's operands lie in the arena. It serves every call of that case.
Frame frame_of(const Case& description);

// Gives a further operand a dense buffer at the end of the frame's arena.
OperandFrame place_dense(const std::string& name, const TensorType& type, Frame& frame);

// What a call's memory holds at the start, beside the trial's inputs.
struct Preset {
  Poison poison;
  const Tensor* saved = nullptr;  // The frame's last input, if it has one more than the op.
  // For the outputs that accumulate. Without it they start at zero.
  const RecordedOutputs* totals = nullptr;
};

// `earlier` holds outputs that the call is likely to repeat. Set reuses_inputs if the last call
// ran the same trial without damage, so that its inputs need not be copied again.
Execution execute(Backend& backend, const Trial& trial, Frame& frame, const Preset& preset,
                  double timeout_seconds, const RecordedOutputs& earlier = {},
                  bool reuses_inputs = false);

Outcome declined(std::string reason);

// The outcome of a valid call whose status is not ok.
Outcome outcome_of(const Answer& answer);

// The elements of one output that kept their poison in both calls.
std::vector<std::int64_t> unwritten_elements(const Execution& nan_call,
                                             const Execution& finite_call, std::size_t output);

std::vector<Evidence> find_unwritten(const Case& description, const Execution& nan_call,
                                     const Execution& finite_call);

}  // namespace gradgate
