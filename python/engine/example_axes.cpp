#include <algorithm>
#include <cmath>
#include <numeric>

#include "python/engine/example.hpp"

namespace gradgate::python {
namespace {

using graph::SharedGraph;

// In steps of one element. Python records each node, and writes out each constant.
constexpr double kWorkOfRecording = 400;
constexpr double kWorkOfAConstant = 4;
constexpr double kWorkOfAnElement = 1.0 / 10;
constexpr double kWorkOfATerm = 1.0 / 320;
constexpr std::size_t kMostTiledAxes = 3;  // Any further, shorter ones are taken for batches.

// Two for each node, so that its size and its terms can grow differently.
std::vector<double> works_of(const graph::Graph& graph) {
  std::vector<double> works;
  for (const graph::Node& node : graph.nodes) {
    const double weight = node.primitive == graph::Primitive::input      ? 1
                          : node.primitive == graph::Primitive::constant ? kWorkOfAConstant
                                                                         : kWorkOfAnElement;
    works.push_back(weight * static_cast<double>(node.size));
    const double terms = node.targets.empty() ? 0 : static_cast<double>(node.targets[0].size());
    works.push_back(
        terms * (node.primitive == graph::Primitive::product ? kWorkOfATerm : kWorkOfAnElement));
  }
  return works;
}

double total_of(const std::vector<double>& works) {
  return std::accumulate(works.begin(), works.end(), 0.0);
}

using Recorder = std::function<SharedGraph(std::int64_t extent)>;  // Null where it is refused.

// The least divisor of the example's extent by which that can change. 0 if there is none.
std::int64_t step_of(std::int64_t extent, const Recorder& record) {
  for (std::int64_t step = 1; step <= extent; ++step) {
    if (extent % step == 0 && (record(extent + step) || (step < extent && record(extent - step))))
      return step;
  }
  return 0;
}

// The multiple of the step that is furthest from the example toward `end`, and still taken.
std::int64_t furthest_taken(std::int64_t taken, std::int64_t end, std::int64_t step,
                            const Recorder& record) {
  if (record(end)) return end;
  while (std::abs(end - taken) > step) {
    const std::int64_t middle = taken + (end - taken) / step / 2 * step;
    (record(middle) ? taken : end) = middle;
  }
  return taken;
}

}  // namespace

ExampleAxes::ExampleAxes(const ExampleInputs& inputs, const AxisNames& stated,
                         const GraphSource& source, bool varies) {
  std::vector<Axis> named;
  for (const ExampleInput& input : inputs) {
    types_.push_back(input.values.type());
    names_.push_back(input.axes);
    for (std::size_t axis = 0; varies && axis < input.axes.size(); ++axis) {
      const std::string& name = input.axes[axis];
      if (!name.empty() && example_.emplace(name, input.values.shape()[axis]).second)
        named.push_back({name, true, 1});
    }
  }
  const SharedGraph example = source({}, types_, nullptr);
  const std::vector<double> works = works_of(*example);
  for (const double work : works) terms_.push_back({work});
  terms_.push_back({kWorkOfRecording * static_cast<double>(example->nodes.size())});

  for (Axis& axis : named) {
    const Recorder record = [&](std::int64_t extent) -> SharedGraph {
      const std::vector<Shape> all = shapes({{axis.name, extent}});
      TensorTypes types = types_;
      for (std::size_t input = 0; input < types.size(); ++input) types[input].shape = all[input];
      try {
        return source({}, types, nullptr);
      } catch (const InputError&) {
        return nullptr;
      }
    };
    const std::int64_t own = example_.at(axis.name);
    if (std::ranges::count(stated, axis.name) == 0) {
      axis.step = step_of(own, record);
      if (axis.step == 0) {
        example_.erase(axis.name);
        continue;
      }
      axis.least = furthest_taken(own, axis.step, axis.step, record);
      if (!record(2 * own)) axis.most = furthest_taken(own, 2 * own, axis.step, record);
    }
    axes_.push_back(axis);

    const std::int64_t other = axis.most >= 2 * own ? 2 * own
                               : axis.least < own
                                   ? std::max(axis.least, own / axis.step / 2 * axis.step)
                                   : axis.most;
    const SharedGraph varied = record(other);
    const auto exponent = [&](double before, double after) {
      const double power = std::log(after / before) /
                           std::log(static_cast<double>(other) / static_cast<double>(own));
      return std::isfinite(power) ? std::clamp(power, 0.0, 4.0) : 0;
    };
    const std::vector<double> others = varied ? works_of(*varied) : std::vector<double>();
    const double overall = varied ? std::max(exponent(total_of(works), total_of(others)), 1.0) : 1;
    for (std::size_t term = 0; term < works.size(); ++term) {
      terms_[term].exponents.push_back(std::round(
          others.size() == works.size() ? exponent(works[term], others[term]) : overall));
    }
    terms_.back().exponents.push_back(
        exponent(static_cast<double>(works.size()), static_cast<double>(others.size())));
  }

  std::map<std::vector<double>, double> merged;
  for (const Term& term : terms_) merged[term.exponents] += term.work;
  terms_.clear();
  for (const auto& [exponents, work] : merged) terms_.push_back({work, exponents});

  std::vector<Axis*> by_extent;
  for (Axis& axis : axes_) by_extent.push_back(&axis);
  std::ranges::stable_sort(by_extent, {},
                           [&](const Axis* axis) { return example_.at(axis->name); });
  for (std::size_t place = 0; place + kMostTiledAxes < by_extent.size(); ++place)
    by_extent[place]->usual = Axis::batch("").usual;
}

Extents ExampleAxes::least_extents() const {
  Extents least;
  for (const Axis& axis : axes_) least[axis.name] = axis.least;
  return least;
}

std::vector<Shape> ExampleAxes::shapes(const Extents& extents) const {
  std::vector<Shape> all;
  for (const TensorType& type : types_) {
    const AxisNames& names = names_[all.size()];
    Shape& shape = all.emplace_back(type.shape);
    for (std::size_t axis = 0; axis < names.size(); ++axis) {
      if (extents.contains(names[axis])) shape[axis] = extents.at(names[axis]);
    }
  }
  return all;
}

double ExampleAxes::work(const Extents& extents) const {
  double total = 0;
  for (const Term& term : terms_) {
    double work = term.work;
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      const std::string& name = axes_[axis].name;
      work *=
          std::pow(static_cast<double>(extents.at(name)) / static_cast<double>(example_.at(name)),
                   term.exponents[axis]);
    }
    total += work;
  }
  return total;
}

}  // namespace gradgate::python
