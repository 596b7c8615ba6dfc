#include "optimized/device/staging.hpp"

#include <algorithm>
#include <cstdint>

#include "optimized/support/call.hpp"

namespace gradgate::device {
namespace {

std::size_t data_offset(const gradgate_operand& operand) {
  return static_cast<std::byte*>(operand.tensor.data) - static_cast<std::byte*>(operand.buffer);
}

// A sparse buffer has its full size on the device, so that offsets past 2^32 are real, but only
// the surroundings of its elements travel.
std::vector<Staging::ByteRange> ranges_around_elements(const gradgate_operand& operand) {
  constexpr std::size_t kMargin = 4096;
  const gradgate_tensor& tensor = operand.tensor;
  std::vector<std::size_t> offsets(plugin::element_count(tensor), data_offset(operand));
  for (std::size_t element = 0; element < offsets.size(); ++element) {
    std::size_t rest = element;
    for (std::int32_t axis = 0; axis < tensor.ndim; ++axis) {
      offsets[element] += rest % tensor.shape[axis] * tensor.strides[axis] * tensor.dtype.bits / 8;
      rest /= tensor.shape[axis];
    }
  }
  std::sort(offsets.begin(), offsets.end());

  std::vector<Staging::ByteRange> ranges;
  for (const std::size_t offset : offsets) {
    const std::size_t begin = offset - std::min(offset, kMargin);
    if (ranges.empty() || begin > ranges.back().end) ranges.push_back({begin, begin});
    ranges.back().end = std::min(offset + kMargin, operand.buffer_size);
  }
  return ranges;
}

}  // namespace

void* Staging::address(const gradgate_operand& operand) {
  auto* const host = static_cast<std::byte*>(operand.buffer);
  for (const Mirror& mirror : mirrors_) {
    if (mirror.host == host) return mirror.memory.get() + data_offset(operand);
  }
  Mirror mirror{host, allocate(operand.buffer_size), {{0, operand.buffer_size}}};
  if (operand.flags & GRADGATE_OPERAND_SPARSE) mirror.ranges = ranges_around_elements(operand);
  for (const auto [begin, end] : mirror.ranges) {
    upload(mirror.memory.get() + begin, host + begin, end - begin);
  }
  return mirrors_.emplace_back(std::move(mirror)).memory.get() + data_offset(operand);
}

plugin::Arguments Staging::mirror(plugin::Arguments given) {
  const gradgate_call& call = given.call;
  std::vector<const gradgate_operand*> operands(call.inputs, call.inputs + call.input_count);
  operands.insert(operands.end(), call.outputs, call.outputs + call.output_count);
  const auto move = [&](plugin::View& view) {
    const auto operand =
        std::ranges::find(operands, view.data, [](const auto* each) { return each->tensor.data; });
    if (operand != operands.end()) view.data = address(**operand);
  };
  move(given.dy);
  for (auto* views : {&given.inputs, &given.statistics, &given.outputs}) {
    std::ranges::for_each(*views, move);
  }
  return given;
}

void Staging::copy_back() const {
  for (const Mirror& mirror : mirrors_) {
    for (const auto [begin, end] : mirror.ranges) {
      download(mirror.host + begin, mirror.memory.get() + begin, end - begin);
    }
  }
}

}  // namespace gradgate::device
