// ONNX's operators in the catalogue's terms. Only names, settings and shapes change: nothing here
// computes an expected value.
#pragma once

#include "conformance/tests/onnx/node.hpp"

namespace gradgate::tests {

struct Translation {
  std::string op;
  Attributes attributes;
  Tensors inputs;
  Tensors outputs;  // The op's first ones; by default, the node's first.
};

bool has_counterpart(const std::string& type);

// Throws Inexpressible.
Translation translate(Node node);

}  // namespace gradgate::tests
