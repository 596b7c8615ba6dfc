// The activations and their gradients. All share one kernel for each type and direction, which
// branches once for each vector: a kernel for each would be no faster, and slow to compile.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "optimized/cuda/operations.hpp"
#include "optimized/cuda/rows/sums.cuh"

namespace gradgate::cuda {
namespace activations {

template <class Real>
struct Point {
  Real x;  // Or y, for a gradient from the output.
  Real dy;
  Real p, q;  // The op's real attributes.
};

template <class Real>
__device__ Real logistic(Real x) {
  return 1 / (1 + std::exp(-x));
}

// An activation has a value and a gradient, and perhaps from_output, the gradient given y.

struct Relu {
  static constexpr const char* kName = "relu";
  __device__ static auto value(auto at) { return at.x < 0 ? 0 : at.x; }
  __device__ static auto gradient(auto at) { return at.x > 0 ? at.dy : 0; }
  __device__ static auto from_output(auto at) { return gradient(at); }
};

struct LeakyRelu {
  static constexpr const char* kName = "leaky_relu";
  __device__ static auto value(auto at) { return at.x > 0 ? at.x : at.p * at.x; }
  __device__ static auto gradient(auto at) { return at.x > 0 ? at.dy : at.p * at.dy; }
};

struct Elu {
  static constexpr const char* kName = "elu";
  __device__ static auto value(auto at) { return at.x > 0 ? at.x : at.p * std::expm1(at.x); }
  __device__ static auto gradient(auto at) {
    return at.dy * (at.x > 0 ? 1 : at.p * std::exp(at.x));
  }
  __device__ static auto from_output(auto at) { return at.dy * (at.x > 0 ? 1 : at.x + at.p); }
};

struct Softplus {
  static constexpr const char* kName = "softplus";
  __device__ static auto value(auto at) {
    const auto z = at.p * at.x;
    return z > at.q ? at.x : ((z > 0 ? z : 0) + std::log1p(std::exp(-std::fabs(z)))) / at.p;
  }
  __device__ static auto gradient(auto at) {
    return at.p * at.x > at.q ? at.dy : at.dy * logistic(at.p * at.x);
  }
};

struct Hardswish {
  static constexpr const char* kName = "hardswish";
  __device__ static auto value(auto at) {
    return at.x < -3 ? 0 : at.x > 3 ? at.x : at.x * (at.x + 3) / 6;
  }
  __device__ static auto gradient(auto at) {
    return at.x < -3 ? 0 : at.x > 3 ? at.dy : at.dy * (at.x / 3 + 0.5F);
  }
};

struct Sigmoid {
  static constexpr const char* kName = "sigmoid";
  __device__ static auto value(auto at) { return logistic(at.x); }
  __device__ static auto from_output(auto at) { return at.dy * (at.x * (1 - at.x)); }
  __device__ static auto gradient(auto at) { return from_output(decltype(at){value(at), at.dy}); }
};

struct Tanh {
  static constexpr const char* kName = "tanh";
  __device__ static auto value(auto at) { return std::tanh(at.x); }
  __device__ static auto from_output(auto at) { return at.dy * (1 - at.x * at.x); }
  __device__ static auto gradient(auto at) { return from_output(decltype(at){value(at), at.dy}); }
};

struct Silu {
  static constexpr const char* kName = "silu";
  __device__ static auto value(auto at) { return at.x * logistic(at.x); }
  __device__ static auto gradient(auto at) {
    const auto share = logistic(at.x);
    return at.dy * (share * (1 + at.x * (1 - share)));
  }
};

constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;
constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kCubicWeight = 0.044715;

// x * (1 + c) / 2, where c is the curve.
template <class Curve>
struct Gelu {
  static constexpr const char* kName = Curve::kName;
  __device__ static auto value(auto at) { return at.x / 2 * (1 + Curve::at(at.x)); }
  __device__ static auto gradient(auto at) {
    const auto curve = Curve::at(at.x);
    return at.dy * ((1 + curve + at.x * Curve::slope(at.x, curve)) / 2);
  }
};

struct ErfCurve {
  static constexpr const char* kName = "gelu";
  template <class Real>
  __device__ static Real at(Real x) {
    return std::erf(x * Real(kRootOfHalf));
  }
  template <class Real>
  __device__ static Real slope(Real x, Real /*curve*/) {
    return Real(kRootOfTwoOverPi) * std::exp(-x * x / 2);
  }
};

struct TanhCurve {
  static constexpr const char* kName = "gelu:tanh";
  template <class Real>
  __device__ static Real at(Real x) {
    return std::tanh(Real(kRootOfTwoOverPi) * (x + Real(kCubicWeight) * x * x * x));
  }
  template <class Real>
  __device__ static Real slope(Real x, Real curve) {
    return (1 - curve * curve) * Real(kRootOfTwoOverPi) * (1 + Real(3 * kCubicWeight) * x * x);
  }
};

template <class... Functions>
struct List {
  static std::vector<std::string> names() { return {Functions::kName...}; }

  template <class Visit>
  __device__ static void with(int chosen, Visit visit) {
    int index = 0;
    ((index++ == chosen ? visit(Functions{}) : void()), ...);
  }
};

using All = List<Relu, LeakyRelu, Elu, Softplus, Hardswish, Sigmoid, Tanh, Silu, Gelu<ErfCurve>,
                 Gelu<TanhCurve>>;

template <class Function>
constexpr bool kHasFromOutput = requires(Point<float> at) {
  Function::from_output(at);
};

template <class Real>
struct Choice {
  int function;
  Real p, q;
};

// swiglu is silu with an `up`, which every other activation leaves absent.
template <class T>
struct Forward {
  using Real = Compute<T>;
  using Vector = typename Team<T>::Vector;

