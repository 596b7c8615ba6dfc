// Runs a session whose backend is a Python function in the calling process.

#include <unistd.h>

#include <chrono>

#include "conformance/results/faults.hpp"
#include "conformance/session/session.hpp"
#include "conformance/workers/locate.hpp"
#include "python/engine/check_messages.hpp"
#include "python/engine/function_op.hpp"
#include "reference/numerics/evaluate.hpp"
#include "reports/wording.hpp"

namespace gradgate::python {
namespace {

// The function runs in the user's process, unless Python isolates it and keeps the time itself.
class CallerBackend : public Backend {
 public:
  // With task.is_matching, outputs are prefilled with the reference's values and nothing is judged.
  // Python compares them with the function's results to learn which result is which output.
  CallerBackend(Caller& caller, const Catalogue& pair, const CheckTask& task)
      : caller_(caller), pair_(pair), task_(task) {
    caller_.tell(Request::renew, arena().file());
    caller_.receive<int>();  // It has then opened the arena, through /proc.
  }

  const std::string& description() const override { return task_.description; }

  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    caller_.tell(Request::declare, wire::DeclarationQuery{op, dtype});
    return caller_.receive<std::optional<Declaration>>();
  }

  Answer run(const Frame& frame, double timeout_seconds) override {
    if (is_spoilt_) throw Interrupted();
    const Op& op = *find_op(pair_, frame.op).op;
    TensorTypes types;
    for (const OperandFrame& input : frame.inputs) types.push_back(input.type);
    const std::vector<OutputType> outputs = op.infer(frame.attributes, types);
    if (task_.is_matching) write_reference(op, frame, outputs);

    Frame asked = frame;  // With only the outputs that are judged.
    std::erase_if(asked.outputs, [&](const OperandFrame& output) {
      return !outputs[op.output_index(output.name)].is_defined;
    });
    caller_.tell(Request::run, asked, timeout_seconds);
    try {
      auto answer = caller_.receive<Answer>();
      is_spoilt_ = answer.has_spoilt_process && !task_.isolate;
      return answer;
    } catch (const CallerGone&) {
      explain_death(frame);
      throw;
    }
  }

  void restart() override { caller_.tell(Request::restart); }

 private:
  void write_reference(const Op& op, const Frame& frame, const std::vector<OutputType>& types) {
    std::byte* memory = arena().reserve(frame.arena_size);
    Tensors inputs;
    for (const OperandFrame& input : frame.inputs) {
      inputs.push_back(gather(input.type, input.strides, memory + input.data));
    }
    const ErrorModel model =
        ErrorModel::of(Precision::of(frame.dtype, Arithmetic::wide), Bound::expected, {}, false);
    const auto estimates = evaluate_whole(
        op.mathematics, {frame.attributes, inputs, frame.dtype, model}, sizes_of(types));
    for (std::size_t output = 0; output < types.size(); ++output) {
      Tensor right(types[output]);
      for (std::int64_t index = 0; index < right.size(); ++index) {
        right.set(index, estimates[output][index].value);
      }
      scatter(right, frame.outputs[output].strides, memory + frame.outputs[output].data);
    }
  }

  // A crashing kernel kills Python, so only this process can report which call it was.
  void explain_death(const Frame& frame) const {
    std::string text =
        "\ngradgate: Python ended during " + frame.op + " in " + name_of(frame.dtype);
    for (const auto& [name, value] : frame.attributes) {
      text += ", " + name + "=" + attribute_text(value);
    }
    for (const OperandFrame& input : frame.inputs) {
      text += "\n  " + input.name + ": shape " + shape_text(input.type.shape) + ", strides " +
              shape_text(input.strides);
    }
    text += "\nWith isolate=True, a crash is contained and shrunk.\n";
    [[maybe_unused]] const ssize_t written = write(task_.crash_log, text.data(), text.size());
  }

