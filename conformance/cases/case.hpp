// One call of one op, described completely: attributes, and each operand's layout and values.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/catalogue/op.hpp"

namespace gradgate {

// Where an operand's elements lie in its buffer, in elements.
struct Layout {
  Shape strides;
  std::int64_t offset = 0;  // Past an address that is aligned to 256 bytes.

  static Layout dense(const Shape& shape) { return {dense_strides(shape)}; }

  // From the first element to one past the last; 0 for an empty tensor.
  std::int64_t span(const Shape& shape) const;
  bool is_broadcast(const Shape& shape) const;
  bool operator==(const Layout&) const = default;
};

struct CaseInput {
  TensorType type;
  Layout layout;
  Recipe recipe;
};

struct CaseOutput {
  OutputType type;
  Layout layout;
  bool in_place = false;  // Shares memory and layout with the input that it may overwrite.
};

struct Case {
  const Op* op = nullptr;
  DType dtype = DType::f32;
  Attributes attributes;
  std::vector<CaseInput> inputs;
  std::vector<CaseOutput> outputs;
  std::uint64_t seed = 0;
  int threads = 1;
  bool is_invalid = false;           // The op must refuse it.
  std::optional<Content> content;    // If set, it generates the inputs, and recipes are ignored.
  std::shared_ptr<const Op> own_op;  // Holds an op that came with its folder.

  // Valid inputs of these types, and their outputs, all dense.
  static Case dense(const Op& op, DType dtype, Attributes attributes, const TensorTypes& inputs);

  // Fills in the operands, all dense, from the content. Throws an InputError past kLargestContent.
  void describe_content();

  TensorTypes input_types() const;
  std::vector<std::int64_t> output_sizes() const;
  std::vector<std::size_t> outputs_by_size() const;  // Their indices, the smallest first.
  std::int64_t largest_operand() const;              // In elements.
};

inline constexpr std::int64_t kLargestContent = 1 << 16;  // Limits the product of the extents.
inline constexpr int kMostThreads = 256;
inline constexpr std::int64_t kLongestSpan = std::int64_t{1} << 34;  // Elements in one buffer.
inline constexpr std::uint64_t kDefaultMemoryLimit = std::uint64_t{4} << 30;

// Throws an InputError unless each operand has one stride for each axis, fits kLongestSpan, and has
// no overlapping elements. An input may still broadcast with a stride of 0.
void validate(const Case& description);

// The reference's working memory in bytes. For an exact reference, its copy of the outputs.
double working_memory(const Case& description);

// In bytes: working_memory, plus the operands and their copies.
double memory_needed(const Case& description);

// Throws an InputError if memory_needed exceeds the limit. Call it before allocating.
void require_memory(const Case& description, std::uint64_t limit);

// Whether a buffer is mostly untouched address space, of which only the pages near elements exist.
bool is_sparse(const TensorType& type, const Layout& layout);

// A case with its values.
struct Trial {
  Case description;
  Tensors inputs;
  // The values are known to be independent draws, which tightens the bounds of long sums.
  bool is_independent = false;

  static Trial from_recipes(Case description);
};

}  // namespace gradgate
