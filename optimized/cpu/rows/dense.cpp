#include "optimized/cpu/rows/dense.hpp"

#include "optimized/cpu/runtime/conversions.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
bool is_stored_as(const View& view) {
  return view.dtype.bits == 8 * sizeof(T);
}

template <class Element>
const Element* packed(const View& view, std::unique_ptr<Element[]>& copy) {
  if (view.is_dense()) return static_cast<const Element*>(view.data);
  copy = std::make_unique_for_overwrite<Element[]>(view.size());
  plugin::copy(view, View::dense(copy.get(), view.dtype, view.shape));
  return copy.get();
}

}  // namespace

template <class T>
Source<T>::Source(const Context& context, const View& view) {
  if (is_stored_as<T>(view)) {
    data_ = packed(view, copy_);
    return;
  }
  copy_ = std::make_unique_for_overwrite<T[]>(view.size());
  data_ = copy_.get();
  if (view.dtype.code == GRADGATE_TYPE_BOOL) {
    std::unique_ptr<std::uint8_t[]> copy;
    const std::uint8_t* bytes = packed(view, copy);
    std::transform(bytes, bytes + view.size(), copy_.get(), [](auto byte) { return T(byte != 0); });
  } else if constexpr (sizeof(T) == 4) {
    std::unique_ptr<std::uint16_t[]> copy;
    conversions_for(context.target, plugin::float_type(view.dtype))
        .widen(packed(view, copy), view.size(), copy_.get());
  }
}

template <class T>
Source<T>::Source(const Context& context, const View& optional, const Shape& shape, T usual)
    : Source(context, (optional.is_absent() ? view_of(&usual, {}) : optional).broadcast_to(shape)) {
  if (data_ != &usual) return;
  copy_ = std::make_unique<T[]>(1);
  copy_[0] = usual;
  data_ = copy_.get();
}

template <class T>
Result<T>::Result(const Context& context, View view)
    : target_(context.target), view_(std::move(view)) {
  if (!is_stored_as<T>(view_) || !view_.is_dense()) {
    copy_ = std::make_unique_for_overwrite<T[]>(view_.size());
  }
  data_ = copy_ ? copy_.get() : static_cast<T*>(view_.data);
}

template <class T>
void Result<T>::commit() const {
  if (!copy_) return;
  if (is_stored_as<T>(view_)) return plugin::copy(view_of(data_, view_.shape), view_);
  if constexpr (sizeof(T) == 4) {
    const auto narrow = conversions_for(target_, plugin::float_type(view_.dtype)).narrow;
    if (view_.is_dense())
      return narrow(data_, view_.size(), static_cast<std::uint16_t*>(view_.data));
    std::vector<std::uint16_t> shorts(view_.size());
    narrow(data_, view_.size(), shorts.data());
    plugin::copy(View::dense(shorts.data(), view_.dtype, view_.shape), view_);
  }
}

template <class T>
void store_totals(const Context& context, const Totals& totals, const View& output) {
  const Result<T> result(context, output);
  std::transform(totals.begin(), totals.begin() + output.size(), result.data(),
                 [](const CompensatedSum& total) { return static_cast<T>(total.value()); });
  result.commit();
}

template <class T>
void store_sums(const Context& context, const View& terms, const View& output) {
  std::vector<bool> summed(terms.rank(), true);
  const std::int64_t added = terms.rank() - output.rank();
  for (std::int64_t axis = 0; axis < output.rank(); ++axis)
    summed[added + axis] = output.shape[axis] == 1;
  const RowLayout rows(terms.shape, summed);
  const Source<T> source(context, terms.with_last(summed));
  const Result<T> result(context, output);
  const RowRule<T> plain(context.target, "a");
  if (rows.length == 1) {
    std::copy_n(source.data(), rows.count, result.data());
  } else {
    for_each_item(context, rows.count, rows.length, [&](std::int64_t row) {
      result[row] = static_cast<T>(plain.sum({{source.data() + row * rows.length}}, rows.length));
    });
  }
  result.commit();
}

template class Source<float>;
template class Source<double>;
template class Result<float>;
template class Result<double>;
template void store_totals<float>(const Context&, const Totals&, const View&);
template void store_totals<double>(const Context&, const Totals&, const View&);
template void store_sums<float>(const Context&, const View&, const View&);
template void store_sums<double>(const Context&, const View&, const View&);

}  // namespace gradgate::cpu
