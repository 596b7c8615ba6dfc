// The record of one op: its signature, its mathematics, and the cases that are drawn for it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reference/catalogue/exact.hpp"
#include "reference/numerics/call.hpp"
#include "reference/signatures/signature.hpp"

namespace gradgate {

namespace graph {
struct Graph;
}

struct FileReader;

struct Axis {
  std::string name;
  bool is_reduced = false;  // Generators make these long, to strain accumulators.
  std::int64_t least = 0;   // Generators draw extents from least to most.
  std::int64_t most = kMostElements;
  std::int64_t step = 1;  // Extents are least + k * step.
  bool is_drawn = true;   // Otherwise its extent is 2, unless `--shape` gives another.
  // For a batch or a head size: its extents where the other axes are long. Repeats weigh more.
  std::vector<std::int64_t> usual;
  std::vector<std::int64_t> listed;  // If any are, it has no others.

  static Axis batch(std::string name, bool is_reduced = false) {
    return {.name = std::move(name), .is_reduced = is_reduced, .usual = {1, 1, 2, 3}};
  }
  bool is_batch() const { return !usual.empty() && usual[0] == 1; }
  bool allows(std::int64_t extent) const;

  // Whether it is restricted to the extents that one kernel accepts, beyond the op's own rules.
  bool is_constrained() const { return least > 1 || step > 1 || !listed.empty(); }
};

using Extents = std::map<std::string, std::int64_t, std::less<>>;
using AxisNames = std::vector<std::string>;

// A product of axes, under a name that holds at every rank, for conditions such as triggers.
struct Measure {
  std::string name;
  AxisNames axes;
};

// Values that differ from the plain ones, by input name.
struct Scenario {
  std::size_t weight;
  std::map<std::string, Recipe> recipes;
};

// A way to make valid inputs invalid.
struct Violation {
  std::string description;  // Completes "the backend accepted a call in which ...".
  // Set any of the following to make the call invalid.
  std::function<void(TensorTypes& inputs)> apply;
  Attributes attributes;                  // Put in place of those drawn.
  std::map<std::string, Recipe> recipes;  // Likewise, by input name.
  std::string flaw;                       // One word, for FileReader::compose.
};

// What generated files are made from. A case id names it.
struct Content {
  Attributes settings;
  Extents extents;
  std::string flaw;  // That of a violation, or empty.
};

// A shape at which real networks call the op.
struct Layer {
  Extents extents;                  // An axis that is left out has extent 1.
  Attributes attributes;            // And settings. The others have their first choice.
  std::vector<std::string> absent;  // The optional inputs that are left out.
};

// The call that a user gave with their own reference. It is the first case.
struct Example {
  Extents extents;
  Attributes attributes;  // Those that differ from their first choice.
  // Of the forward's inputs, which are the last of any op's.
  Tensors values;
  std::vector<Shape> strides;
  bool is_alone = false;  // No other case may be run.
};

// The valid cases, as plain data. Every choice of attributes and extents must be valid.
struct CaseSpace {
  // Choices that shape the inputs and that the op is not told of, such as a rank. They are drawn,
  // pinned and shrunk as attributes are, and the functions here find them among the attributes.
  std::vector<AttributeRule> settings;
  // If set, generators draw again until this holds.
  std::function<bool(DType, const Attributes&)> allows;
  // The free extents. By default, the single axes of the signature's inputs.
  std::function<std::vector<Axis>(const Attributes&)> axes;
  // Those of the forward's first input, in order, for `--shape`. By default, the leading ones.
  std::function<AxisNames(const Attributes&)> first_axes;
  std::function<std::vector<Measure>(const Attributes&)> measures;
  // What the reference does beyond one step for each element, in such steps.
  std::function<double(const Attributes&, const Extents&)> further_work;
  // All that it does, for an op whose outputs' shapes are costly to find.
  std::function<double(DType, const Attributes&, const Extents&)> work;
  // If set, the op may refuse some extents, and generators then draw again.
  std::shared_ptr<const Example> example;
  // The inputs' shapes. By default they follow from the signature and the first input's axes.
  std::function<std::vector<Shape>(const Attributes&, const Extents&)> shapes;
  // Sets the types of inputs that follow from the others' types, once some are left out.
  std::function<void(const Attributes&, TensorTypes&)> complete_types;
  // The shapes of the items of the first input that is a list.
  std::function<std::vector<Shape>(const Attributes&, const Extents&)> items;
  std::function<std::vector<Scenario>(DType, const Attributes&)> scenarios;
  std::vector<Extents> model_layers;  // From real networks; an axis left out is 1.
  std::vector<Layer> timed_layers;    // Likewise, with attributes. See networks.cpp.
  std::vector<Violation> violations;
  // Maps drawn values into their domain, such as indices into their range. It must keep elements
  // equal along a broadcast axis. Case ids depend on its exact bits, so it must never change.
  std::function<void(const Attributes&, Tensors& inputs)> confine;
  // Computes an input whose recipe is `derived`. Case ids depend on its exact bits, so it uses
  // only exactly rounded arithmetic in a fixed order, and never changes.
  std::function<Tensor(const Attributes&, const Tensors& inputs, std::size_t input)> derive;
  bool is_dense_only = false;  // Strides, offsets and broadcasts are not valid.
  bool is_costly = false;      // The reference needs too much memory for millions of elements.
};

// A relation among a kernel's own outputs that must hold however ill-conditioned the case is.
struct Identity {
  std::string statement;
  std::string output;  // A failure is reported on this output, and residuals use its indices.
  // Reads the inputs and then the kernel's outputs, and sets residuals that should be zero in its
  // one output. It sets none where it does not apply.
  Mathematics residual;
};

// Where one input of a backward op comes from, in terms of the forward op.
struct Source {
  enum Kind : std::uint8_t { upstream_gradient, forward_input, forward_output };
  Kind kind;
  std::string name;  // Of the forward's input or output.
};

struct GradientLink {
  std::string forward;
  std::function<std::vector<Source>(const Attributes&)> sources;  // One for each input.
  std::vector<std::string> gradient_of;  // For each output, a forward input or "".
  // If set and false, a convention makes the backward something other than the derivative.
  std::function<bool(const Attributes&)> is_derivative;
};

// An upstream library's name for the op.
struct Alias {
  std::string name;
  // The types and attributes that the name implies. They restrict runs, but not case folders.
  std::vector<DType> dtypes;
  std::map<std::string, std::vector<AttributeValue>> choices;
  // Upstream's further operands, which carry nothing to check.
  std::vector<std::string> ignored_inputs;
  std::vector<std::string> ignored_outputs;
};

inline constexpr double kUsualHeldScalars = 5;

struct Op : Signature {
  explicit Op(const Signature& signature);
  explicit Op(std::string_view built_in_name);

