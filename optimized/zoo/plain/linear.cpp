// A direct convolution, which also serves as a dense layer over images of one pixel.

#include <utility>

#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

struct Problem {
  Shape x, weight, y;
  std::array<plugin::Window, 2> windows{{{1, 1, 0, 1}, {1, 1, 0, 1}}};

  explicit Problem(const Job& job)
      : x(job.inputs[0].shape), weight(job.inputs[1].shape), y(job.y_shape) {
    if (job.op == "linear") {
      const std::int64_t rows = plugin::product({x.begin(), x.end() - 1});
      x = {rows, weight[1], 1, 1};
      y = {rows, weight[0], 1, 1};
      weight.resize(4, 1);
      return;
    }
    windows = {job.window(0), job.window(1)};
    if (job.fault == "dilation_of_height_for_both") windows[1].dilation = windows[0].dilation;
  }

  std::int64_t filter_of(std::int64_t output) const { return output / (y[2] * y[3]) % y[1]; }

  // Calls visit(element of x, element of weight) for each product in one element of y.
  template <class Visit>
  void for_each_term(std::int64_t output, const Visit& visit) const {
    const std::int64_t filter = filter_of(output);
    const std::int64_t group = weight[1] == 0 ? 0 : filter * (x[1] / weight[1]) / y[1];
    const std::int64_t first = output / (y[1] * y[2] * y[3]) * x[1] + group * weight[1];
    for (std::int64_t down = 0; down < weight[2]; ++down) {
      for (std::int64_t across = 0; across < weight[3]; ++across) {
        const std::int64_t row = windows[0].position(output / y[3] % y[2], down);
        const std::int64_t column = windows[1].position(output % y[3], across);
        if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
        for (std::int64_t channel = 0; channel < weight[1]; ++channel) {
          visit(((first + channel) * x[2] + row) * x[3] + column,
                ((filter * weight[1] + channel) * weight[2] + down) * weight[3] + across);
        }
      }
    }
  }
};

Values factors(const Job& job, const View& view) {
  Values values = read(view);
  if (job.fault != "undeclared_tf32" || job.call.dtype.bits != 32) return values;
  for (double& value : values) value = round_to_digits(value, 11);
  return values;
}

void run(const Job& job) {
  const Problem problem(job);
  const Values x = factors(job, job.inputs[0]), weight = factors(job, job.inputs[1]);
  const auto add = [&](double& sum, double a, double b) { sum = job.round(sum + a * b); };
  if (!job.is_backward) {
    const Values bias = read_or(job.inputs[2], {problem.y[1]}, 0);
    Values y(plugin::product(problem.y));
    const bool chains = job.fault == "split_sums_in_storage",
               is_narrow = job.fault == "stepwise_narrow_sums";
    const bool splits = job.fault == "split_inner_axis" || job.fault == "split_loses_last_part";
    const std::int64_t part = std::max<std::int64_t>(problem.weight[1] / 8, 32);
    for (std::int64_t output = 0; output < std::ssize(y); ++output) {
      std::int64_t terms = 0;
      double sum = 0;
      problem.for_each_term(output, [&](auto pixel, auto tap) {
        add(sum, x[pixel], weight[tap]);
        if (is_narrow || (chains && terms % 256 == 255)) sum = job.round_to_storage(sum);
        if (++terms % part == 0 && splits)
          add(y[output], job.round_to_storage(std::exchange(sum, 0)), 1);
      });
      if (splits || job.fault == "rounds_before_bias") sum = job.round_to_storage(sum);
      if (terms < part || job.fault != "split_loses_last_part") add(y[output], sum, 1);
      add(y[output], bias[problem.filter_of(output)], 1);
    }
    return write(job.outputs[0], y);
  }
  const Values dy = read(job.dy);
  Values dx(x.size()), dweight(weight.size()), dbias(problem.y[1]);
  const bool drops_tail = job.fault == "weight_sum_skips_tail" && problem.y[0] > 64;
  const std::int64_t summed = drops_tail ? problem.y[0] / 64 * 64 * problem.y[1] : std::ssize(dy);
  for (std::int64_t output = 0; output < std::ssize(dy); ++output) {
    add(dbias[problem.filter_of(output)], dy[output], 1);
    problem.for_each_term(output, [&](auto pixel, auto tap) {
      add(dx[pixel], dy[output], weight[tap]);
      if (output < summed) add(dweight[tap], dy[output], x[pixel]);
    });
  }
  write(job.outputs[0], dx);
  write(job.outputs[1], dweight);
  write(job.outputs[2], dbias);
}

}  // namespace

void add_linear(std::vector<Kernel>& kernels) {
  add_family(
      kernels, run, {"plain_linear", "linear?(_grad)", "serial sums with FMA"},
      {{"undeclared_tf32", "linear", "cuts f32 factors to 11 bits without declaring it"},
       {"split_sums_in_storage", "linear", "passes partial sums of 256 terms on in 16 bits"},
       {"weight_sum_skips_tail", "linear_grad", "sums dweight over whole tiles of 64 rows"},
       {"dilation_of_height_for_both", "conv2d*", "uses the height's dilation for the width"},
       {"split_loses_last_part", "linear", "splits its sums, and drops a last part that is short",
        declare_stepwise},
       {"stepwise_narrow_sums", "conv2d", "declares stepwise, and sums in 16 bits",
        declare_stepwise}});
  add_variants(
      kernels, run,
      {{"split_inner_axis", "linear", "stores each part of a split sum in 16 bits",
        declare_stepwise},
       {"rounds_before_bias", "conv2d",
        "adds the bias to a stored result, as PyTorch does with cuDNN", declare_stepwise}});
}

}  // namespace gradgate::zoo
