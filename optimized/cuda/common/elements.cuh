// Number types, and moving them between global memory and registers.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "optimized/cuda/common/probes.cuh"
#include "optimized/device/staging.hpp"
#include "optimized/support/call.hpp"

namespace gradgate::cuda {

// The type in which elements stored as T are computed.
template <class T>
using Compute = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls body with std::type_identity of the storage type.
template <class Body>
auto with_storage_type(plugin::FloatType type, const Body& body) {
  if (type == plugin::FloatType::f64) return body(std::type_identity<double>{});
  if (type == plugin::FloatType::f32) return body(std::type_identity<float>{});
  if (type == plugin::FloatType::f16) return body(std::type_identity<__half>{});
  return body(std::type_identity<__nv_bfloat16>{});
}

__device__ inline double widen(double value) { return value; }
__device__ inline float widen(float value) { return value; }
__device__ inline float widen(__half value) { return __half2float(value); }
__device__ inline float widen(__nv_bfloat16 value) { return __bfloat162float(value); }

template <class T>
__device__ T narrow(Compute<T> value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __float2bfloat16_rn(value);
  } else {
    return value;
  }
}

// How many elements one 16-byte access moves.
template <class T>
constexpr int kVectorWidth = sizeof(uint4) / sizeof(T);

template <class T, int Width>
struct Pack {
  T elements[Width];
};

// These move one element, or a whole vector, whose address must be aligned to 16 bytes.
template <int Width, class T>
__device__ Pack<T, Width> load(const T* address) {
  Pack<T, Width> pack;
  probe_access(address, sizeof pack);
  if constexpr (Width == 1) {
    pack.elements[0] = *address;
  } else {
    static_assert(Width == kVectorWidth<T>);
    const uint4 bits = *reinterpret_cast<const uint4*>(address);
    memcpy(static_cast<void*>(&pack), &bits, sizeof pack);
  }
  return pack;
}

template <int Width, class T>
__device__ void store(T* address, const Pack<T, Width>& pack) {
  probe_access(address, sizeof pack);
  if constexpr (Width == 1) {
    *address = pack.elements[0];
  } else {
    static_assert(Width == kVectorWidth<T>);
    uint4 bits;
    memcpy(&bits, &pack, sizeof pack);
    // An ordinary store, which nvcc 13 would otherwise cut in four for some 16-bit kernels.
    __stwb(reinterpret_cast<uint4*>(address), bits);
  }
}

// An operand of rank 1 on the device.
template <class T>
class Strided {
 public:
  Strided() = default;
  Strided(device::Staging& staging, const gradgate_operand& operand)
      : data_(static_cast<T*>(staging.address(operand))), stride_(operand.tensor.strides[0]) {}

  __device__ T& operator[](std::int64_t index) const {
    probe_access(data_ + index * stride_, sizeof(T));
    return data_[index * stride_];
  }

 private:
  T* data_ = nullptr;
  std::int64_t stride_ = 0;
};

}  // namespace gradgate::cuda
