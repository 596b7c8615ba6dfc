// Turns an op of the catalogue into the op that one Python function computes under autograd.
#pragma once

#include <string>
#include <vector>

#include "conformance/results/results.hpp"
#include "reference/catalogue/catalogue.hpp"
#include "reference/catalogue/graph_op.hpp"
#include "reference/ops/family/autograd.hpp"

namespace gradgate::python {

// An output after the first that the function returns.
struct FurtherOutput {
  std::string name;
  DType op_dtype = DType::f32;  // In the cases of this type.
  DType stored = DType::f32;
};

// The ways to call one function under autograd. Each choice is an attribute of the case, so it is
// drawn, shrunk, named in a trigger and kept in the id as any other is. _modes.py reads them.
//
//   grad_mode           forward: inference, training or no_grad
//   NAME.requires_grad  both, where the op differentiates several inputs
//   further_outputs     forward: whether the outputs after the first are judged
//
// With every default, no input of the forward requires a gradient, and all of the backward's do.
struct Modes {
  std::vector<std::string> grad_modes;  // To draw from. None for a framework with no autograd.
  bool backward_freezes = false;        // Whether it can compute only some of the gradients.
};

// Takes a forward and its backward. The gradient of a frozen input becomes undefined.
void add_modes(Catalogue& pair, const Modes& modes, const std::vector<std::string>& absent_inputs);

// Makes outputs after the first undefined, except `returned` in cases that set further_outputs.
void choose_outputs(Op& forward, const std::vector<FurtherOutput>& returned);

// Used instead of choose_outputs: keeps every output, with inputs that make all statistics differ.
void prepare_for_matching(Op& forward);

// The gradient of the op's gradient, from the graphs of its first output. It takes ddNAME for each
// input with a gradient, dy and the inputs, and gives ddy and dNAME.
Op second_order_of(const Op& forward, GraphSource source);
inline std::string second_order_name(const Op& forward) { return forward.name + "_grad_grad"; }

struct Narrowing {
  std::vector<std::string> absent_inputs;   // Optional inputs that the function lacks.
  std::vector<std::string> present_inputs;  // Optional inputs that the function requires.
};

// Keeps the cases that the function takes, and no invalid ones: it is not asked to refuse those.
void narrow(Op& op, const Narrowing& narrowing);

}  // namespace gradgate::python
