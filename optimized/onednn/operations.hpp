// The ops that oneDNN offers. Each runs the forward or the backward, as the call says.
#pragma once

#include "optimized/onednn/launch.hpp"

namespace gradgate::onednn {

void run_eltwise(const Launcher& launcher, const Arguments& given);
void run_binary(const Launcher& launcher, const Arguments& given);
void run_softmax(const Launcher& launcher, const Arguments& given);
void run_reduction(const Launcher& launcher, const Arguments& given);
void run_reorder(const Launcher& launcher, const Arguments& given);
void run_concat(const Launcher& launcher, const Arguments& given);

void run_matmul(const Launcher& launcher, const Arguments& given);
void run_inner_product(const Launcher& launcher, const Arguments& given);
void run_convolution(const Launcher& launcher, const Arguments& given);
void run_pooling(const Launcher& launcher, const Arguments& given);
void run_resampling(const Launcher& launcher, const Arguments& given);

void run_normalisation(const Launcher& launcher, const Arguments& given);
void run_batch_norm(const Launcher& launcher, const gradgate_call& call);
void run_batch_norm_grad(const Launcher& launcher, const gradgate_call& call);

// With leading axes of extent 1, since oneDNN broadcasts only between equal ranks.
inline Shape at_rank(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

}  // namespace gradgate::onednn
