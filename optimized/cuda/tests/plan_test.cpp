// Plans for an H100 and for tensors too large to emulate.
#include "optimized/cuda/channels/plan.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "optimized/cuda/rows/plan.hpp"

namespace gradgate::cuda {
namespace {

using Extents = std::array<std::int64_t, 4>;

constexpr int kH100Multiprocessors = 132;

Extents dense_strides(const Extents& shape) {
  return {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
}

// One operand for each set of strides. Planning reads no element, so there need be none.
ChannelPlan plan_for(const Extents& shape, int channel_axis, std::uint8_t bits,
                     const std::vector<Extents>& strides, std::uintptr_t address = 256) {
  std::array<gradgate_operand, kMaxOperands> operands{};
  std::vector<const gradgate_operand*> pointers;
  for (std::size_t index = 0; index < strides.size(); ++index) {
    operands[index].tensor = {.data = reinterpret_cast<void*>(address),
                              .ndim = 4,
                              .dtype = {GRADGATE_TYPE_FLOAT, bits, 1},
                              .shape = shape.data(),
                              .strides = strides[index].data()};
    pointers.push_back(&operands[index]);
  }
  return plan_channels(pointers, channel_axis, kH100Multiprocessors);
}

ChannelPlan plan_dense(const Extents& shape, int channel_axis, std::uint8_t bits) {
  return plan_for(shape, channel_axis, bits, {dense_strides(shape), dense_strides(shape)});
}

TEST(ChannelPlan, ResNetLayersAndFewChannelsUseVectorsAndFillAnH100) {
  const std::vector<std::pair<int, int>> layers = {{1, 224},  {3, 224},   {3, 227},
                                                   {64, 112}, {256, 56},  {128, 28},
                                                   {256, 14}, {1024, 14}, {512, 7}};
  for (const auto& [channels, side] : layers) {
    for (const std::uint8_t bits : {16, 32, 64}) {
      SCOPED_TRACE(std::to_string(channels) + " channels of " + std::to_string(side));
      for (const ChannelPlan& plan : {plan_dense({256, side, side, channels}, 3, bits),
                                      plan_dense({256, channels, side, side}, 1, bits)}) {
        EXPECT_NE(plan.path, Path::general);
        EXPECT_GE(plan.grid.blocks, 2 * kH100Multiprocessors);
        EXPECT_GE(plan.grid.threads, kMaxThreads - 1);
        EXPECT_LE(plan.grid.threads, kMaxThreads);
      }
    }
  }
}

TEST(ChannelPlan, VectorsNeedAlignmentAndOneOrder) {
  const Extents shape = {4, 8, 4, 4};
  const Extents dense = dense_strides(shape), padded = {256, 32, 4, 1}, permuted = {128, 1, 32, 8};
  EXPECT_EQ(plan_for(shape, 1, 32, {dense, padded}).path, Path::vector_planes);
  EXPECT_EQ(plan_for(shape, 1, 32, {permuted, permuted}).path, Path::columns);
  EXPECT_EQ(plan_for(shape, 1, 32, {dense, permuted}).path, Path::general);
  EXPECT_EQ(plan_for(shape, 1, 32, {dense, {257, 32, 4, 1}}).path, Path::general);
  EXPECT_EQ(plan_for(shape, 1, 32, {dense, dense}, 260).path, Path::general);
}

TEST(ChannelPlan, CoversTensorsOfMoreThanTwoToThe32Elements) {
  const ChannelPlan planes = plan_dense({1 << 20, 2, 256, 256}, 1, 16);
  EXPECT_EQ(planes.planes.packs, std::int64_t{1} << 33);
  EXPECT_GE(planes.planes.packs_per_split * planes.partials, planes.planes.packs);

  const ChannelPlan columns = plan_dense({1 << 20, 256, 256, 8}, 3, 16);
  EXPECT_EQ(columns.columns.rows, std::int64_t{1} << 36);
  EXPECT_GE(columns.columns.rows_per_split * columns.grid.blocks, columns.columns.rows);
}

TEST(ChannelPlan, EmptyTensorsLaunchNothing) {
  EXPECT_EQ(plan_dense({0, 3, 4, 4}, 1, 32).grid.blocks, 0);
  EXPECT_EQ(plan_dense({2, 0, 4, 4}, 1, 32).grid.blocks, 0);
}

plugin::View dense_halves(const plugin::Shape& shape, std::uintptr_t address = 256) {
  return plugin::View::dense(reinterpret_cast<void*>(address), {GRADGATE_TYPE_FLOAT, 16, 1}, shape);
}

TEST(RowPlan, ATeamGrowsWithItsRow) {
  for (const auto& [length, size] :
       {std::pair{8, 1}, {64, 4}, {512, 32}, {768, 64}, {1 << 17, 256}}) {
    const RowPlan plan = Matrices(dense_halves({4, 512, length}), {false, false, true}).plan();
    EXPECT_EQ(plan.team_size, size) << length;
    EXPECT_EQ(plan.grid.blocks, 2048 * size / 256) << length;
    EXPECT_EQ(plan.splits, 1);
    EXPECT_EQ(plan.spacing, 1);
    EXPECT_TRUE(plan.takes_vectors);
  }
}

TEST(RowPlan, VectorsNeedEveryRowAligned) {
  EXPECT_FALSE(Matrices(dense_halves({16, 50257}), {false, true}).plan().takes_vectors);
  EXPECT_FALSE(Matrices(dense_halves({16, 768}, 258), {false, true}).plan().takes_vectors);
  EXPECT_TRUE(Matrices(dense_halves({16, 50257}), {true, true}).plan().takes_vectors);
}

TEST(RowPlan, ParameterSumsCoalesceAndFillTheCard) {
  const RowPlan plan =
      Matrices(dense_halves({65536, 768}), {true, false}).plan(kH100Multiprocessors);
  EXPECT_EQ(plan.spacing, kWarpSize);
  EXPECT_GE(plan.grid.blocks, 8 * kH100Multiprocessors);
  EXPECT_GE(plan.splits * plan.columns_per_split, 65536);
}

TEST(RowPlan, ChannelsLastNeedsNoDivision) {
  const plugin::View image = dense_halves({8, 7, 7, 64}).permuted({0, 3, 1, 2});
  const Matrices all(image, {true, true, true, true});
  EXPECT_EQ(all.layout_of(image).columns.rank, 1);
  EXPECT_TRUE(all.layout_of(image).has_vectors);
  EXPECT_EQ(all.layout_of(dense_halves(image.shape)).columns.rank, 3);
}

TEST(RowPlan, CountsPast32BitsAreCovered) {
  const RowPlan plan =
      Matrices(dense_halves({1 << 20, 1 << 16}), {true, true}).plan(kH100Multiprocessors);
  EXPECT_EQ(plan.length, std::int64_t{1} << 36);
  EXPECT_GE(plan.columns_per_split * plan.grid.blocks, plan.length);
}

TEST(RowPlan, NoRowsLaunchNothingButAnEmptyRowHasATeam) {
  EXPECT_EQ(Matrices(dense_halves({0, 4096}), {false, true}).plan().grid.blocks, 0);
  EXPECT_EQ(Matrices(dense_halves({3, 0}), {false, true}).plan().grid.blocks, 1);
}

}  // namespace
}  // namespace gradgate::cuda
