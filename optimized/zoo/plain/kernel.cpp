#include "optimized/zoo/plain/kernel.hpp"

#include <bit>

namespace gradgate::zoo {
namespace {

template <class Visit>
void for_each_element(const View& view, Visit visit) {
  std::size_t index = 0;
  plugin::Runs(view, view).for_each([&](const plugin::Run& run) {
    for (std::int64_t step = 0; step < run.length; ++step)
      visit(index++, run.first + step * run.first_stride);
  });
}

std::function<void(const gradgate_call&)> as_variant(void (*run)(const Job&), const char* name) {
  return [=](const gradgate_call& call) { run({Arguments(call), name}); };
}

}  // namespace

Values read(const View& view) {
  Values values(view.size());
  if (view.dtype.code == GRADGATE_TYPE_INT) {
    for_each_element(view, [&](auto index, auto offset) {
      values[index] = static_cast<double>(static_cast<const std::int64_t*>(view.data)[offset]);
    });
  } else if (view.dtype.code == GRADGATE_TYPE_BOOL) {
    for_each_element(view, [&](auto index, auto offset) {
      values[index] = static_cast<const std::uint8_t*>(view.data)[offset];
    });
  } else {
    const FloatType type = plugin::float_type(view.dtype);
    for_each_element(
        view, [&](auto index, auto offset) { values[index] = load(type, view.data, offset); });
  }
  return values;
}

Values read_or(const View& optional, const Shape& shape, double usual) {
  return optional.is_absent() ? Values(plugin::product(shape), usual)
                              : read(optional.broadcast_to(shape));
}

void write(const View& view, const Values& values) {
  const FloatType type = plugin::float_type(view.dtype);
  for_each_element(view,
                   [&](auto index, auto offset) { store(type, view.data, offset, values[index]); });
}

double cut_to_digits(double value, int digits) {
  const std::uint64_t kept = ~std::uint64_t{0} << (53 - digits);
  return std::isnan(value) ? value
                           : std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & kept);
}

double round_to_digits(double value, int digits) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
}

void add_family(std::vector<Kernel>& kernels, void (*run)(const Job&), const Design& honest,
                std::initializer_list<Design> faults) {
  kernels.push_back({{honest.name, false, honest.description, honest.ops},
                     as_variant(run, ""),
                     0,
                     {},
                     honest.declare});
  for (const Design& fault : faults) {
    kernels.push_back({{fault.name, true, fault.description, fault.ops},
                       as_variant(run, fault.name),
                       0,
                       as_variant(run, ""),
                       fault.declare});
  }
}

void add_variants(std::vector<Kernel>& kernels, void (*run)(const Job&),
                  std::initializer_list<Design> variants) {
  for (const Design& one : variants) {
    kernels.push_back({{one.name, false, one.description, one.ops},
                       as_variant(run, one.name),
                       0,
                       {},
                       one.declare});
  }
}

}  // namespace gradgate::zoo
