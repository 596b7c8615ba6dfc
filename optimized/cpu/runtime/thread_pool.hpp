// Threads that live across calls, and soon sleep between them because the machine may be shared.
#pragma once

#include <cstdint>
#include <memory>

#include "optimized/cpu/runtime/function_ref.hpp"

namespace gradgate::cpu {

class ThreadPool {
 public:
  using Task = FunctionRef<std::int64_t>;

  ThreadPool();
  ~ThreadPool();

  // Calls task(0) to task(count - 1) on at most `threads` threads, the caller's among them, and
  // returns when all have ended. If one throws, those not yet begun are dropped and the exception
  // reaches the caller. A task may call run itself only with one thread.
  void run(int threads, std::int64_t count, Task task);

 private:
  class Workers;
  std::unique_ptr<Workers> workers_;
};

}  // namespace gradgate::cpu
