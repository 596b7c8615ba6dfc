#include "conformance/checks/execution.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "reference/core/errors.hpp"
#include "reference/core/list.hpp"
#include "reference/core/parallel.hpp"

namespace gradgate {
namespace {

// Also the alignment of every buffer. It is wider than any vector, and than a warp's f64 store.
constexpr std::uint64_t kGuardBytes = 256;

struct Region {
  std::uint64_t begin;
  std::uint64_t end;
};

// An operand in the arena.
class Buffer {
 public:
  Buffer(const OperandFrame& operand, std::byte* arena, std::byte poison)
      : operand_(operand),
        arena_(arena),
        poison_(poison),
        size_(facts(operand.type.dtype).size),
        count_(element_count(operand.type.shape)) {}

  const OperandFrame& operand() const { return operand_; }
  std::byte* data() const { return arena_ + operand_.data; }

  void fill() const {
    if (!operand_.is_sparse) {
      return Ranges(static_cast<std::int64_t>(operand_.buffer_size), kCostOfAByte)
          .for_each([this, start = arena_ + operand_.buffer](auto first, auto end) {
            std::fill(start + first, start + end, poison_);
          });
    }
    for (const Region& region : regions()) {
      std::fill(arena_ + region.begin, arena_ + region.end, poison_);
    }
  }

  void write(const Tensor& values, bool is_there) const {
    if (is_packed()) {
      for (const Region& band : guard_bands()) {
        std::fill(arena_ + band.begin, arena_ + band.end, poison_);
      }
      if (is_there) return;
    } else {
      fill();
    }
    if (operand_.is_narrowed)
      return scatter(Tensor(operand_.type, values.values()), operand_.strides, data());
    scatter(values, operand_.strides, data());
  }

  bool holds(const Tensor& values) const {
    if (operand_.is_narrowed)
      return is_held(Tensor(operand_.type, values.values()), operand_.strides, data());
    return is_held(values, operand_.strides, data());
  }

  Tensor read() const {
    Tensor held = gather(operand_.type, operand_.strides, data());
    if (operand_.is_narrowed) return {{DType::i64, held.shape()}, held.values()};
    return held;
  }

  std::optional<Evidence> find_stray_write() const {
    if (is_packed()) return find_change(guard_bands());
    // Poison the elements too. Any byte that still differs was written outside an element.
    for_each_run(operand_.type.shape, operand_.strides,
                 [&](auto, auto offset, auto length, auto stride) {
                   if (stride == 1) return poison(offset, length);
                   for (std::int64_t step = 0; step < length; ++step)
                     poison(offset + step * stride, 1);
                 });
    return find_change(regions());
  }

 private:
  // Whether the elements fill their span with no gaps. Only a stride of 0 can make them overlap.
  bool is_packed() const {
    if (operand_.shared_end > 0) return true;
    const Shape& shape = operand_.type.shape;
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1 && operand_.strides[axis] == 0) return false;
      last += operand_.strides[axis] * (shape[axis] - 1);
    }
    return !operand_.is_sparse && (count_ == 0 || last + 1 == count_);
  }

  std::array<Region, 2> guard_bands() const {
    const Region filled = operand_.shared_end > 0
                              ? Region{operand_.shared_begin, operand_.shared_end}
                              : Region{operand_.data, operand_.data + count_ * size_};
    return {
        {{operand_.buffer, filled.begin}, {filled.end, operand_.buffer + operand_.buffer_size}}};
  }

  template <class Regions>
  std::optional<Evidence> find_change(const Regions& poisoned) const {
    for (const Region& region : poisoned) {
      const std::byte* begin = arena_ + region.begin;
      // All bytes are equal if the region equals itself shifted by one, which memcmp tests quickly.
      if (*begin == poison_ && std::memcmp(begin, begin + 1, region.end - region.begin - 1) == 0) {
        continue;
      }
      const auto is_changed = [&](std::byte byte) { return byte != poison_; };
      return describe(std::find_if(begin, begin + (region.end - region.begin), is_changed) -
                      data());
    }
    return std::nullopt;
  }