  Caller& caller_;
  const Catalogue& pair_;
  const CheckTask& task_;
  bool is_spoilt_ = false;  // Every further call would fail, whatever its case.
};

DescribedOp describe(const Catalogue& pair) {
  const Op& backward = pair.back();
  if (!backward.gradient)
    return {.signature = pair.front(),
            .settings = pair.front().cases.settings,
            .is_exact = static_cast<bool>(pair.front().exact)};
  DescribedOp described{
      pair.front(), pair.front().cases.settings, backward.name, {}, backward.gradient->gradient_of};
  for (const OperandRule& output : backward.outputs) described.gradients.push_back(output.name);
  return described;
}

SessionOptions options_of(const CheckTask& task) {
  SessionOptions options;
  options.selection = {task.ops, {}, "", task.attributes, task.takes};
  options.selection.add_dtypes(task.dtypes);
  options.level = parse_level(task.level);
  options.seed = task.seed;
  options.cases = task.cases;
  options.seconds = task.time;
  options.seconds_cover_all = true;
  options.investigates = task.shrink;
  options.gate.timeout_seconds = task.timeout;
  options.gate.set_arithmetic({task.arithmetic, task.products, task.functions});
  options.gate.is_for_python = true;
  options.strict = task.strict;
  options.out = task.out;
  options.invocation.python_call = task.replay;
  options.baseline_file = task.baseline;
  options.updates_baseline = task.update_baseline;
  return options;
}

CheckFinding finding_for_python(const Finding& finding, const Trial& trial) {
  const Case& description = trial.description;
  CheckFinding found{finding, description.dtype, texts_of(finding.trigger), description.attributes};
  for (std::size_t input = 0; input < trial.inputs.size(); ++input) {
    const Layout& layout = description.inputs[input].layout;
    const Tensor& own = trial.inputs[input];
    found.inputs.push_back(
        {description.op->inputs[input].name,
         is_in_numpy(own.dtype()) ? own : Tensor({DType::f32, own.shape()}, own.values()),
         layout.strides, layout.offset, own.dtype()});
  }
  return found;
}

std::vector<std::string> kinds_of(const Reached::Kinds& kinds, const char* separator) {
  std::vector<std::string> texts;
  for (const auto& [name, some] : kinds) {
    for (const std::string& one : some) texts.push_back(name + separator + one);
  }
  return texts;
}

CheckOutcome outcome_of(const Report& report) {
  const Results& results = report.results;
  if (!results.errors.empty()) throw InputError(results.errors.front());
  if (!report.write_error.empty()) throw InputError(report.write_error);
  CheckOutcome outcome{.passed = exit_status(results) == kConforms, .unchecked = results.unchecked};
  const Counts counts = results.summary();
  for (const Verdict verdict : kVerdicts) outcome.counts.set(name_of(verdict), counts[verdict]);
  for (const Verdict verdict : kCountedApart) outcome.counts.set(name_of(verdict), counts[verdict]);
  for (const Group& group : results.groups) {
    const Reached& reached = group.reached;
    outcome.groups.push_back(
        {group.op, parse_dtype(group.dtype), reached.extents.empty() ? "" : extents_text(reached),
         group.arithmetic, kinds_of(reached.layouts, " "), kinds_of(reached.values, " "),
         kinds_of(reached.options, "="), group.worst_error});
  }
  for (const Finding& finding : results.findings) {
    if (!finding.known.empty() && std::ranges::count(outcome.known, finding.known) == 0)
      outcome.known.push_back(finding.known);
  }
  for (const std::vector<const Finding*>& fault : faults_of(results.findings)) {
    for (const Finding* finding : fault) {
      const auto found = std::ranges::find(report.cases, finding - results.findings.data(),
                                           &Report::Unsaved::finding);
      if (found == report.cases.end()) continue;
      outcome.findings.push_back(finding_for_python(*finding, found->contents.trial));
      outcome.findings.back().is_further = finding != fault.front();
    }
  }
  return outcome;
}

}  // namespace

wire::Schema with_check_messages(wire::Schema schema) {
  schema.add<RecordQuery>("record").add<Recording>("recording").add<int>("arena");
  return schema.add<CheckProgress>("progress").add<double>("timeout").add<CheckOutcome>("result");
}

GraphSource recorded_by(Caller& caller) {
  return [&caller](const Attributes& attributes, const TensorTypes& types, const Tensors* values) {
    caller.tell(Request::record,
                RecordQuery{attributes, types, values == nullptr ? Tensors() : *values});
    const auto recording = caller.receive<Recording>();
    if (!recording.refusal.empty()) throw InputError(recording.refusal);
    graph::Graph graph =
        with_context("the reference's graph", [&] { return graph::parse_graph(recording.graph); });
    graph.is_for_one_case = recording.is_for_one_case;
    return std::make_shared<const graph::Graph>(std::move(graph));
  };
}

void run_check(Caller& caller, const Catalogue& ops, const CheckTask& task) {
  SessionOptions options = options_of(task);
  options.backends = {
      task.plugin.empty()
          ? BackendSource{task.name,
                          [&] { return std::make_unique<CallerBackend>(caller, ops, task); }}
          : backend_in_worker(task.plugin, {options.gate.memory_limit})};
  options.progress = [&, told = std::chrono::steady_clock::now()](const Progress& now) mutable {
    const auto time = std::chrono::steady_clock::now();
    if (time - told < std::chrono::milliseconds(100) && now.variations != 1) return;
    told = time;
    caller.tell(Request::progress, CheckProgress{now.counts.total(), now.counts[Verdict::fail],
                                                 now.planned, now.variations});
  };
  const Session session(ops, options);
  caller.tell(Request::result,
              outcome_of(task.case_id ? session.replay(*task.case_id, 1) : session.run()));
}

void serve_check(Caller& caller, wire::Schema schema) {
  schema.add<std::string>("name").add<DescribedOp>("op").add<CheckTask>("task");
  caller.tell(with_check_messages(schema).text());
  const NamedOp named = find_op(built_in_catalogue(), caller.receive<std::string>());
  if (named.alias != nullptr) {
    throw InputError(named.alias->name + " is an alias; name " + named.op->name);
  }
  Catalogue pair = under_autograd(built_in_catalogue(), *named.op);
  caller.tell(Request::op, describe(pair));

  const auto task = caller.receive<CheckTask>();
  for (Op& op : pair) narrow(op, task.narrowing);
  std::optional<Op> second;
  if (std::ranges::count(task.ops, second_order_name(pair.front())) > 0) {
    second = second_order_of(pair.front(), recorded_by(caller));
  }
  add_modes(pair, task.modes, task.narrowing.absent_inputs);
  task.is_matching ? prepare_for_matching(pair.front())
                   : choose_outputs(pair.front(), task.further_outputs);
  if (second) pair.push_back(std::move(*second));
  run_check(caller, pair, task);
}

}  // namespace gradgate::python
