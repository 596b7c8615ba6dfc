// NumPy's .npy files: format versions 1 to 3, either memory order and either byte order.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "reference/core/tensor.hpp"

namespace gradgate {

inline constexpr std::size_t kLongestNpyHeader = 65536;

// If NumPy lacks the `expected` type, raw or integer data of its size is read as its bits.
// Otherwise the file decides the type. Throws an InputError with the cause. Never allocates more
// than the bytes hold, whatever the header claims.
Tensor parse_npy(std::string_view bytes, std::optional<DType> expected = std::nullopt);

// All that precedes the tensor's bytes in its file. A type that NumPy lacks is written as unsigned.
std::string npy_header(const TensorType& type);

// Reads only the header, and checks the file's size against it.
TensorType read_npy_type(const std::filesystem::path& path, std::optional<DType> expected);

Tensor read_npy(const std::filesystem::path& path, std::optional<DType> expected,
                std::uint64_t most_bytes);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

// Writes NAME.npy, or for a list NAME/0.npy and so on, and gives those paths.
std::vector<std::string> write_npy_files(const std::filesystem::path& folder,
                                         const std::string& name, const Tensor& tensor);

}  // namespace gradgate