  __device__ void run(const Team<T>& team) const {
    team.for_each_step([&](auto& step) {
      const Vector input = x[0].get(step), factor = up[0].get(step, 1);
      Vector output = 0;
      All::with(choice.function, [&](auto function) {
        output = Vector::from([&](int place) {
          return decltype(function)::value(Point<Real>{input[place], 0, choice.p, choice.q});
        });
      });
      y[0].set(step, output * factor);
    });
  }

  Choice<Real> choice;
  Matrix<T> x, up, y;
};

template <class Vector>
__device__ Vector silu_of(const Vector& x) {
  return Vector::from([&](int place) { return Silu::value(Point<decltype(x[0])>{x[place]}); });
}

template <class T>
struct Backward {
  using Real = Compute<T>;
  using Vector = typename Team<T>::Vector;

  __device__ void run(const Team<T>& team) const {
    team.for_each_step([&](auto& step) {
      const Vector input = saved[0].get(step), upstream = dy[0].get(step);
      const Vector scaled = upstream * up[0].get(step, 1);
      const auto at = [&](int place) {
        return Point<Real>{input[place], scaled[place], choice.p, choice.q};
      };
      Vector output = 0;
      All::with(choice.function, [&](auto function) {
        using Function = decltype(function);
        if constexpr (kHasFromOutput<Function>) {
          if (receives_output) {
            output = Vector::from([&](int place) { return Function::from_output(at(place)); });
            return;
          }
        }
        output = Vector::from([&](int place) { return Function::gradient(at(place)); });
      });
      dx[0].set(step, output);
      if (dup.data != nullptr) dup[0].set(step, upstream * silu_of(input));
    });
  }

  Choice<Real> choice;
  bool receives_output;
  Matrix<T> dy, saved, up, dx, dup;
};

// The gradient of an input of swiglu that was broadcast. `up` is absent in its own.
template <class T>
struct BroadcastTerms {
  __device__ auto sums(const Team<T>& team) const {
    const Row<T> upstream = dy[team.row], from = gate[team.row], factor = up[team.row];
    return team.template sums<1>([&](auto& step, auto* terms) {
      const auto x = from.get(step), scaled = upstream.get(step) * factor.get(step, 1);
      const auto gradient = [&](int place) {
        return Silu::gradient(Point<Compute<T>>{x[place], scaled[place]});
      };
      *terms = up.data == nullptr ? scaled * silu_of(x) : Team<T>::Vector::from(gradient);
    });
  }

  Matrix<T> dy, gate, up;
};

template <class T>
Pass sum_broadcast(const plugin::Arguments& given, std::size_t input, device::Staging& staging) {
  const plugin::View& output = given.outputs[input];
  std::vector<bool> axes(given.dy.rank() - output.rank(), true);
  for (const std::int64_t extent : output.shape) axes.push_back(extent == 1);
  const Matrices rows(given.dy, axes);
  BroadcastTerms<T> terms{{rows, given.dy}, {rows, given.inputs[0]}};
  if (input == 0) terms.up = {rows, given.inputs[1]};
  return sum_pass(staging, rows, terms, SumOutputs<T, 1>{{{rows, output}}});
}

template <class Real>
Choice<Real> choose(const plugin::Arguments& given) {
  std::string name(given.op == "swiglu" ? Silu::kName : given.op);
  if (given.has("approximate") && given.text("approximate") == "tanh") name = TanhCurve::kName;
  const std::vector<std::string> names = All::names();
  Choice<Real> choice{static_cast<int>(std::ranges::find(names, name) - names.begin())};
  for (const char* attribute : {"negative_slope", "alpha", "beta"}) {
    if (given.has(attribute)) choice.p = static_cast<Real>(given.real(attribute));
  }
  if (given.has("threshold")) choice.q = static_cast<Real>(given.real("threshold"));
  return choice;
}

template <class T>
Pass prepare(const plugin::Arguments& given, device::Staging& staging) {
  const auto choice = choose<Compute<T>>(given);
  const bool is_gated = given.inputs.size() > 1;
  // All elements are one row, which is split among the blocks.
  const plugin::View& leader = given.is_backward ? given.dy : given.outputs[0];
  const Matrices all(leader, std::vector<bool>(leader.rank(), true));
  const RowPlan plan = all.plan(staging.device().multiprocessors);
  const Matrix<T> x(all, given.inputs[0]);
  const Matrix<T> up = is_gated ? Matrix<T>(all, given.inputs[1]) : Matrix<T>();
  if (!given.is_backward) return team_pass<T>(plan, Forward<T>{choice, x, up, {all, leader}});

  Backward<T> body{choice, given.receives_output(), {all, given.dy}, x, up};
  std::vector<Pass> passes;
  for (std::size_t input = 0; input < given.inputs.size(); ++input) {
    if (given.outputs[input].size() == leader.size()) {
      (input == 0 ? body.dx : body.dup) = Matrix<T>(all, given.outputs[input]);
    } else {
      passes.push_back(sum_broadcast<T>(given, input, staging));
    }
  }
  if (passes.size() < given.inputs.size()) passes.push_back(team_pass<T>(plan, body));
  return in_turn(passes);
}

}  // namespace activations

std::vector<std::string> activation_names() {
  std::vector<std::string> names = activations::All::names();
  std::erase(names, activations::TanhCurve::kName);
  names.emplace_back("swiglu");
  return names;
}

device::Work prepare_activation(const gradgate_call& call, device::Staging& staging) {
  const plugin::Arguments given = staging.mirror(plugin::Arguments(call));
  return {with_storage_type(plugin::float_type(call.dtype), [&](auto type) {
    return activations::prepare<typename decltype(type)::type>(given, staging);
  })};
}

}  // namespace gradgate::cuda
