// What each subcommand does, apart from the parsing of its arguments.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "conformance/checks/gate.hpp"
#include "conformance/results/results.hpp"
#include "conformance/workers/backend.hpp"
#include "reference/catalogue/catalogue.hpp"
#include "tools/cli/program.hpp"

namespace gradgate {

// The command line as it was typed. Each subcommand reads the part that it has options for.
struct Arguments {
  const Suite& suite;
  std::string program;
  std::vector<std::string> targets;  // Folders, a case id or an op.
  std::vector<std::string> backends;
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  std::vector<std::string> attributes;
  std::vector<std::string> inputs;
  std::vector<std::string> corpora;
  std::vector<std::string> thread_counts;
  std::string baseline;
  std::optional<std::string> shard;
  std::string save;
  std::string shape, workload;
  ConstraintText takes;
  std::string level = "standard";
  ArithmeticOptions arithmetic;
  std::string out;
  std::optional<std::string> seed;
  std::optional<std::int64_t> cases;
  std::optional<double> seconds;
  std::optional<double> timeout_seconds;
  std::optional<std::int64_t> memory_mebibytes;
  std::optional<int> jobs;
  int repeats = 1;
  int seeds = 1;
  bool strict = false;
  bool allows_declared = false;
  bool in_process = false;
  bool updates_baseline = false;
};

struct RunOptions;

// The options that choose cases. From then on, a signal sets their stop flag.
RunOptions interruptible_options(const Arguments& arguments);

// Each throws an InputError for bad arguments.
ExitStatus run_command(const Arguments& arguments);
ExitStatus export_command(const Arguments& arguments);
ExitStatus new_backend_command(const Arguments& arguments);
ExitStatus verify_command(const Arguments& arguments);
ExitStatus replay_command(const Arguments& arguments);
ExitStatus bench_command(const Arguments& arguments);
ExitStatus merge_command(const Arguments& arguments);
ExitStatus diff_command(const Arguments& arguments);
ExitStatus report_command(const Arguments& arguments);
ExitStatus list_command(const Arguments& arguments);
ExitStatus explain_command(const Arguments& arguments);
ExitStatus selftest_command(const Arguments& arguments);

// Opens each backend, to say whether it is available and which ops it declares.
std::string listing(const Catalogue& catalogue, const std::vector<BackendSource>& backends);

std::string explanation(const Op& op);

}  // namespace gradgate