  void poison(std::int64_t offset, std::int64_t length) const {
    std::fill_n(data() + offset * size_, length * size_, poison_);
  }

  // All of the buffer, or for a sparse one the guard bands around each element.
  std::vector<Region> regions() const {
    if (!operand_.is_sparse) return {{operand_.buffer, operand_.buffer + operand_.buffer_size}};
    std::vector<std::uint64_t> starts = {operand_.data};
    for_each_run(operand_.type.shape, operand_.strides,
                 [&](auto, auto offset, auto length, auto stride) {
                   for (std::int64_t step = 0; step < length; ++step) {
                     starts.push_back(operand_.data + (offset + step * stride) * size_);
                   }
                 });
    std::sort(starts.begin(), starts.end());
    std::vector<Region> merged;
    for (const std::uint64_t start : starts) {
      if (merged.empty() || merged.back().end < start - kGuardBytes) {
        merged.push_back({start - kGuardBytes, 0});
      }
      merged.back().end = start + kGuardBytes;
    }
    return merged;
  }

  Evidence describe(std::int64_t byte_offset) const {
    const auto end =
        static_cast<std::int64_t>(Layout{operand_.strides}.span(operand_.type.shape) * size_);
    if (byte_offset < 0) {
      return {operand_.name,
              "was written " + std::to_string(-byte_offset) + " bytes before its start"};
    }
    if (byte_offset >= end) {
      return {operand_.name,
              "was written past its end, from byte " + std::to_string(byte_offset - end) + " on"};
    }
    return {operand_.name, "was written in a gap between its elements, at offset " +
                               std::to_string(byte_offset / size_)};
  }

  const OperandFrame& operand_;
  std::byte* arena_;
  std::byte poison_;
  std::size_t size_;
  std::int64_t count_;
};

OperandFrame place(const std::string& name, const TensorType& type, const Layout& layout,
                   std::uint64_t& arena_size) {
  const std::uint64_t size = facts(type.dtype).size;
  const std::uint64_t used = (layout.offset + layout.span(type.shape)) * size;
  const std::uint64_t buffer = arena_size;
  arena_size += (used + 3 * kGuardBytes - 1) / kGuardBytes * kGuardBytes;
  return {name,
          type,
          layout.strides,
          buffer,
          arena_size - buffer,
          buffer + kGuardBytes + layout.offset * size,
          is_sparse(type, layout)};
}

// Throws an InputError if the backend called make_output the wrong number of times for it.
Tensor assemble(const OperandRule& rule, std::vector<MadeOutput>& made) {
  Tensors items;
  for (MadeOutput& one : made) {
    if (one.name == rule.name) items.push_back(std::move(one.tensor));
  }
  if (rule.is_list) return make_list(items.empty() ? kMadeOutput.dtype : items[0].dtype(), items);
  if (items.size() == 1) return std::move(items[0]);
  throw InputError("was asked for " + std::to_string(items.size()) +
                   " times through make_output, not once");
}

std::optional<Evidence> collect_made_outputs(const Op& op, Execution& execution) {
  std::vector<MadeOutput> made = std::move(execution.answer.made_outputs);
  for (const MadeOutput& one : made) {
    const auto rule = std::ranges::find(op.outputs, one.name, &OperandRule::name);
    if (rule != op.outputs.end() && rule->is_made) continue;
    return Evidence{"", "the backend asked make_output for " + quote(one.name) +
                            ", which is not an output whose size depends on the data"};
  }
  for (std::size_t index = 0; index < op.outputs.size(); ++index) {
    try {
      if (op.outputs[index].is_made) execution.outputs[index] = assemble(op.outputs[index], made);
    } catch (const InputError& error) {
      return Evidence{op.outputs[index].name, error.what()};
    }
  }
  return std::nullopt;
}

template <class Visit>
void for_each_output(const Case& description, const Frame& frame, std::byte* arena, Poison poison,
                     const Visit& visit) {
  auto operand = frame.outputs.begin();
  for (std::size_t index = 0; index < description.outputs.size(); ++index) {
    if (description.op->outputs[index].is_made) continue;
    const bool is_in_place = description.outputs[index].in_place;
    visit(index, Buffer(*operand++, arena, is_in_place ? poison.inputs : poison.outputs));
  }
}

