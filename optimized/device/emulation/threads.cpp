// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "optimized/device/emulation/threads.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <memory>

namespace gradgate::emulation {
namespace {

constexpr unsigned kWarpSize = 32;
// Not a multiple of the page size, or the tops of all stacks would share a few cache sets.
constexpr std::size_t kStackSize = 64 * 1024 + 448;

enum class State { fresh, runnable, at_shuffle, at_barrier, done };

// A context only gives a fiber its stack. Switches use _longjmp, which makes no system call.
struct Fiber {
  State state;
  unsigned offered, source, received;  // Of a shuffle.
  std::jmp_buf start, resume;
  std::unique_ptr<char[]> stack;
};

std::array<Fiber, kMaxBlockSize> fibers;
std::jmp_buf scheduler;
const std::function<void()>* thread_body;
cudaError_t first_fault;

[[noreturn]] void leave(State state) {
  fibers[threadIdx.x].state = state;
  _longjmp(scheduler, 1);
}

void wait(State state) {
  if (_setjmp(fibers[threadIdx.x].resume) == 0) leave(state);
}

// Never returns, so every later thread of this index can jump back to its start.
void fiber_main() {
  _setjmp(fibers[threadIdx.x].start);
  (*thread_body)();
  leave(State::done);
}

void start_on_new_stack(Fiber& fiber) {
  fiber.stack = std::make_unique_for_overwrite<char[]>(kStackSize);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack.get();
  context.uc_stack.ss_size = kStackSize;
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

void run_until_it_waits(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler) != 0) return;
  Fiber& fiber = fibers[threadIdx.x];
  if (!fiber.stack) start_on_new_stack(fiber);
  _longjmp(fiber.state == State::fresh ? fiber.start : fiber.resume, 1);
}

unsigned count_in_state(unsigned begin, unsigned size, State state) {
  return std::count_if(fibers.begin() + begin, fibers.begin() + begin + size,
                       [&](const Fiber& fiber) { return fiber.state == state; });
}

unsigned ordered(unsigned index, unsigned count, bool is_reversed) {
  return is_reversed ? count - 1 - index : index;
}

// Returns when every lane is at a barrier or done.
void run_warp(unsigned begin, bool is_reversed) {
  const unsigned size = std::min(kWarpSize, blockDim.x - begin);
  while (true) {
    for (unsigned lane = 0; lane < size && first_fault == cudaSuccess; ++lane) {
      run_until_it_waits(begin + ordered(lane, size, is_reversed));
    }
    const unsigned shuffling = count_in_state(begin, size, State::at_shuffle);
    if (shuffling == 0 || first_fault != cudaSuccess) return;
    if (shuffling != kWarpSize) {
      first_fault = cudaErrorLaunchFailure;
      return;
    }
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      Fiber& fiber = fibers[begin + lane];
      fiber.received = fibers[begin + (fiber.source < kWarpSize ? fiber.source : lane)].offered;
      fiber.state = State::runnable;
    }
  }
}

void run_block(bool is_reversed) {
  const unsigned size = blockDim.x;
  const unsigned warps = (size + kWarpSize - 1) / kWarpSize;
  for (State state = State::fresh; first_fault == cudaSuccess; state = State::runnable) {
    for (unsigned thread = 0; thread < size; ++thread) fibers[thread].state = state;
    for (unsigned warp = 0; warp < warps; ++warp) {
      run_warp(ordered(warp, warps, is_reversed) * kWarpSize, is_reversed);
    }
    const unsigned done = count_in_state(0, size, State::done);
    if (done == size || first_fault != cudaSuccess) return;
    if (done != 0) first_fault = cudaErrorLaunchFailure;
  }
}

// A lane whose source is past the warp gets its own value back.
unsigned shuffle(unsigned mask, unsigned value, unsigned source) {
  if (mask != 0xffffffffU) fault(cudaErrorLaunchFailure);  // Only whole warps are emulated.
  fibers[threadIdx.x].offered = value;
  fibers[threadIdx.x].source = source;
  wait(State::at_shuffle);
  return fibers[threadIdx.x].received;
}

}  // namespace

cudaError_t run_grid(const cudaLaunchConfig_t& configuration, bool is_reversed,
                     const std::function<void()>& thread) {
  gridDim = configuration.gridDim;
  blockDim = configuration.blockDim;
  thread_body = &thread;
  first_fault = cudaSuccess;
  for (unsigned block = 0; block < gridDim.x && first_fault == cudaSuccess; ++block) {
    blockIdx.x = ordered(block, gridDim.x, is_reversed);
    run_block(is_reversed);
  }
  return first_fault;
}

void fault(cudaError_t error) {
  first_fault = error;
  leave(State::done);
}

}  // namespace gradgate::emulation

void __syncthreads() { gradgate::emulation::wait(gradgate::emulation::State::at_barrier); }

unsigned __shfl_down_sync(unsigned mask, unsigned value, unsigned distance) {
  using namespace gradgate::emulation;
  return shuffle(mask, value, threadIdx.x % kWarpSize + distance);
}

unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned lane_bits) {
  using namespace gradgate::emulation;
  return shuffle(mask, value, (threadIdx.x % kWarpSize) ^ lane_bits);
}
