// The emulation is only worth its passes if it catches what a GPU would.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

#include "optimized/device/runtime.hpp"

namespace gradgate::emulation {
namespace {

class Emulation : public testing::Test {
 protected:
  void TearDown() override { cudaDeviceReset(); }

  static cudaError_t run(unsigned blocks, unsigned threads, const std::function<void()>& thread) {
    const cudaError_t status = launch({dim3(blocks), dim3(threads)}, thread);
    return status == cudaSuccess ? cudaDeviceSynchronize() : status;
  }

  // Each thread reads what the thread one warp further on wrote.
  static std::vector<unsigned> exchange_between_warps(bool has_barrier) {
    std::vector<unsigned> shared(64), results(64);
    const auto thread = [&] {
      shared[threadIdx.x] = threadIdx.x + 1;
      if (has_barrier) __syncthreads();
      results[threadIdx.x] = shared[(threadIdx.x + 32) % 64];
    };
    EXPECT_EQ(run(1, 64, thread), cudaSuccess);
    return results;
  }
};

TEST_F(Emulation, RunsEveryThreadOfEveryBlockOnce) {
  std::vector<int> visits(3 * 70);
  EXPECT_EQ(run(3, 70, [&] { ++visits[blockIdx.x * blockDim.x + threadIdx.x]; }), cudaSuccess);
  EXPECT_THAT(visits, testing::Each(1));
}

TEST_F(Emulation, ShufflesStayWithinTheirWarp) {
  std::vector<unsigned> received(64);
  const auto thread = [&] {
    const unsigned value = __shfl_down_sync(0xffffffffU, threadIdx.x, 3);
    received[threadIdx.x] = value;
  };
  ASSERT_EQ(run(1, 64, thread), cudaSuccess);
  for (unsigned index = 0; index < 64; ++index) {
    EXPECT_EQ(received[index], index % 32 < 29 ? index + 3 : index);
  }
}

TEST_F(Emulation, ButterflyShufflesSwapLanes) {
  std::vector<unsigned> received(64);
  const auto thread = [&] {
    const unsigned value = __shfl_xor_sync(0xffffffffU, threadIdx.x, 8);
    received[threadIdx.x] = value;
  };
  ASSERT_EQ(run(1, 64, thread), cudaSuccess);
  for (unsigned index = 0; index < 64; ++index) EXPECT_EQ(received[index], index ^ 8);
}

TEST_F(Emulation, AMissingBarrierMakesTwoRunsDiffer) {
  const std::vector<unsigned> ordered = exchange_between_warps(true);
  EXPECT_EQ(ordered[0], 33);
  EXPECT_EQ(ordered[32], 1);
  EXPECT_EQ(exchange_between_warps(true), ordered);
  EXPECT_NE(exchange_between_warps(false), exchange_between_warps(false));
}

TEST_F(Emulation, ABarrierThatSomeThreadsSkipFaults) {
  const auto thread = [] {
    if (threadIdx.x < 40) __syncthreads();
  };
  EXPECT_EQ(run(1, 64, thread), cudaErrorLaunchFailure);
}

TEST_F(Emulation, AShuffleOfPartOfAWarpFaults) {
  EXPECT_EQ(run(1, 20, [] { __shfl_down_sync(0xffffffffU, 0, 1); }), cudaErrorLaunchFailure);
}

TEST_F(Emulation, AccessesMustBeAlignedAndAllocated) {
  const device::Memory memory = device::allocate(40);
  const auto access = [](const void* address, std::size_t size) {
    cudaDeviceReset();
    return run(1, 1, [&] { probe_access(address, size); });
  };
  EXPECT_EQ(access(memory.get() + 16, 16), cudaSuccess);
  EXPECT_EQ(access(memory.get() + 8, 16), cudaErrorMisalignedAddress);
  EXPECT_EQ(access(memory.get() + 32, 16), cudaErrorIllegalAddress);
  const int on_the_host = 0;
  EXPECT_EQ(access(&on_the_host, sizeof on_the_host), cudaErrorIllegalAddress);
}

TEST_F(Emulation, AWritePastAnAllocationFaultsForGood) {
  const device::Memory memory = device::allocate(40);
  EXPECT_EQ(run(1, 1, [&] { memory.get()[40] = std::byte{0}; }), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(run(1, 1, [] {}), cudaErrorIllegalAddress);
}

TEST_F(Emulation, AnImpossibleLaunchIsRefusedAndNotSticky) {
  EXPECT_EQ(run(0, 32, [] {}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(run(1, 1025, [] {}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(run(1, 1024, [] {}), cudaSuccess);
}

// Every finite value converts back to itself, and the midpoint above it goes to the even neighbour.
template <class Narrow>
void check_rounding(float (*widen)(Narrow), Narrow (*narrow)(float), std::uint16_t infinity) {
  for (std::uint16_t bits = 0; bits < infinity; ++bits) {
    const float value = widen({bits});
    ASSERT_EQ(narrow(value).bits, bits);
    ASSERT_EQ(narrow(-value).bits, bits | 0x8000);
    const auto neighbour = static_cast<std::uint16_t>(bits + 1 == infinity ? bits - 1 : bits + 1);
    const float midpoint = value + std::fabs(widen({neighbour}) - value) / 2;
    ASSERT_EQ(narrow(midpoint).bits, bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(midpoint, 0.0F)).bits, bits);
    ASSERT_EQ(narrow(std::nextafter(midpoint, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(widen(narrow(1)), 1);
  EXPECT_EQ(widen(narrow(INFINITY)), INFINITY);
  EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
}

TEST_F(Emulation, SixteenBitTypesRoundToNearestEven) {
  check_rounding(__half2float, __float2half_rn, 0x7c00);
  check_rounding(__bfloat162float, __float2bfloat16_rn, 0x7f80);
  EXPECT_EQ(__half2float({0x3c00}), 1);
  EXPECT_EQ(__half2float({1}), 0x1p-24F);
}

}  // namespace
}  // namespace gradgate::emulation
