#include "gradgate/conformance.hpp"

#include <algorithm>
#include <cstdlib>
#include <ostream>

#include "conformance/api/kernels_backend.hpp"
#include "conformance/files/files.hpp"
#include "conformance/search/selection.hpp"
#include "conformance/session/session.hpp"
#include "conformance/workers/locate.hpp"
#include "reference/core/errors.hpp"
#include "reports/reports.hpp"
#include "reports/wording.hpp"

namespace gradgate {
namespace {

// Holds a case id, which the test of its op and type then runs alone.
constexpr const char* kCaseVariable = "GRADGATE_CASE";
constexpr int kReplayTries = 100;  // For a failure that comes and goes.

struct TestedBackend {
  BackendSource backend;
  bool is_in_process = false;
};

SessionOptions session_options_of(const ConformanceOptions& options, const BackendSource& backend) {
  if (options.cases.value_or(1) < 1) throw InputError("cases must be at least 1");
  if (!(options.timeout > 0)) throw InputError("timeout must be positive");
  SessionOptions settings{{}, {backend}};
  settings.level = parse_level(options.level);
  settings.seed = options.seed;
  settings.cases = options.cases;
  settings.gate = {.allows_liberties = options.allow_declared, .timeout_seconds = options.timeout};
  settings.gate.set_arithmetic({options.arithmetic, options.products, options.functions});
  settings.strict = options.strict;
  settings.invocation = {library_directory().parent_path().parent_path() / "bin" / "gradgate"};
  return settings;
}

ConformanceResult failure(const std::string& message) { return {false, printable(message) + "\n"}; }

// Reports bad options as a failing test, since throwing would crash test discovery.
ConformanceTest failing_test(const std::string& message) {
  return {"options", [message](const auto&) { return failure(message); }};
}

// The gradgate program cannot load kernels that are linked into this one, so replay with this one.
void replay_through_this_program(const std::vector<std::string>& arguments, Results& results) {
  std::error_code ignored;
  std::string command =
      shell_word(std::filesystem::read_symlink("/proc/self/exe", ignored).string());
  for (const std::string& argument : arguments) command += " " + shell_word(argument);
  for (Finding& finding : results.findings) {
    finding.replay = kCaseVariable + ("=" + shell_word(finding.case_id)) + " " + command;
  }
}

ConformanceTest test_of(const SelectedOp& selected, const TestedBackend& tested,
                        SessionOptions settings) {
  // Keep the name that the user gave, since an alias restricts the op's cases.
  const bool has_one_name = selected.patterns.size() == 1 &&
                            selected.patterns[0].find_first_of("*?[") == std::string::npos;
  settings.selection = {{has_one_name ? selected.patterns[0] : selected.op->name},
                        {selected.dtype}};
  const std::string in_id = ":" + selected.op->name + ":" + name_of(selected.dtype) + ":";

  const auto check = [=](const std::vector<std::string>& arguments) -> ConformanceResult {
    const char* variable = std::getenv(kCaseVariable);
    const std::string id = variable == nullptr ? "" : variable;
    if (!id.empty() && id.find(in_id) == std::string::npos) {
      return failure(std::string("not checked: ") + kCaseVariable + " is no case of this test");
    }
    try {
      const Session session(built_in_catalogue(), settings);
      Results results = (id.empty() ? session.run() : session.replay(id, kReplayTries)).results;
      if (!id.empty())
        results.notes.push_back(std::string("only the case in ") + kCaseVariable + " was run");
      if (tested.is_in_process) replay_through_this_program(arguments, results);
      return {exit_status(results) == kConforms, terminal_report(results, false)};
    } catch (const InputError& error) {
      return failure(error.what());
    }
  };
  return {selected.op->name + "_" + name_of(selected.dtype), check};
}

std::vector<ConformanceTest> tests_of(const std::vector<SelectedOp>& selected_ops,
                                      const TestedBackend& tested,
                                      const ConformanceOptions& options) {
  const std::vector<std::string> absent = unmatched(selected_ops, {options.ops, options.dtypes});
  if (!absent.empty()) throw InputError("no test matches " + join(absent, ", "));
  if (selected_ops.empty()) throw InputError("there is no kernel to test");
  const SessionOptions settings = session_options_of(options, tested.backend);
  std::vector<ConformanceTest> tests;
  for (const SelectedOp& selected : selected_ops)
    tests.push_back(test_of(selected, tested, settings));
  return tests;
}

std::ptrdiff_t count_kernels(const Kernels& kernels, const Op& op, DType dtype) {
  return std::ranges::count_if(
      kernels, [&](const KernelEntry& one) { return one.op == op.name && one.dtype == dtype; });
}

void validate(const Kernels& kernels) {
  for (const KernelEntry& kernel : kernels) {
    const Op& op = *find_op(built_in_catalogue(), kernel.op).op;
    if (kernel.op != op.name) throw InputError("name the kernel " + op.name + ", not " + kernel.op);
    op.require_dtype(kernel.dtype);
    if (count_kernels(kernels, op, kernel.dtype) > 1) {
      throw InputError(op.name + " has more than one kernel in " + name_of(kernel.dtype));
    }
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const ConformanceTest& test) {
  return stream << test.name;
}

std::vector<ConformanceTest> conformance_tests(const std::string& backend,
                                               const ConformanceOptions& options) {
  try {
    return tests_of(select(built_in_catalogue(), {options.ops, options.dtypes}),
                    {backend_in_worker(backend, {kDefaultMemoryLimit})}, options);
  } catch (const InputError& error) {
    return {failing_test(error.what())};
  }
}

std::vector<ConformanceTest> conformance_tests(const Kernels& kernels,
                                               const ConformanceOptions& options) {
  try {
    validate(kernels);
    std::vector<SelectedOp> selected_ops =
        select(built_in_catalogue(), {options.ops, options.dtypes});
    std::erase_if(selected_ops,
                  [&](auto& one) { return count_kernels(kernels, *one.op, one.dtype) == 0; });
    return tests_of(selected_ops, {backend_of(kernels), true}, options);
  } catch (const InputError& error) {
    return {failing_test(error.what())};
  }
}

}  // namespace gradgate
