// embedding, and the gradient of slice.

#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

void slice_gradient(const Job& job) {
  const View& dx = job.outputs[0];
  if (job.fault != "slice_leaves_rest") write(dx, Values(dx.size()));
  write(dx.sliced(job.axis(), slice_place(job, "start"), job.y_shape[job.axis()],
                  job.integer("step")),
        read(job.dy));
}

void run(const Job& job) {
  if (job.op == "slice") return slice_gradient(job);
  const auto width = static_cast<std::size_t>(job.inputs[0].shape[1]);
  Values table = job.is_backward ? Values(job.inputs[0].size()) : read(job.inputs[0]);
  Values chosen = job.is_backward ? read(job.dy) : Values(job.outputs[0].size());
  const Values indices = read(job.inputs[1]);
  const auto padding =
      static_cast<double>(job.fault == "padding_row_learns" ? -1 : job.integer("padding_index"));
  for (std::size_t place = 0; place < chosen.size(); ++place) {
    const double row = indices[place / width];
    const std::size_t mask = job.fault == "eight_bit_indices" ? 0xff : SIZE_MAX;
    double& element = table.at((static_cast<std::size_t>(row) & mask) * width + place % width);
    if (!job.is_backward) {
      chosen[place] = element;
    } else if (row != padding) {
      element = job.round((job.fault == "repeated_index_overwrites" ? 0 : element) + chosen[place]);
    }
  }
  write(job.outputs[0], job.is_backward ? table : chosen);
}

}  // namespace

void add_indexing(std::vector<Kernel>& kernels) {
  add_family(kernels, run, {"plain_embedding", "embedding?(_grad)", "serial sums"},
             {{"repeated_index_overwrites", "embedding_grad", "stores where it should add"},
              {"padding_row_learns", "embedding_grad", "gives padding_index a gradient"},
              {"eight_bit_indices", "embedding", "packs indices into a byte"},
              {"slice_leaves_rest", "slice_grad", "does not zero what the slice skips"}});
}

}  // namespace gradgate::zoo
