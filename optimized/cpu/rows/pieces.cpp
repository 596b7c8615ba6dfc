#include "optimized/cpu/rows/pieces.hpp"

#include <algorithm>
#include <array>

namespace gradgate::cpu {
namespace {

// Each axis that is kept has at least two elements.
constexpr std::size_t kMostAxes = 64;

}  // namespace

template <class T>
Pieces<T>::Pieces(const Context& context, const plugin::View& view)
    : data_(view.data),
      size_(view.size()),
      bits_(view.dtype.bits),
      is_dense_(view.is_dense()),
      is_direct_(is_dense_ && bits_ == 8 * sizeof(T)) {
  if (bits_ == 16) conversions_ = conversions_for(context.target, plugin::float_type(view.dtype));
  if (bits_ == 8) flags_ = FlagKernels<T>::of(context.target);
  for (std::size_t axis = view.shape.size(); axis-- > 0 && size_ > 0;) {
    if (view.shape[axis] == 1) continue;
    if (!axes_.empty() && view.strides[axis] == axes_.back().extent * axes_.back().stride) {
      axes_.back().extent *= view.shape[axis];
    } else {
      axes_.push_back({view.shape[axis], view.strides[axis]});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1});
}

// Calls visit(the first element of a run, how many came before it, its length).
template <class T>
template <class Stored, class Visit>
void Pieces<T>::for_each_run(std::int64_t start, std::int64_t count, const Visit& visit) const {
  std::array<std::int64_t, kMostAxes> position;
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < axes_.size(); start /= axes_[axis++].extent) {
    position[axis] = start % axes_[axis].extent;
    offset += position[axis] * axes_[axis].stride;
  }
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t length = std::min(count - done, axes_[0].extent - position[0]);
    visit(static_cast<Stored*>(data_) + offset, done, length);
    done += length;
    for (std::size_t axis = 0; axis + 1 < axes_.size(); ++axis) {
      offset += axes_[axis + 1].stride - position[axis] * axes_[axis].stride;
      position[axis] = 0;
      if (++position[axis + 1] < axes_[axis + 1].extent) break;
    }
  }
}

template <class T>
template <class Stored>
void Pieces<T>::gather(std::int64_t start, std::int64_t count, Stored* values) const {
  const std::int64_t stride = axes_[0].stride;
  for_each_run<Stored>(start, count, [=](const Stored* run, auto done, auto length) {
    if (stride == 1) {
      std::copy_n(run, length, values + done);
    } else if (stride == 0) {
      fill_with(values + done, length, *run);
    } else {
      for (std::int64_t step = 0; step < length; ++step) values[done + step] = run[step * stride];
    }
  });
}

template <class T>
template <class Stored>
void Pieces<T>::scatter(std::int64_t start, std::int64_t count, const Stored* values) const {
  const std::int64_t stride = axes_[0].stride;
  for_each_run<Stored>(start, count, [=](Stored* run, auto done, auto length) {
    if (stride == 1) {
      std::copy_n(values + done, length, run);
    } else {
      for (std::int64_t step = 0; step < length; ++step) run[step * stride] = values[done + step];
    }
  });
}

template <class T>
const T* Pieces<T>::read(std::int64_t start, std::int64_t count, T* buffer) const {
  if (is_direct_) return static_cast<const T*>(data_) + start;
  if (bits_ == 8 * sizeof(T)) {
    gather(start, count, buffer);
    return buffer;
  }
  for (std::int64_t done = 0; done < count; done += kPiece) {
    const std::int64_t length = std::min(kPiece, count - done);
    if (bits_ == 8) {
      std::array<std::uint8_t, kPiece> bytes;
      if (!is_dense_) gather(start + done, length, bytes.data());
      flags_.widen(is_dense_ ? static_cast<std::uint8_t*>(data_) + start + done : bytes.data(),
                   length, buffer + done);
    } else if constexpr (sizeof(T) == 4) {
      std::array<std::uint16_t, kPiece> shorts;
      if (!is_dense_) gather(start + done, length, shorts.data());
      conversions_.widen(
          is_dense_ ? static_cast<std::uint16_t*>(data_) + start + done : shorts.data(), length,
          buffer + done);
    }
  }
  return buffer;
}

template <class T>
void Pieces<T>::write(std::int64_t start, std::int64_t count, const T* values) const {
  if (is_direct_ && values == static_cast<T*>(data_) + start) return;
  if (bits_ == 8 * sizeof(T)) return scatter(start, count, values);
  if constexpr (sizeof(T) == 4) {
    if (is_dense_)
      return conversions_.narrow(values, count, static_cast<std::uint16_t*>(data_) + start);
    for (std::int64_t done = 0; done < count; done += kPiece) {
      std::array<std::uint16_t, kPiece> shorts;
      const std::int64_t length = std::min(kPiece, count - done);
      conversions_.narrow(values + done, length, shorts.data());
      scatter(start + done, length, shorts.data());
    }
  }
}

template class Pieces<float>;
template class Pieces<double>;
template class Pieces<Bf16>;

}  // namespace gradgate::cpu
