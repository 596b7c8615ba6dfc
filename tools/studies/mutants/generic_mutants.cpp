// Measures how many generic mutants a run catches. Each is the cpu backend with one output spoiled
// in a random region, under a random conjunction of conditions.
//
//   generic_mutants [--op GLOBS] [--dtype TYPES] [--mutants N] [--mutant-seed N] [--jobs N]
//                   [--seed N] [--level LEVEL] [--cases N]
//
// --mutants is for each op and type. --mutant-seed chooses the mutants, and --seed the cases.

#include <fmt/core.h>

#include <future>
#include <map>
#include <thread>

#include "conformance/workers/locate.hpp"
#include "conformance/workers/plugin.hpp"
#include "tools/studies/mutants/arguments.hpp"
#include "tools/studies/mutants/conditions.hpp"
#include "tools/studies/mutants/damage.hpp"
#include "tools/studies/mutants/mutant_run.hpp"

namespace gradgate {
namespace {

struct Fault {
  const Op* op;
  DType dtype;
  std::uint64_t number;
  std::size_t output;
  Region region;
  Damage damage;
  std::vector<CallCondition> conditions;

  std::string text() const {
    std::vector<std::string> parts;
    for (const CallCondition& condition : conditions) parts.push_back(condition.text);
    return fmt::format("{} {} #{}: {} {} in {}, when {}", op->name, name_of(dtype), number,
                       op->outputs[output].name, damage.text, region.text, join(parts, "; "));
  }
};

// How far a run got with a fault.
enum class Reach : std::uint8_t { never_met, met, changed, caught };

std::string text_of(Reach reach) {
  constexpr std::array kNames = {"conditions never met", "met, but no number changed",
                                 "changed numbers, and passed", "caught"};
  return kNames[static_cast<std::size_t>(reach)];
}

Fault draw_fault(const Op& op, DType dtype, const Declaration& declaration, std::uint64_t seed,
                 std::uint64_t number) {
  constexpr int kMostTries = 10000;
  Random random(random_bits(stream_key(seed, op.name + " " + name_of(dtype)), number));
  const std::size_t count = random.between(1, 3);
  for (int attempt = 0; attempt < kMostTries; ++attempt) {
    const std::optional<Witness> witness = draw_witness(random, op, dtype);
    if (!witness) continue;
    const std::size_t output = random.index_in(witness->outputs);
    const OutputType& type = witness->outputs[output];
    const Damage damage = draw_damage(random);
    // A lone element is its own neighbour.
    const std::int64_t fewest = damage.of(1, 1) == 1 ? 2 : 1;
    if (!type.is_defined || !is_real(type.dtype) || element_count(type.shape) < fewest) continue;
    std::vector<CallCondition> conditions = draw_conditions(random, *witness, declaration, count);
    if (conditions.empty()) continue;
    return {
        &op, dtype, number, output, draw_region(random, type.shape), damage, std::move(conditions)};
  }
  throw std::runtime_error("found no valid call of " + op.name + " to build a mutant on");
}

Plugin open_cpu() { return {load_plugin(library_directory() / "backends" / "cpu.so"), ""}; }

class GenericMutant : public Mutant {
 public:
  explicit GenericMutant(const Fault& fault) : fault_(fault) {}

  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    return cpu_.declare(op, dtype);
  }

  Answer run(const Frame& frame, std::byte* arena, double, bool& is_changed) override {
    const bool is_met =
        is_valid_call(frame) &&
        std::ranges::all_of(fault_.conditions, [&](auto& one) { return one.holds(frame, arena); });
    Answer answer = cpu_.run(frame, arena);
    if (!is_met || answer.status != Answer::ok) return answer;
    reach = std::max(reach, Reach::met);
    const OperandFrame& output = frame.outputs[fault_.output];
    Tensor values = gather(output.type, output.strides, arena + output.data);
    if (!spoil(values, fault_.region, fault_.damage)) return answer;
    scatter(values, output.strides, arena + output.data);
    reach = Reach::changed;
    is_changed = true;
    return answer;
  }

  Reach reach = Reach::never_met;

