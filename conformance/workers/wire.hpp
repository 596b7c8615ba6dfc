// The encoding of messages. Both sides come from one build, so it has no version. Each message type
// lists its fields once, and its writer, reader and Python schema follow from that list.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "reference/core/attributes.hpp"
#include "reference/core/tensor.hpp"

namespace gradgate::wire {

struct Garbled : std::runtime_error {
  Garbled() : std::runtime_error("garbled message") {}
};

// The fields are written as it.name.
#define GRADGATE_MESSAGE(Type, ...)                               \
  template <class Archive>                                        \
  void fields(Archive& archive, std::type_identity_t<Type>& it) { \
    archive.record(#__VA_ARGS__, __VA_ARGS__);                    \
  }

template <class Enum>
struct Enumerators;

#define GRADGATE_ENUM(Type, ...)                         \
  template <>                                            \
  struct Enumerators<Type> {                             \
    using enum Type;                                     \
    static constexpr std::array kValues = {__VA_ARGS__}; \
    static constexpr const char* kNames = #__VA_ARGS__;  \
  };

GRADGATE_ENUM(DType, f64, f32, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean, e4m3fn,
              e5m2, e4m3fnuz, e5m2fnuz, e8m0, e2m3, e3m2, e2m1, i4, u4)
static_assert(Enumerators<DType>::kValues.size() == kDTypeCount);
GRADGATE_MESSAGE(TensorType, it.dtype, it.shape, it.items)

// A message is its length in 8 bytes, and then its fields.
using Length = std::uint64_t;

class Writer {
 public:
  template <class... Values>
  static std::string message(const Values&... values) {
    Writer writer;
    writer.bytes_.reserve(kUsualLength);
    writer(Length{}, values...);
    const Length length = writer.bytes_.size() - sizeof(Length);
    std::memcpy(writer.bytes_.data(), &length, sizeof length);
    return std::move(writer.bytes_);
  }

  template <class... Values>
  void operator()(const Values&... values) {
    (write(values), ...);
  }

  void record(const char* /*names*/, const auto&... values) { (write(values), ...); }

 private:
  static constexpr std::size_t kUsualLength = 2048;

  template <class Value>
  void write(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      fields(*this, const_cast<Value&>(value));
    }
  }

  template <class Item>
  void write(const std::vector<Item>& items) {
    write(items.size());
    if constexpr (std::is_arithmetic_v<Item>) {
      bytes_.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
    } else {
      for (const Item& item : items) write(item);
    }
  }

  template <class Held>
  void write(const std::optional<Held>& value) {
    write(value.has_value());
    if (value) write(*value);
  }

  void write(const std::string& text);
  void write(const AttributeValue& value);
  void write(const Attributes& attributes);
  void write(const Tensor& tensor);

  std::string bytes_;
};

// Validates everything, since a kernel may have corrupted the process that wrote the bytes.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (read(values), ...);
  }

  void record(const char* /*names*/, auto&... values) { (read(values), ...); }

  template <class Value>
  Value next() {
    Value value{};
    read(value);
    return value;
  }

 private:
  template <class Value>
  void read(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
      if constexpr (std::is_enum_v<Value> && !std::is_same_v<Value, std::byte>) {
        if (std::ranges::count(Enumerators<Value>::kValues, value) == 0) throw Garbled();
      }
    } else {
      fields(*this, value);
    }
  }

  template <class Item>
  void read(std::vector<Item>& items) {
    const auto count = next<std::size_t>();
    if (count > rest_.size()) throw Garbled();
    if constexpr (std::is_arithmetic_v<Item>) {
      const std::string_view block = take(count * sizeof(Item));
      items.resize(count);
      std::ranges::copy(block, reinterpret_cast<char*>(items.data()));
      return;
    }
    // Reuse existing items, and grow one at a time so that a corrupt count allocates little.
    if (count < items.size()) items.resize(count);
    for (std::size_t index = 0; index < count; ++index) {
      read(index < items.size() ? items[index] : items.emplace_back());
    }
  }

  template <class Held>
  void read(std::optional<Held>& value) {
    value = next<bool>() ? std::optional(next<Held>()) : std::nullopt;
  }

  void read(bool& flag) { flag = next<std::uint8_t>() != 0; }
  void read(std::string& text) { text = take(next<std::size_t>()); }
  void read(Attributes& attributes);
  void read(Tensor& tensor);

  std::string_view take(std::size_t count);

  std::string_view rest_;
};

// Collects the bytes of a pipe or a socket into one message.
class Inbox {
 public:
  // Reads once. False at the end of the stream.
  bool fill(int descriptor);
  bool is_complete() const;
  Reader reader() const { return Reader(std::string_view(bytes_).substr(sizeof(Length))); }
  void clear() { bytes_.clear(); }

 private:
  std::string bytes_;
};

// False if the other side is gone.
bool send(int descriptor, std::string_view message);

// Like send, but raises SIGPIPE if the other side is gone.
bool send_unguarded(int descriptor, std::string_view message);

}  // namespace gradgate::wire
