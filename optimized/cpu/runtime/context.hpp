// What an op may use during one call.
#pragma once

#include <cstdint>

#include "optimized/cpu/runtime/target.hpp"
#include "optimized/cpu/runtime/thread_pool.hpp"

namespace gradgate::cpu {

// The elements that make a task worth waking a thread for.
inline constexpr std::int64_t kTaskElements = 16384;

inline std::int64_t divide_up(std::int64_t dividend, std::int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

struct Context {
  Target target;
  ThreadPool& pool;
  int threads;
  bool rounds_factors = false;  // Products may round their factors to bf16.

  // For small work, and for use inside a task: tasks do not nest.
  Context single_threaded() const { return {target, pool, 1, rounds_factors}; }

  Context with_rounded_factors(bool rounds) const { return {target, pool, threads, rounds}; }

  void run(std::int64_t task_count, ThreadPool::Task task) const {
    pool.run(threads, task_count, task);
  }
};

}  // namespace gradgate::cpu