  // For `gradgate explain`.
  std::string formulas;
  std::string conventions;
  std::string bound;

  std::vector<Alias> aliases;

  // The signature's outputs. Throws an InputError for inputs that the op must refuse.
  std::function<std::vector<OutputType>(const Attributes&, const TensorTypes& inputs)> infer;
  Mathematics mathematics;
  // Set for an op that is in no catalogue, so that a case's folder can hold its graph.
  std::function<std::shared_ptr<const graph::Graph>(const Attributes&, const Tensors& inputs)>
      saved_graph;
  // If set, outputs are judged by it, and `mathematics` is needed only to verify a gradient.
  ExactReference exact;
  std::shared_ptr<const FileReader> reader;          // Set for an op whose inputs are files.
  std::function<bool(const Attributes&)> is_random;  // Whether two right calls may differ.
  CaseSpace cases;
  std::vector<Identity> identities;

  // For an output that is a plain sum of products of whole numbers (up to one power of two), the
  // largest that a partial sum can be in any order; 0 for a copy. If the kernel's type holds that
  // exactly, the output must be exact. Empty for any other output or data.
  std::function<std::optional<double>(const Attributes&, const Tensors& inputs, std::size_t output)>
      largest_integer_sum;

  // The count of multiply-adds, for an op that is limited by arithmetic and not by memory.
  std::function<double(const Attributes&, const TensorTypes& inputs)> multiply_adds;

  bool convolves = false;
  // A rounded position reads other elements, so honest results in a narrow type lean towards 0.
  bool computes_positions = false;

  // The peak number of Bounded scalars that the mathematics holds; a Sum counts as three. If unset,
  // kUsualHeldScalars for each element of each operand.
  std::function<double(const Attributes&, const TensorTypes& inputs)> held_scalars;

  // What a kernel may hand from its forward to its backward, as an op of the forward's inputs.
  std::shared_ptr<const Op> saved;
  // For an op that compares: the value that a NaN acts as in a kernel that drops it, as fmax does.
  std::optional<double> dropped_nan;

  std::optional<GradientLink> gradient;  // Set for a backward op.
  std::size_t leading_upstreams = 0;     // For a gradient that is derived from a graph.

  OperandRule& input(std::string_view wanted) { return inputs[input_index(wanted)]; }

  // The attributes, and then the settings of its cases.
  std::vector<AttributeRule> drawn_rules() const;

  AxisNames first_axes(const Attributes& drawn) const;
  std::vector<Measure> measures(const Attributes& drawn) const;
  TensorTypes drawn_types(DType dtype, const Attributes& drawn, const Extents& extents) const;

  // About how long the reference takes, in steps of one element.
  double work(const Attributes& drawn, const Extents& extents, const TensorTypes& types) const;
};

std::vector<std::int64_t> sizes_of(const std::vector<OutputType>& outputs);

}  // namespace gradgate