const Tensor& input_of(const Trial& trial, const Preset& preset, std::size_t index) {
  return index < trial.inputs.size() ? trial.inputs[index] : *preset.saved;
}

void inspect(const Trial& trial, const Frame& frame, std::byte* arena, const Preset& preset,
             const RecordedOutputs& earlier, Execution& execution) {
  const Case& description = trial.description;
  const Poison poison = preset.poison;
  const auto note = [&](std::optional<Evidence> damage) {
    if (!execution.damage) execution.damage = std::move(damage);
  };
  execution.outputs.resize(description.outputs.size());
  if (!execution.answer.damage.empty()) note(Evidence{"", execution.answer.damage});
  note(collect_made_outputs(*description.op, execution));
  bool is_same = !earlier.empty() && earlier.size() == frame.outputs.size();
  for_each_output(description, frame, arena, poison, [&](std::size_t index, const Buffer& buffer) {
    is_same = is_same && (!earlier[index] || buffer.holds(*earlier[index]));
  });
  execution.is_as_earlier = is_same;
  for_each_output(description, frame, arena, poison, [&](std::size_t index, const Buffer& buffer) {
    if (!is_same && description.outputs[index].type.is_defined && !buffer.operand().is_unwanted) {
      execution.outputs[index] = buffer.read();
    }
    note(buffer.find_stray_write());
  });
  if (frame.outputs.size() > description.outputs.size()) {
    const Buffer buffer(frame.outputs.back(), arena, poison.outputs);
    execution.saved = buffer.read();
    note(buffer.find_stray_write());
  }
  for (std::size_t index = 0; index < frame.inputs.size(); ++index) {
    const OperandFrame& input = frame.inputs[index];
    const auto shares = [&](const OperandFrame& output) { return output.buffer == input.buffer; };
    if (std::any_of(frame.outputs.begin(), frame.outputs.end(), shares)) continue;
    const Buffer buffer(input, arena, poison.inputs);
    if (const Tensor& values = input_of(trial, preset, index); !buffer.holds(values)) {
      note(Evidence{input.name, "is an input, and was changed",
                    first_difference(values, buffer.read())});
    }
    note(buffer.find_stray_write());
  }
}

bool holds_poison(const Tensor& tensor, std::int64_t index, std::byte poison) {
  return std::ranges::all_of(tensor.element_bytes(index),
                             [&](auto byte) { return byte == poison; });
}

}  // namespace

std::optional<Mismatch> first_difference(const Tensor& before, const Tensor& after) {
  if (before == after) return std::nullopt;
  std::int64_t index = 0;
  while (std::ranges::equal(before.element_bytes(index), after.element_bytes(index))) ++index;
  return Mismatch{position_of(index, before.type()), after.get(index), before.get(index), 0,
                  "exact"};
}

Frame frame_of(const Case& description) {
  const Op& op = *description.op;
  Frame frame{op.name, description.dtype, description.attributes, {}, {}, description.threads};
  frame.inputs.reserve(op.inputs.size());
  frame.outputs.reserve(op.outputs.size());
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    const CaseInput& input = description.inputs[index];
    frame.inputs.push_back(
        place(op.inputs[index].name, input.type, input.layout, frame.arena_size));
  }
  for (std::size_t index = 0; index < op.outputs.size(); ++index) {
    const CaseOutput& output = description.outputs[index];
    const OperandRule& rule = op.outputs[index];
    if (rule.is_made) continue;
    frame.outputs.push_back(output.in_place
                                ? frame.inputs[op.input_index(rule.may_overwrite)]
                                : place(rule.name, output.type, output.layout, frame.arena_size));
    frame.outputs.back().name = rule.name;
  }
  return frame;
}

OperandFrame place_dense(const std::string& name, const TensorType& type, Frame& frame) {
  return place(name, type, Layout::dense(type.shape), frame.arena_size);
}

