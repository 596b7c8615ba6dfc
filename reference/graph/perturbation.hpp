// Runs a graph once exactly, and then any number of times with a random rounding at each step.
#pragma once

#include <map>

#include "reference/graph/noise.hpp"
#include "reference/graph/primitives.hpp"
#include "reference/numerics/error_model.hpp"

namespace gradgate::graph {

class Perturbation {
 public:
  // The graph must outlive this. `dtype` is the op's.
  Perturbation(const Graph& graph, const Tensors& inputs, DType dtype);

  const Buffers<double>& exact_outputs() const { return exact_outputs_; }
  // A double cannot hold the roundings of f64, so they are made this much larger, and the outputs'
  // errors are to be divided by it.
  double magnification() const { return magnification_; }
  std::int64_t longest_sum() const { return longest_sum_; }
  // Whether a sort meets three equal keys, so that the runs cannot try each in each place.
  bool has_wide_ties() const { return has_wide_ties_; }

  // Whether the output only copies or chooses among inputs and constants, so has no error.
  bool is_exact(std::size_t output) const {
    return natures_[graph_.outputs[output].view.node] != rounded;
  }

  Buffers<double> perturbed_outputs(const ErrorModel& model, std::uint64_t key, int run);

 private:
  enum Nature : std::uint8_t {
    fixed,   // The same in every run.
    given,   // A kernel has it exactly, but may compute as if it had been rounded.
    rounded  // It depends on a kernel's errors.
  };

  // What decides the errors of a node's sums.
  struct SumSizes {
    Buffer<double> squares;  // The sum of each one's squared partial sums, as a root.
    double terms = 0;        // In the longest.
    double equal_terms = 0;  // In the longest whose terms are all equal.
  };

  Buffer<double> allocate(std::int64_t size);
  void release(Buffer<double>& held);
  void release_operands(std::size_t index, Buffers<double>& buffers);
  Nature nature_of(std::size_t index) const;
  bool starts_from_exact(std::size_t index) const;
  bool rounds(std::size_t index) const;
  void measure_sums(std::size_t index);
  bool is_saved(const Node& reader, const View& operand) const;
  void keep_saved_values();
  void mirror_operands(std::size_t index, const Buffers<double>& buffers, const Noise& noise);
  void compute_in_run(std::size_t index, const Buffers<double>& buffers, const ErrorModel& model,
                      const Noise& noise);
  void decide_in_run(std::size_t index, const Buffers<double>& buffers, const Noise& noise);
  void allow_accumulating_into(const Node& addition, const ErrorModel& model,
                               Roundings& sizes) const;
  Roundings roundings_of(std::size_t index, const ErrorModel& model) const;

  const Graph& graph_;
  DType dtype_;
  double magnification_ = 1;
  std::vector<std::size_t> last_uses_;
  std::vector<Nature> natures_;
  Buffers<double> exact_;  // Of the nodes that later runs read.
  Buffers<double> exact_outputs_;
  Buffers<double> mirrored_;  // In this run: saved values, with their errors reversed.
  std::vector<int> readers_;  // Counted once the limit is asked for.
  std::vector<bool> is_added_to_constant_;  // Likewise.
  Buffers<double> seen_;                    // Scratch, for the operands of one node.
  std::map<std::size_t, SumSizes> sums_;
  std::multimap<std::int64_t, Buffer<double>> spare_;  // By size.
  std::int64_t longest_sum_ = 0;
  bool has_wide_ties_ = false;
};

}  // namespace gradgate::graph
