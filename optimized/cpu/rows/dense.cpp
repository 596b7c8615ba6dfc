#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {

template <class T>
Source<T>::Source(const Context& context, const View& view) {
  const Pieces<T> pieces(context, view);
  if (!pieces.is_direct()) copy_ = std::make_unique_for_overwrite<T[]>(view.size());
  data_ = pieces.read(0, view.size(), copy_.get());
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
Result<T>::Result(const Context& context, const View& view)
    : pieces_(context, view), size_(view.size()) {
  if (!pieces_.is_direct()) copy_ = std::make_unique_for_overwrite<T[]>(size_);
  data_ = pieces_.place(0, copy_.get());
}

template <class T>
void Result<T>::commit() const {
  pieces_.write(0, size_, data_);
}

template <class T>
void store_totals(const Context& context, const Totals& totals, const View& output) {
  const Result<T> result(context, output);
  std::transform(totals.begin(), totals.begin() + output.size(), result.data(),
                 [](const CompensatedSum& total) { return static_cast<T>(total.value()); });
  result.commit();
}

template class Source<float>;
template class Source<double>;
template Source<Bf16>::Source(const Context&, const View&);
template class Result<Bf16>;
template class Result<float>;
template class Result<double>;
template void store_totals<float>(const Context&, const Totals&, const View&);
template void store_totals<double>(const Context&, const Totals&, const View&);

}  // namespace gradgate::cpu