Execution execute(Backend& backend, const Trial& trial, Frame& frame, const Preset& preset,
                  double timeout_seconds, const RecordedOutputs& earlier, bool reuses_inputs) {
  const Poison poison = preset.poison;
  frame.made_poison = poison.outputs;
  const bool is_sparse = std::ranges::any_of(frame.inputs, &OperandFrame::is_sparse) ||
                         std::ranges::any_of(frame.outputs, &OperandFrame::is_sparse);
  std::byte* arena = is_sparse ? backend.arena().reserve(frame.arena_size)
                               : backend.arena().commit(frame.arena_size);
  const bool keeps_inputs =
      reuses_inputs && std::ranges::none_of(trial.description.outputs, &CaseOutput::in_place);
  // Outputs first, since one that is in place shares an input's buffer.
  for (const OperandFrame& output : frame.outputs) Buffer(output, arena, poison.outputs).fill();
  for (std::size_t index = 0; index < frame.outputs.size(); ++index) {
    const OperandFrame& output = frame.outputs[index];
    if (!output.accumulates) continue;
    const bool has_total = preset.totals != nullptr && (*preset.totals)[index];
    scatter(has_total ? *(*preset.totals)[index] : Tensor(output.type), output.strides,
            arena + output.data);
  }
  for (std::size_t index = 0; index < frame.inputs.size(); ++index) {
    Buffer(frame.inputs[index], arena, poison.inputs)
        .write(input_of(trial, preset, index), keeps_inputs);
  }

  const auto start = std::chrono::steady_clock::now();
  Execution execution{backend.run(frame, timeout_seconds)};
  execution.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (execution.answer.status == Answer::ok)
    inspect(trial, frame, arena, preset, earlier, execution);
  return execution;
}

Outcome declined(std::string reason) {
  return {Verdict::unsupported, Check::value, {{"", std::move(reason)}}};
}

Outcome outcome_of(const Answer& answer) {
  if (answer.status == Answer::unsupported) return declined(answer.message);
  if (answer.status == Answer::invalid_argument) {
    return Outcome::failure(Check::rejection,
                            {"", "the backend refused a valid call" +
                                     (answer.message.empty() ? "" : ": " + answer.message)});
  }
  if (answer.status == Answer::wrong_type)
    return Outcome::failure(Check::type, {"", "the backend " + answer.message});
  Outcome outcome =
      Outcome::failure(answer.status == Answer::timed_out ? Check::timeout : Check::crash,
                       {"", "the backend " + answer.message, {}, answer.log});
  outcome.exceeded_limit = answer.status != Answer::broke;
  return outcome;
}

std::vector<std::int64_t> unwritten_elements(const Execution& nan_call,
                                             const Execution& finite_call, std::size_t output) {
  const std::optional<Tensor>& first = nan_call.outputs[output];
  const std::optional<Tensor>& second = finite_call.outputs[output];
  std::vector<std::int64_t> indices;
  if (!first || !second || first->type() != second->type() || *first == *second) return indices;
  for (std::int64_t index = 0; index < first->size(); ++index) {
    if (holds_poison(*first, index, kNanPoison.outputs) &&
        holds_poison(*second, index, kFinitePoison.outputs)) {
      indices.push_back(index);
    }
  }
  return indices;
}

std::vector<Evidence> find_unwritten(const Case& description, const Execution& nan_call,
                                     const Execution& finite_call) {
  std::vector<Evidence> all;
  for (const std::size_t output : description.outputs_by_size()) {
    if (description.outputs[output].in_place) continue;
    const std::vector<std::int64_t> indices = unwritten_elements(nan_call, finite_call, output);
    if (indices.empty()) continue;
    const Tensor& tensor = *nan_call.outputs[output];
    all.push_back({description.op->outputs[output].name,
                   "was left unwritten in " + std::to_string(indices.size()) + " of " +
                       std::to_string(tensor.size()) + " elements, from " +
                       shape_text(position_of(indices.front(), tensor.type())) + " on"});
  }
  return all;
}

}  // namespace gradgate
