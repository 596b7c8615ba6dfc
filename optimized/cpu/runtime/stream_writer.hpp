// Writing a large dense output past the cache, which saves reading each line before it is written.
#pragma once

#include <array>
#include <cstdint>

#include "optimized/cpu/runtime/lookahead.hpp"
#include "optimized/cpu/runtime/target.hpp"

namespace gradgate::cpu {

// A larger output would push the inputs out of cache, and be gone itself before it is read.
inline constexpr std::int64_t kLeastStreamedBytes = 8 << 20;

// Makes this thread's stores past the cache visible to the others.
void finish_streams();

// Pieces of any size and alignment gather in a buffer, and leave it as whole cache lines.
class StreamWriter {
 public:
  static constexpr std::int64_t kLongestPiece = 1024;

  StreamWriter(Target target, void* destination);
  StreamWriter(const StreamWriter&) = delete;
  StreamWriter& operator=(const StreamWriter&) = delete;
  ~StreamWriter();

  // Room for the next bytes, to be filled before the next call. A line past them may be spoiled.
  std::uint8_t* next(std::int64_t bytes) {
    if (end_ >= kLongestPiece) flush();
    end_ += bytes;
    return buffer_.data() + end_ - bytes;
  }

 private:
  void flush();

  void (*stream_)(const std::uint8_t* source, std::int64_t bytes, std::uint8_t* target);
  std::uint8_t* destination_;
  std::int64_t begin_, end_;  // What waits in the buffer, aligned as it will be.
  // Within one page, since a store that spans two is slow enough to halve the speed.
  alignas(4096) std::array<std::uint8_t, 2 * kLongestPiece + kCacheLine> buffer_;
};

}  // namespace gradgate::cpu
