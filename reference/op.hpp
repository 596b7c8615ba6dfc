// The record of one op: all that the checks, generators and reports know of it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reference/attributes.hpp"
#include "reference/call.hpp"
#include "reference/exact.hpp"
#include "reference/recipe.hpp"
#include "reference/tensor.hpp"

namespace gradgate {

struct InputRule {
  std::string name;
  std::string description;
  Recipe plain_values;
  // Whether generators plant NaN, infinities and outliers in it.
  bool takes_special_values = false;
  bool is_list = false;
};

struct OutputRule {
  std::string name;
  std::string description;
  std::string may_overwrite;  // The input whose memory it may share, if any.
  bool is_list = false;
  // Its size depends on the data, so a backend asks for it through make_output, and the shape rule
  // gives only a placeholder.
  bool is_made = false;
};

struct OutputType : TensorType {
  bool is_defined = true;  // An undefined output is not compared, and may stay unwritten.
};

inline const OutputType kMadeOutput{{DType::u8, {0}}};  // The placeholder.

using TensorTypes = std::vector<TensorType>;

struct Axis {
  std::string name;
  bool is_reduced = false;  // Generators make these long, to strain accumulators.
  std::int64_t least = 0;   // The extents that generators draw.
  std::int64_t most = kMostElements;
  std::int64_t step = 1;  // From least on.

  // Whether it is narrowed to the extents that one kernel takes, and not only by the op's rules.
  bool is_constrained() const { return least > 1 || step > 1; }
};

using Extents = std::map<std::string, std::int64_t, std::less<>>;

// Values that differ from the plain ones, by input name.
struct Scenario {
  std::size_t weight;
  std::map<std::string, Recipe> recipes;
};

// A way to make valid inputs invalid.
struct Violation {
  std::string description;  // Completes "the backend accepted a call in which ...".
  // Any of these may do it.
  std::function<void(TensorTypes& inputs)> apply;
  Attributes attributes;                  // Put in place of those drawn.
  std::map<std::string, Recipe> recipes;  // Likewise, by input name.
  std::string flaw;                       // One word, for CaseSpace::compose.
};

// What composed inputs are made from. A case id names it.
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

// The valid cases, as plain data. Every choice of attributes and extents must be valid.
struct CaseSpace {
  // Choices that shape the inputs and that the op is not told of, such as a rank. They are drawn,
  // pinned and shrunk as attributes are, and the functions here find them among the attributes.
  std::vector<AttributeRule> settings;
  // If set, generators draw again until this holds.
  std::function<bool(DType, const Attributes&)> allows;
  // The free extents. The first input's axes come first and in order, for `--shape`.
  std::function<std::vector<Axis>(const Attributes&)> axes;
  std::function<TensorTypes(DType, const Attributes&, const Extents&)> input_types;
  std::function<std::vector<Scenario>(DType, const Attributes&)> scenarios;
  std::vector<Extents> model_layers;  // From real networks; an axis left out is 1.
  std::vector<Layer> timed_layers;    // Too large to draw. See ops/networks.cpp.
  std::vector<Violation> violations;
  // Moves drawn values into their domain, as indices into their range. It keeps equal elements
  // equal along a broadcast axis. As for derive, case ids depend on its exact bits.
  std::function<void(const Attributes&, Tensors& inputs)> confine;
  // Computes an input whose recipe is `derived`. Case ids depend on its exact bits, so it uses
  // only exactly rounded arithmetic in a fixed order, and never changes.
  std::function<Tensor(const Attributes&, const Tensors& inputs, std::size_t input)> derive;
  // For inputs that are whole files: makes them all, in place of input_types and recipes. Case ids
  // depend on its exact bytes, so what it gives for a content never changes.
  std::function<Tensors(DType, const Attributes&, const Content&, std::uint64_t key)> compose;
  bool is_dense_only = false;  // Strides, offsets and broadcasts are not valid.
  bool is_costly = false;      // The reference needs too much memory for millions of elements.
};

// What holds among a kernel's own outputs however ill-conditioned the case is.
struct Identity {
  std::string statement;
  std::string output;  // The one that a breach is reported on, and indexed by.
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
  // What the name stands for. A run draws only from these; a case folder may say otherwise.
  std::vector<DType> dtypes;
  std::map<std::string, std::vector<AttributeValue>> choices;
  // Upstream's further operands, which carry nothing to check.
  std::vector<std::string> ignored_inputs;
  std::vector<std::string> ignored_outputs;
};

// How the paths given to `run --input` become an op's inputs.
struct FileInputs {
  using ReadFile = std::function<std::string(const std::string& path)>;

  struct Loaded {
    Tensors inputs;
    std::map<std::string, std::string> paths;  // By the names in the exact reference's messages.
    std::vector<std::string> warnings;
  };

  std::string usage;  // The paths that it takes.
  std::function<Loaded(const Attributes&, const std::vector<std::string>& paths, const ReadFile&)>
      load;
};

inline constexpr double kUsualHeldScalars = 5;

struct Op {
  std::string name;
  std::string summary;
  // For `gradgate explain`.
  std::string formulas;
  std::string conventions;
  std::string bound;

  std::vector<DType> dtypes;
  std::vector<AttributeRule> attributes;
  std::vector<InputRule> inputs;  // The first has the op's type, unless it is a file.
  std::vector<OutputRule> outputs;
  std::vector<Alias> aliases;

  // The shape rule. Throws an InputError, naming the input, for any that the op must refuse.
  std::function<std::vector<OutputType>(const Attributes&, const TensorTypes& inputs)> infer;
  Mathematics mathematics;
  // If set, it judges in place of the mathematics, of which only a gradient's proof then needs any.
  ExactReference exact;
  std::vector<std::string> properties;  // What the exact reference holds a kernel's choices to.
  FileInputs files;
  CaseSpace cases;
  std::vector<Identity> identities;

  // For an output that is a plain sum of products of whole numbers (up to one power of two), the
  // largest that a partial sum can be in any order; 0 for a copy. If the kernel's type holds that
  // exactly, the output must be exact. Empty for any other output or data.
  std::function<std::optional<double>(const Attributes&, const Tensors& inputs, std::size_t output)>
      whole_number_reach;

  // For an op whose speed is that of the arithmetic and not of memory.
  std::function<double(const Attributes&, const TensorTypes& inputs)> multiply_adds;

  // The most that the mathematics holds at once, in judging scalars; a Sum counts as three. If
  // unset, kUsualHeldScalars for each element of each operand.
  std::function<double(const Attributes&, const TensorTypes& inputs)> held_scalars;

  std::optional<GradientLink> gradient;  // Set for a backward op.

  // These ignore letter case, and throw an InputError that suggests the nearest name.
  std::size_t input_index(std::string_view wanted) const;
  std::size_t output_index(std::string_view wanted) const;
  const AttributeRule& attribute_rule(std::string_view wanted) const;

  // Every attribute, in order: the given ones validated, the rest at their defaults.
  Attributes complete(const Attributes& given) const;

  // The attributes, and then the settings of its cases.
  std::vector<AttributeRule> drawn_rules() const;

  void require_dtype(DType dtype) const;
};

std::vector<std::int64_t> sizes_of(const std::vector<OutputType>& outputs);

}  // namespace gradgate
