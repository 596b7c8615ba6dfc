// Working memory with any content, aligned to a cache line. A thread keeps what it had for its next
// call, since faulting pages in again can cost as much as the kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace gradgate::cpu {

class ScratchBytes {
 public:
  explicit ScratchBytes(std::size_t size) {
    if (size > 0) take(size);
  }
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;
  ~ScratchBytes() {
    if (block_.memory) give_back();
  }

  void* data() const { return block_.memory.get(); }

  struct Block {
    std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
    std::size_t size = 0;
  };

 private:
  void take(std::size_t size);
  void give_back();

  Block block_;
};

template <class T>
class Scratch {
 public:
  explicit Scratch(std::int64_t count) : bytes_(count * sizeof(T)) {}

  T* data() const { return static_cast<T*>(bytes_.data()); }

 private:
  ScratchBytes bytes_;
};

}  // namespace gradgate::cpu
