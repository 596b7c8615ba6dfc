// What the plain scalar kernels share. Each is honest unless it is given the name of a fault.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <vector>

#include "optimized/support/arguments.hpp"
#include "optimized/zoo/family.hpp"
#include "optimized/zoo/numbers.hpp"

namespace gradgate::zoo {

using plugin::Arguments;
using plugin::Shape;
using plugin::View;

struct Job : Arguments {
  std::string_view fault;

  // To the type in which the kernel computes. An operation on such numbers in double, rounded so,
  // is the same operation in that type.
  double round(double value) const {
    return call.dtype.bits == 64 ? value : static_cast<float>(value);
  }
  double round_to_storage(double value) const {
    return narrow(plugin::float_type(call.dtype), value);
  }
};

using Values = std::vector<double>;

// In row-major order.
Values read(const View& view);
Values read_or(const View& optional, const Shape& shape, double usual);
void write(const View& view, const Values& values);

struct Design {
  const char* name;
  const char* ops;
  const char* description;
  void (*declare)(gradgate_declaration&) = nullptr;
};

inline void declare_stepwise(gradgate_declaration& declaration) {
  declaration.arithmetic = GRADGATE_ARITHMETIC_STEPWISE;
}

double cut_to_digits(double value, int digits);  // Toward zero.
double round_to_digits(double value, int digits);

// Adds the honest kernel, and then one for each fault.
void add_family(std::vector<Kernel>& kernels, void (*run)(const Job&), const Design& honest,
                std::initializer_list<Design> faults);

// Adds further honest kernels. Each is given its own name, as a fault would be.
void add_variants(std::vector<Kernel>& kernels, void (*run)(const Job&),
                  std::initializer_list<Design> variants);

void add_attention(std::vector<Kernel>& kernels);
void add_fast_functions(std::vector<Kernel>& kernels);
void add_indexing(std::vector<Kernel>& kernels);
void add_linear(std::vector<Kernel>& kernels);
void add_normalisation(std::vector<Kernel>& kernels);
void add_pointwise(std::vector<Kernel>& kernels);
void add_pooling(std::vector<Kernel>& kernels);
void add_quantization(std::vector<Kernel>& kernels);
void add_reduction(std::vector<Kernel>& kernels);
void add_softmax(std::vector<Kernel>& kernels);
void add_tensor_cores(std::vector<Kernel>& kernels);
void add_transforms(std::vector<Kernel>& kernels);

}  // namespace gradgate::zoo
