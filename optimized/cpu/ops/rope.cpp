// Rotary position embedding.

#include "optimized/cpu/ops/families.hpp"
#include "optimized/cpu/rows/dense.hpp"

namespace gradgate::cpu {
namespace {

template <class T>
void run_rope(const Context& context, const Arguments& given) {
  const std::int64_t table = given.inputs[1].size();
  const std::int64_t pairs = given.inputs[1].shape[1];
  const bool is_interleaved = given.flag("interleaved");
  const auto half = [&](const View& view, std::int64_t which) {
    return view.sliced(view.rank() - 1, is_interleaved ? which : which * pairs, pairs,
                       is_interleaved ? 2 : 1);
  };
  const View& x = given.is_backward ? given.dy : given.inputs[0];
  const Source<T> first(context, half(x, 0)), second(context, half(x, 1));
  const Source<T> cosines(context, given.inputs[1]), sines(context, given.inputs[2]);
  // In place, both halves must be read before either is stored.
  std::vector<T> rotated(x.size());
  const RowRule<T> rule(context.target, "a * b + c * d * p");
  const T sign = given.is_backward ? -1 : 1;
  const std::int64_t size = x.size() / 2;
  for_each_item(context, table == 0 ? 0 : size / table, table, [&](std::int64_t item) {
    const T* u = first.data() + item * table;
    const T* v = second.data() + item * table;
    rule.map({{u, cosines.data(), v, sines.data()}, {-sign}}, table, rotated.data() + item * table);
    rule.map({{v, cosines.data(), u, sines.data()}, {sign}}, table,
             rotated.data() + size + item * table);
  });
  for (const std::int64_t which : {0, 1}) {
    const Result<T> result(context, half(given.outputs[0], which));
    std::copy_n(rotated.data() + which * size, size, result.data());
    result.commit();
  }
}

}  // namespace

void rope(const Context& context, const gradgate_call& call) {
  run_in_type(context, call, run_rope<float>, run_rope<double>);
}

}  // namespace gradgate::cpu
