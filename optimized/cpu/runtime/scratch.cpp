#include "optimized/cpu/runtime/scratch.hpp"

#include <array>
#include <new>

#include "optimized/cpu/runtime/lookahead.hpp"

namespace gradgate::cpu {
namespace {

constexpr std::size_t kLargestKept = 32 << 20;

// Scratches end in the reverse of the order in which they began, so each depth keeps its own block.
thread_local std::array<ScratchBytes::Block, 8> kept;
thread_local std::size_t depth = 0;

}  // namespace

void ScratchBytes::take(std::size_t size) {
  if (depth < kept.size()) std::swap(block_, kept[depth]);
  if (block_.size < size) {
    block_.size = (size + kCacheLine - 1) / kCacheLine * kCacheLine;
    block_.memory.reset();
    block_.memory.reset(std::aligned_alloc(kCacheLine, block_.size));
    if (!block_.memory) throw std::bad_alloc();
  }
  ++depth;
}

void ScratchBytes::give_back() {
  if (--depth < kept.size() && block_.size <= kLargestKept) std::swap(block_, kept[depth]);
}

}  // namespace gradgate::cpu
