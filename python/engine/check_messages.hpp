// What Python's check() and the engine tell each other, beside the calls of the function.
#pragma once

#include "conformance/results/results.hpp"
#include "python/engine/caller.hpp"
#include "python/engine/function_op.hpp"
#include "reference/catalogue/graph_op.hpp"

namespace gradgate::python {

struct DescribedOp {
  Signature signature;
  std::vector<AttributeRule> settings;
  std::string backward;  // Empty if it has none.
  std::vector<std::string> gradients;
  std::vector<std::string> gradient_of;
  bool is_exact = false;  // Then a function returns all of its outputs, in order.
};

// The options have check()'s names.
struct CheckTask {
  std::string name, description;  // Of the function, and of its framework.
  Narrowing narrowing;
  Modes modes;
  std::vector<FurtherOutput> further_outputs;
  std::string plugin;        // Its path, if the kernel is one.
  bool is_matching = false;  // See CallerBackend.
  int crash_log = -1;        // A descriptor, for saying on which call Python died.

  std::vector<std::string> ops, dtypes, attributes;
  ConstraintText takes;
  std::optional<std::string> case_id;
  std::string level, arithmetic, products, functions, out, baseline;
  std::string replay;  // See Invocation::python_call.
  std::optional<std::int64_t> cases;
  std::optional<double> time;
  std::uint64_t seed = 0;
  double timeout = 0;
  bool strict = false, update_baseline = false, shrink = true, isolate = false;
};

struct CheckProgress {
  std::int64_t cases = 0, failures = 0;
  std::optional<std::int64_t> planned;
  std::int64_t variations = 0;  // Above 0 once it is shrinking.
};

struct RecordQuery {
  Attributes attributes;
  TensorTypes types;
  Tensors values;  // None, if any will do.
};

struct Recording {
  std::string graph;
  std::string refusal;  // What the reference raised.
  bool is_for_one_case = false;
};

struct FoundInput {
  std::string name;
  Tensor values;  // In f32, if NumPy lacks the type.
  Shape strides;
  std::int64_t offset = 0;
  DType dtype = DType::f32;
};

struct CheckFinding {
  Finding finding;
  DType dtype = DType::f32;
  std::vector<std::string> trigger;
  Attributes attributes;
  std::vector<FoundInput> inputs;
  bool is_further = false;  // It is of the same fault as the finding before it.
};

struct CheckGroup {
  std::string op;
  DType dtype = DType::f32;
  std::string extents;     // In words.
  std::string arithmetic;  // See Group.
  std::vector<std::string> layouts, values, options;
  double worst_error = 0;  // See Group.
};

struct CheckOutcome {
  bool passed = false;
  Attributes counts;  // By verdict.
  std::vector<CheckGroup> groups;
  std::vector<std::string> unchecked;
  std::vector<CheckFinding> findings;
  std::vector<std::string> known;  // The reasons of the baseline's entries that cover a failure.
};

wire::Schema with_check_messages(wire::Schema schema);

// The graphs that Python records of a reference.
GraphSource recorded_by(Caller& caller);

// Runs the task on these ops, and sends the result.
void run_check(Caller& caller, const Catalogue& ops, const CheckTask& task);

}  // namespace gradgate::python

namespace gradgate::wire {

GRADGATE_ENUM(Verdict, imprecise, fail)
GRADGATE_ENUM(Check, value, exact, gradient, identity, memory, determinism, rejection, crash,
              timeout, range, type)
GRADGATE_MESSAGE(OperandRule, it.name, it.is_optional, it.announced_by)
GRADGATE_MESSAGE(AttributeRule, it.name, it.torch_name, it.default_value, it.is_opt_in)
GRADGATE_MESSAGE(Signature, it.name, it.inputs, it.outputs, it.attributes)
GRADGATE_MESSAGE(python::DescribedOp, it.signature, it.settings, it.backward, it.gradients,
                 it.gradient_of, it.is_exact)
GRADGATE_MESSAGE(python::Narrowing, it.absent_inputs, it.present_inputs)
GRADGATE_MESSAGE(python::Modes, it.grad_modes, it.backward_freezes)
GRADGATE_MESSAGE(python::FurtherOutput, it.name, it.op_dtype, it.stored)
GRADGATE_MESSAGE(python::CheckTask, it.name, it.description, it.narrowing, it.modes,
                 it.further_outputs, it.is_matching, it.crash_log, it.ops, it.dtypes, it.attributes,
                 it.takes, it.case_id, it.level, it.arithmetic, it.out, it.cases, it.time, it.seed,
                 it.strict, it.plugin, it.baseline, it.update_baseline, it.replay, it.products,
                 it.functions, it.timeout, it.shrink, it.isolate)
GRADGATE_MESSAGE(python::CheckProgress, it.cases, it.failures, it.planned, it.variations)
GRADGATE_MESSAGE(python::RecordQuery, it.attributes, it.types, it.values)
GRADGATE_MESSAGE(python::Recording, it.graph, it.refusal, it.is_for_one_case)
GRADGATE_MESSAGE(Mismatch, it.index, it.got, it.expected, it.bound)
GRADGATE_MESSAGE(Evidence, it.output, it.message, it.worst)
GRADGATE_MESSAGE(Finding, it.op, it.verdict, it.check, it.evidence, it.case_id, it.diagnosis)
GRADGATE_MESSAGE(python::FoundInput, it.name, it.values, it.strides, it.offset, it.dtype)
GRADGATE_MESSAGE(python::CheckFinding, it.finding, it.dtype, it.trigger, it.attributes, it.inputs,
                 it.is_further)
GRADGATE_MESSAGE(python::CheckGroup, it.op, it.dtype, it.extents, it.layouts, it.values, it.options,
                 it.arithmetic, it.worst_error)
GRADGATE_MESSAGE(python::CheckOutcome, it.passed, it.counts, it.groups, it.unchecked, it.findings,
                 it.known)

}  // namespace gradgate::wire