 private:
  // A valid call of the fault's op that defines its output. Gradient checks call the forward too.
  bool is_valid_call(const Frame& frame) const {
    if (frame.op != fault_.op->name) return false;
    TensorTypes types;
    for (const OperandFrame& input : frame.inputs) types.push_back(input.type);
    try {
      return fault_.op->infer(frame.attributes, types)[fault_.output].is_defined;
    } catch (const InputError&) {
      return false;
    }
  }

  const Fault& fault_;
  Plugin cpu_ = open_cpu();
};

bool is_tensor_op(const Op& op) {
  const auto is_plain = [](const OperandRule& one) { return !one.is_list && !one.is_made; };
  return !op.reader && std::ranges::all_of(op.inputs, is_plain) &&
         std::ranges::all_of(op.outputs, is_plain);
}

std::vector<Fault> draw_faults(const Selection& selection, std::uint64_t count,
                               std::uint64_t seed) {
  Plugin cpu = open_cpu();
  std::vector<Fault> faults;
  for (const SelectedOp& group : select(built_in_catalogue(), selection)) {
    const std::optional<Declaration> declaration = cpu.declare(group.op->name, group.dtype);
    if (!declaration || !is_tensor_op(*group.op) || !is_real(group.dtype)) continue;
    for (std::uint64_t number = 0; number < count; ++number)
      faults.push_back(draw_fault(*group.op, group.dtype, *declaration, seed, number));
  }
  if (faults.empty()) throw InputError("no mutant was selected");
  return faults;
}

std::vector<Reach> try_faults(const std::vector<Fault>& faults, const RunOptions& options,
                              std::uint64_t job_count) {
  std::vector<Reach> reaches(faults.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < faults.size(); index = next++) {
      const Fault& fault = faults[index];
      GenericMutant mutant(fault);
      const bool has_failed = first_failure(mutant, *fault.op, fault.dtype, options).has_value();
      if (has_failed && mutant.reach != Reach::changed)
        throw std::runtime_error("the unspoiled " + fault.op->name + " fails");
      reaches[index] = has_failed ? Reach::caught : mutant.reach;
    }
  };
  std::vector<std::future<void>> jobs(std::clamp<std::size_t>(job_count, 1, faults.size()));
  for (std::future<void>& job : jobs) job = std::async(std::launch::async, work);
  for (std::future<void>& job : jobs) job.get();
  return reaches;
}

struct Score {
  int caught = 0;
  int total = 0;

  void add(Reach reach) {
    caught += reach == Reach::caught ? 1 : 0;
    ++total;
  }

  void print(const std::string& title) const {
    fmt::print("{:<26}{:>5} of {:>5} caught ({:.1f}%)\n", title, caught, total,
               100.0 * caught / total);
  }
};

void report(const std::vector<Fault>& faults, const std::vector<Reach>& reaches) {
  Score all;
  std::map<std::size_t, Score> by_count;
  std::map<std::string, Score> by_kind;
  for (std::size_t index = 0; index < faults.size(); ++index) {
    const Fault& fault = faults[index];
    const Reach reach = reaches[index];
    if (reach != Reach::caught) fmt::print("{} [{}]\n", fault.text(), text_of(reach));
    all.add(reach);
    by_count[fault.conditions.size()].add(reach);
    for (const CallCondition& condition : fault.conditions) by_kind[condition.kind].add(reach);
  }
  for (const Reach reach : {Reach::never_met, Reach::met, Reach::changed})
    fmt::print("{} survivors: {}\n", std::ranges::count(reaches, reach), text_of(reach));
  for (const auto& [count, score] : by_count) score.print(fmt::format("conditions: {}", count));
  for (const auto& [kind, score] : by_kind) score.print("with " + kind);
  all.print("all");
}

}  // namespace
}  // namespace gradgate

int main(int count, char** words) {
  using namespace gradgate;
  try {
    const StudyArguments arguments(count, words, {"--mutants", "--mutant-seed", "--jobs"});
    const RunOptions options = arguments.run_options("f32");
    const std::vector<Fault> faults = draw_faults(
        options.selection, arguments.number("--mutants", 10), arguments.number("--mutant-seed", 1));
    const std::uint64_t jobs = arguments.number("--jobs", std::thread::hardware_concurrency());
    report(faults, try_faults(faults, options, jobs));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "generic_mutants: {}\n", error.what());
    return 2;
  }
}
