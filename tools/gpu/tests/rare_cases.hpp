// Cases that the generators seldom draw, for the emulated tests and for those on hardware.
#pragma once

#include <string>
#include <vector>

namespace gradgate::tests {

// Cases whose offsets pass 2^32 along each axis in turn, with vectors and without.
inline const std::vector<std::string> kFarCases = {
    "v1:softmax:f16:axis=-1:x=f16/2x8@4294967304x1/normal:y=f16/2x8@4294967312x1:seed=1",
    "v1:softmax:f16:axis=0:x=f16/2x8@4294967299x1/normal:y=f16/2x8@4294967301x1:seed=1",
    "v1:silu:f16::x=f16/2x8@4294967304x1/normal:y=f16/2x8@4294967312x1:seed=1",
    "v1:silu:f16::x=f16/2x3@4294967299x1/normal:y=f16/2x3@1x2147483651:seed=1"};

// Every image is channels last, which selects an NHWC filter. The weight comes in either order.
inline const std::vector<std::string> kChannelsLastCases = {
    "v1:conv2d:f32:padding=1x1:x=f32/2x3x4x5@60x1x15x3/normal:weight=f32/2x3x3x3/normal"
    ":bias=f32/2/normal:y=f32/2x2x4x5@40x1x10x2:seed=1",
    "v1:conv2d_grad:f32:padding=1x1:dy=f32/2x2x4x5@40x1x10x2/normal:x=f32/2x3x4x5@60x1x15x3/normal"
    ":weight=f32/2x3x3x3@27x1x9x3/normal:bias=f32/2/normal:dx=f32/2x3x4x5@60x1x15x3:seed=1"};

}  // namespace gradgate::tests
