#include "conformance/search/variety.hpp"

#include <cmath>

namespace gradgate {
namespace {

void add_layout_feature(Draw& draw, LayoutKind kind, LayoutPlan& layout) {
  switch (kind) {
    case LayoutKind::channels_last:
      layout.order = LayoutPlan::kChannelsLast;
      break;
    case LayoutKind::transposed:
      layout.order = LayoutPlan::kTransposed;
      break;
    case LayoutKind::permuted:
      layout.order = draw.percent(50) ? draw.between(3, 4) : draw.between(5, 1000);
      break;
    case LayoutKind::stepped:
      layout.step = draw.between(2, 3);
      break;
    case LayoutKind::padded:
      layout.padding = draw.one_of({1, 2, 3, 8, 13});
      layout.padded_axis = draw.one_of({0, 0, 1, 2, 3});
      break;
    case LayoutKind::misaligned:
      layout.offset = draw.one_of({1, 1, 2, 3, 4, 7});
      break;
    case LayoutKind::broadcast:
      layout.broadcast = draw.percent(30) ? 0xff : 1U << draw.one_of({0, 0, 1, 1, 2, 3});
      break;
    case LayoutKind::unit_stride:
      layout.unit_stride = draw.one_of({0, 1, 1, 1009, 1009});
      break;
  }
}

}  // namespace

LayoutPlan draw_layout(Draw& draw, LayoutKind kind) {
  LayoutPlan layout;
  while (kind > LayoutKind::transposed && draw.percent(25)) {
    add_layout_feature(draw, static_cast<LayoutKind>(draw.index_below(kLayoutWeights.size())),
                       layout);
  }
  add_layout_feature(draw, kind, layout);
  return layout;
}

std::vector<double> special_values(DType dtype) {
  // Its square overflows the type.
  const double huge = dtype == DType::f64 ? 0x1p520 : dtype == DType::f16 ? 0x1p15 : 0x1p70;
  return {std::nan(""), HUGE_VAL, -HUGE_VAL, 0, 64, -64, huge};
}

}  // namespace gradgate
