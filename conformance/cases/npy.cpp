#include "conformance/cases/npy.hpp"

#include <algorithm>

#include "conformance/files/files.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/list.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  std::optional<std::string_view> type_code;
  std::optional<bool> is_column_major;
  std::optional<Shape> shape;
};

// Reads the header, a Python dictionary literal with three keys.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    require("{");
    while (!take("}")) {
      const std::string_view key = string();
      require(":");
      if (key == "descr") {
        if (take("[")) throw InputError("holds a structured array, not a tensor");
        header.type_code = string();
      } else if (key == "fortran_order") {
        header.is_column_major = take("True");
        if (!*header.is_column_major) require("False");
      } else if (key == "shape") {
        header.shape = tuple();
      } else {
        throw InputError("its header has the unknown key " + quote(key));
      }
      take(",");
    }
    if (!header.type_code || !header.is_column_major || !header.shape) {
      throw InputError("its header lacks one of descr, fortran_order and shape");
    }
    return header;
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (take(token)) return;
    throw InputError("its header is malformed: expected " + quote(token) + " at " + quote(rest_));
  }

  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view string() {
    const std::string_view mark = take("\"") ? "\"" : "'";
    if (mark == "'") require(mark);
    const std::string_view text = take_until(mark);
    require(mark);
    return text;
  }

  Shape tuple() {
    Shape shape;
    require("(");
    while (!take(")")) {
      shape.push_back(with_context("its shape", [&] { return parse_integer(take_until(" ,)L")); }));
      take("L");  // Python 2's suffix for long integers.
      take(",");
    }
    return shape;
  }

  std::string_view rest_;
};

// Such as "f4", without the byte order.
std::string type_code_of(DType dtype) {
  const DTypeFacts& type = facts(is_in_numpy(dtype)     ? dtype
                                 : dtype == DType::bf16 ? DType::u16
                                                        : DType::u8);
  return "fiub"[static_cast<int>(type.kind)] + std::to_string(type.size);
}

DType dtype_of(std::string_view code, std::optional<DType> expected) {
  if (expected && !is_in_numpy(*expected)) {
    // ml_dtypes saves E5M2 as f1, and its other types as raw data.
    const bool is_code = code.size() == 2 && code.substr(1) == type_code_of(*expected).substr(1);
    if (is_code &&
        (code == "f1" || std::string_view("Vui").find(code[0]) != std::string_view::npos))
      return *expected;
  }
  if (code == "V2") {
    throw InputError(R"(holds raw 2-byte data; for bfloat16, give "dtype": "bf16" in case.json)");
  }
  for (std::size_t index = 0; index < kDTypeCount; ++index) {
    const auto dtype = static_cast<DType>(index);
    if (is_in_numpy(dtype) && code == type_code_of(dtype)) return dtype;
  }
  throw InputError("holds the unsupported NumPy type " + quote(code));
}

// Removes the magic string, the version and the header from the bytes, and gives the header.
std::string_view take_header(std::string_view& bytes) {
  if (bytes.empty()) throw InputError("is empty");
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    throw InputError(bytes.starts_with("PK") ? "is a zip or .npz archive, not a .npy file"
                                             : "is not a .npy file");
  }
  const auto take = [&](std::size_t count) {
    if (bytes.size() < count) throw InputError("is cut short in its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) {
    throw InputError("has .npy format version " + std::to_string(version) + "; 1 to 3 are known");
  }
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kLongestNpyHeader) {
    throw InputError("its header of " + std::to_string(length) + " bytes is past the limit of " +
                     std::to_string(kLongestNpyHeader));
  }
  return take(length);
}

struct StoredValues {
  TensorType type;
  std::size_t header_bytes;
  bool is_big_endian;
  bool is_column_major;
};

// From the start of a file, which holds at least its header.
StoredValues parse_storage(std::string_view start, std::uint64_t file_size,
                           std::optional<DType> expected) {
  std::string_view rest = start;
  const Header header = HeaderParser(take_header(rest)).parse();
  std::string_view code = *header.type_code;
  const bool is_big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);

  const TensorType type{dtype_of(code, expected), *header.shape};
  const std::size_t header_bytes = start.size() - rest.size();
  const std::uint64_t data_bytes = file_size - header_bytes;
  if (data_bytes != type.byte_count()) {
    throw InputError((data_bytes < type.byte_count() ? "is cut short: " : "is too long: ") +
                     std::string(facts(type.dtype).long_name) + " of shape " +
                     shape_text(type.shape) + " takes " + std::to_string(type.byte_count()) +
                     " bytes, and it has " + std::to_string(data_bytes));
  }
  return {type, header_bytes, is_big_endian, *header.is_column_major};
}

}  // namespace

Tensor parse_npy(std::string_view bytes, std::optional<DType> expected) {
  const auto [type, header_bytes, is_big_endian, is_column_major] =
      parse_storage(bytes, bytes.size(), expected);
  bytes.remove_prefix(header_bytes);
  Shape strides = dense_strides(type.shape);
  if (is_column_major) {
    strides = dense_strides({type.shape.rbegin(), type.shape.rend()});
    std::reverse(strides.begin(), strides.end());
  }
  Tensor tensor = gather(type, strides, reinterpret_cast<const std::byte*>(bytes.data()));
  if (is_big_endian) {
    const auto size = static_cast<std::ptrdiff_t>(facts(type.dtype).size);
    for (auto element = tensor.bytes().begin(); element != tensor.bytes().end(); element += size) {
      std::reverse(element, element + size);
    }
  }
  return tensor;
}

std::string npy_header(const TensorType& type) {
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kPrefixBytes = kMagic.size() + 4;
  std::string text = std::string("{'descr': '") + (facts(type.dtype).size == 1 ? "|" : "<") +
                     type_code_of(type.dtype) + "', 'fortran_order': False, 'shape': (" +
                     integers_text(type.shape, ", ") + (type.shape.size() == 1 ? ",), }" : "), }");
  text.append(kAlignment - 1 - (kPrefixBytes + text.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

TensorType read_npy_type(const std::filesystem::path& path, std::optional<DType> expected) {
  constexpr std::size_t kLongestPrefix = kMagic.size() + 6;
  const std::string start = read_file_start(path, kLongestPrefix + kLongestNpyHeader);
  const std::uint64_t size = regular_file_size(path);
  return with_context(path.string(), [&] { return parse_storage(start, size, expected).type; });
}

Tensor read_npy(const std::filesystem::path& path, std::optional<DType> expected,
                std::uint64_t most_bytes) {
  const std::string bytes = read_file(path, most_bytes);
  return with_context(path.string(), [&] { return parse_npy(bytes, expected); });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const auto* data = reinterpret_cast<const char*>(tensor.bytes().data());
  write_file(path, {npy_header(tensor.type()), {data, tensor.bytes().size()}});
}

std::vector<std::string> write_npy_files(const std::filesystem::path& folder,
                                         const std::string& name, const Tensor& tensor) {
  if (!tensor.type().items) {
    write_npy(folder / (name + ".npy"), tensor);
    return {name + ".npy"};
  }
  make_directories(folder / name);
  std::vector<std::string> files;
  for (const Tensor& item : items_of(tensor)) {
    files.push_back(name + "/" + std::to_string(files.size()) + ".npy");
    write_npy(folder / files.back(), item);
  }
  return files;
}

}  // namespace gradgate
