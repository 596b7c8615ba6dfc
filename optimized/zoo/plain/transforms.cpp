// 3x3 convolutions by tiles. Winograd's method and Fourier's differ only in three matrices:
//
//   y = A (sum over channels of (G w G^T) * (B x B^T)) A^T

#include <complex>
#include <numbers>

#include "optimized/zoo/plain/kernel.hpp"

namespace gradgate::zoo {
namespace {

using Complex = std::complex<float>;
using Square = std::vector<Complex>;

constexpr std::int64_t kTaps = 3;

struct Transform {
  std::int64_t size;  // Of a tile of x.
  Square for_x, for_weight, for_y;
};

// Lavin and Gray's F(4x4, 3x3), which interpolates at 0, 1, -1, 2, -2 and infinity.
Transform winograd_transform(int digits) {
  Transform made{6,
                 {4, 0,  -5, 0, 1, 0, 0, -4, -4, 1,  1, 0, 0, 4, -4, -1, 1, 0,
                  0, -2, -1, 2, 1, 0, 0, 2,  -1, -2, 1, 0, 0, 4, 0,  -5, 0, 1},
                 {},
                 {1, 1, 1, 1, 1, 0, 0, 1, -1, 2, -2, 0, 0, 1, 1, 4, 4, 0, 0, 1, -1, 8, -8, 1}};
  for (const double entry : {6, 0, 0, -4, -4, -4, -4, 4, -4, 1, 2, 4, 1, -2, 4, 0, 0, 24})
    made.for_weight.emplace_back(round_to_digits(entry / 24, digits));
  return made;
}

Transform fourier_transform() {
  constexpr std::int64_t kSize = 8;
  const auto turns = [](std::int64_t rows, std::int64_t columns, double sign, double scale) {
    Square matrix;
    for (std::int64_t index = 0; index < rows * columns; ++index) {
      const std::int64_t steps = index / columns * (index % columns);
      matrix.emplace_back(
          std::polar(scale, sign * 2 * std::numbers::pi * static_cast<double>(steps) / kSize));
    }
    return matrix;
  };
  return {kSize, turns(kSize, kSize, -1, 1), turns(kSize, kTaps, 1, 1),
          turns(kSize - kTaps + 1, kSize, 1, 1.0 / kSize)};
}

// M S M^T, for a square S of this side.
Square sandwiched(const Square& matrix, Square square, std::int64_t side) {
  const std::int64_t rows = std::ssize(matrix) / side;
  for (const std::int64_t others : {side, rows}) {
    Square turned(others * rows);
    for (std::int64_t index = 0; index < std::ssize(turned); ++index) {
      for (std::int64_t step = 0; step < side; ++step)
        turned[index] += matrix[index % rows * side + step] * square[step * others + index / rows];
    }
    square = std::move(turned);
  }
  return square;
}

class TiledConvolution {
 public:
  TiledConvolution(const Job& job, Transform transform)
      : job_(job),
        transform_(std::move(transform)),
        shape_(job.inputs[0].shape),
        x_(read(job.inputs[0])),
        bias_(read_or(job.inputs[2], {job.y_shape[1]}, 0)),
        y_(job.outputs[0].size()) {
    const Values weight = read(job.inputs[1]);
    for (auto taps = weight.begin(); taps != weight.end(); taps += kTaps * kTaps)
      filters_.push_back(sandwiched(transform_.for_weight, {taps, taps + kTaps * kTaps}, kTaps));
  }

  void run() {
    const std::int64_t step = transform_.size - kTaps + 1;
    for (std::int64_t image = 0; image < shape_[0]; ++image) {
      for (std::int64_t top = 0; top < job_.y_shape[2]; top += step) {
        for (std::int64_t left = 0; left < job_.y_shape[3]; left += step)
          convolve_tile(image, top, left);
      }
    }
    write(job_.outputs[0], y_);
  }

 private:
  Square tile_of(std::int64_t plane, std::int64_t top, std::int64_t left) const {
    const plugin::Window down = job_.window(0), across = job_.window(1);
    Square tile(transform_.size * transform_.size);
    for (std::int64_t index = 0; index < std::ssize(tile); ++index) {
      const std::int64_t row = down.position(top, index / transform_.size),
                         column = across.position(left, index % transform_.size);
      if (row >= 0 && row < shape_[2] && column >= 0 && column < shape_[3])
        tile[index] = static_cast<float>(x_[(plane * shape_[2] + row) * shape_[3] + column]);
    }
    return sandwiched(transform_.for_x, std::move(tile), transform_.size);
  }

  void convolve_tile(std::int64_t image, std::int64_t top, std::int64_t left) {
    const Shape& out = job_.y_shape;
    const std::int64_t channels = job_.inputs[1].shape[1], step = transform_.size - kTaps + 1;
    std::vector<Square> tiles(shape_[1]);
    for (std::int64_t channel = 0; channel < shape_[1]; ++channel)
      tiles[channel] = tile_of(image * shape_[1] + channel, top, left);
    for (std::int64_t filter = 0; filter < out[1]; ++filter) {
      Square sums(tiles[0].size());
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const Square& tile = tiles[filter * (shape_[1] / channels) / out[1] * channels + channel];
        for (std::size_t index = 0; index < sums.size(); ++index)
          sums[index] += tile[index] * filters_[filter * channels + channel][index];
      }
      sums = sandwiched(transform_.for_y, std::move(sums), transform_.size);
      for (std::int64_t index = 0; index < step * step; ++index) {
        const std::int64_t row = top + index / step, column = left + index % step;
        if (row < out[2] && column < out[3])
          y_[((image * out[1] + filter) * out[2] + row) * out[3] + column] =
              job_.round(sums[index].real() + bias_[filter]);
      }
    }
  }

  const Job& job_;
  Transform transform_;
  Shape shape_;
  Values x_, bias_, y_;
  std::vector<Square> filters_;
};

void run_tiled(const Job& job) {
  for (const std::size_t axis : {0, 1}) {
    const plugin::Window window = job.window(axis);
    if (window.size != kTaps || window.stride != 1 || window.dilation != 1)
      plugin::throw_unsupported("only 3x3, with no stride or dilation");
  }
  TiledConvolution(job, job.fault == "fft" ? fourier_transform()
                                           : winograd_transform(job.fault == "winograd" ? 24 : 11))
      .run();
}

}  // namespace

void add_transforms(std::vector<Kernel>& kernels) {
  for (const Design& one :
       {Design{"winograd", "conv2d", "uses F(4x4, 3x3) without declaring it"},
        {"fft", "conv2d", "uses Fourier transforms of 8x8 without declaring them"},
        {"winograd_short_constants", "conv2d", "holds the constants of F(4x4, 3x3) in f16"}}) {
    kernels.push_back({.member = {one.name, true, one.description, one.ops},
                       .run =
                           [one](const gradgate_call& call) {
                             run_tiled({Arguments(call), one.name});
                           },
                       .declare_more =
                           [](gradgate_declaration& declaration) {
                             declaration.attributes = "kernel_size=3x3; stride=1x1; dilation=1x1";
                           },
                       .widest_bits = 32});
  }
}

}  // namespace gradgate::zoo
