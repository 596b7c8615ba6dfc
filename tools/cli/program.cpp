#include "tools/cli/program.hpp"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "conformance/session/session.hpp"
#include "reference/core/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/config.hpp"
#include "tools/cli/output.hpp"

namespace gradgate {
namespace {

constexpr const char* kExitStatuses = R"(Exit status:
  0  conforms
  1  does not conform
  2  bad usage or input
  3  something that was asked for was not checked)";

// CLI11's own range check lets NaN through, and its conversion reads 010 as octal.
template <class Number, class Target>
void add_number(CLI::App& command, const std::string& name, Target& target, Number least,
                Number most, const std::string& type_name, const std::string& help) {
  const auto read = [=, &target](const std::string& text) {
    const double value = with_context(name, [&] {
      return std::is_integral_v<Number> ? static_cast<double>(parse_integer(text))
                                        : parse_real(text);
    });
    require_between(name.substr(2), value, static_cast<double>(least), static_cast<double>(most));
    target = static_cast<Number>(value);
  };
  command.add_option_function<std::string>(name, read, help)->type_name(type_name);
}

// An option that may be repeated, and takes one value each time.
CLI::Option* add_list(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                      const std::string& type_name, const std::string& help) {
  return command.add_option(name, values, help)->type_name(type_name)->allow_extra_args(false);
}

CLI::Option* add_targets(CLI::App& command, Arguments& arguments, const std::string& name,
                         const std::string& help) {
  return command.add_option(name, arguments.targets, help)->required();
}

void add_backend_option(CLI::App& command, Arguments& arguments, const std::string& usual) {
  const std::optional<BackendSource>& own = arguments.suite.own_backend;
  add_list(command, "--backend", arguments.backends, "NAME|PLUGIN[:OPTIONS]",
           "A backend's name or a plugin's path (default: " + (own ? own->name : usual) + ")");
}

void add_memory_option(CLI::App& command, Arguments& arguments) {
  add_number<std::int64_t>(command, "--memory-limit", arguments.memory_mebibytes, 1, 1 << 24, "MIB",
                           "The most that one case, or one worker, may use (default: 4096)");
}

CLI::Option* add_out_option(CLI::App& command, Arguments& arguments) {
  return command
      .add_option("--out", arguments.out,
                  "Write results.json, report.html, junit.xml, summary.md and failures/ here")
      ->type_name("DIR");
}

// Gives the flag that updates it.
CLI::Option* add_baseline_options(CLI::App& command, Arguments& arguments) {
  CLI::Option* file =
      command
          .add_option("--baseline", arguments.baseline,
                      "Accept the failures that this file knows, and expect its coverage")
          ->type_name("FILE")
          ->check([](const std::string& path) { return path.empty() ? "cannot be empty" : ""; });
  return command
      .add_flag("--update-baseline", arguments.updates_baseline,
                "Write what this run finds into the baseline; its reasons are kept")
      ->needs(file);
}

void add_gate_options(CLI::App& command, Arguments& arguments) {
  command.add_flag("--strict", arguments.strict, "Also fail on imprecise results");
  command
      .add_option("--arithmetic", arguments.arithmetic.arithmetic,
                  "The loosest class accepted in 16-bit types: wide, stepwise or narrow (default: "
                  "as declared, up to stepwise)")
      ->type_name("CLASS");
  command
      .add_option("--products", arguments.arithmetic.products,
                  "What products may use: exact (default), or any of tf32, fp8, winograd and fft")
      ->type_name("KIND,...");
  command
      .add_option("--functions", arguments.arithmetic.functions,
                  "accurate (default), or fast for a GPU's approximations")
      ->type_name("KIND");
  add_memory_option(command, arguments);
  add_out_option(command, arguments);
}

void add_call_options(CLI::App& command, Arguments& arguments) {
  command.add_flag("--allow-declared", arguments.allows_declared,
                   "Widen bounds by what the backend declares, such as TF32 or a stated error");
  add_number(command, "--timeout", arguments.timeout_seconds, kLeastSeconds, kMostSeconds,
             "SECONDS", "The longest that one call may take (default: 10, more for large cases)");
}

void add_search_options(CLI::App& command, Arguments& arguments) {
  add_list(command, "--op", arguments.ops, "GLOB", "An op's name, alias or glob (default: all)")
      ->delimiter(',');
  command.add_option("--level", arguments.level, "quick, standard (default) or deep")
      ->type_name("LEVEL");
  command.add_option("--seed", arguments.seed, "Fixes every case (default: 1)")
      ->type_name("N|random");
  add_number<std::int64_t>(command, "--cases", arguments.cases, 0, kMostCases, "N",
                           "Cases for each op and type (default: 100, 500 or 5000, by level)");
  add_number(command, "--jobs", arguments.jobs, 1, 256, "N",
             "Cases checked at once; results do not depend on it (default: the cores, up to 8)");
}

void add_constraint_options(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--shapes", arguments.takes.shapes,
                  "Name the inputs' axes; those of one name are equal ('B H L E, B H L E')")
      ->type_name("NAMES");
  command
      .add_option("--sizes", arguments.takes.sizes,
                  "The extents that those axes, or the op's, may have ('E=32,64; L=64,128,...')")
      ->type_name("SIZES");
  command.add_flag("--contiguous", arguments.takes.is_dense_only,
                   "Draw only dense, aligned tensors");
}

void add_pin_options(CLI::App& command, Arguments& arguments) {
  add_list(command, "--dtype", arguments.dtypes, "[NAME=]T",
           "f64, f32, f16, bf16, ... (default: all); weight=f32 gives one operand its own")
      ->delimiter(',');
  command
      .add_option("--shape", arguments.shape,
                  "Pin the first input's shape (32x64x56x56) or some axes (C=64,H=7)")
      ->type_name("SHAPE");
  add_list(command, "--attr", arguments.attributes, "NAME=VALUE",
           "Pin an attribute; repeat a name to allow several values");
}

CLI::Option* add_workload_option(CLI::App& command, Arguments& arguments) {
  return command
      .add_option("--workload", arguments.workload,
                  "Take the calls that this file lists; --cases is then for each call")
      ->type_name("FILE")
      ->excludes("--shape", "--attr");
}

void run_options(CLI::App& command, Arguments& arguments) {
  add_backend_option(command, arguments, "cpu");
  add_search_options(command, arguments);
  add_pin_options(command, arguments);
  add_constraint_options(command, arguments);
  add_number(command, "--time", arguments.seconds, kLeastSeconds, kMostSeconds, "SECONDS",
             "Generate cases for this long, shared equally among the ops, or until --cases");
  CLI::Option* update = add_baseline_options(command, arguments);
  add_list(command, "--corpus", arguments.corpora, "DIR",
           "First replay the case folders under DIR, such as earlier failures");
  command
      .add_option("--shard", arguments.shard,
                  "Run part I of N, counted from 1; `merge` joins the parts")
      ->type_name("I/N")
      ->excludes(update);
  add_workload_option(command, arguments)->excludes("--shard");
  CLI::Option* input =
      add_list(command, "--input", arguments.inputs, "PATH",
               "Check on these files, not on generated cases; `explain OP` says which it takes")
          ->excludes("--shape", "--shapes", "--sizes", "--contiguous", "--cases", "--time",
                     "--level", "--seed", "--baseline", "--corpus", "--shard", "--workload");
  command.add_option("--save", arguments.save, "With --input: write the outputs here, as .npy")
      ->type_name("DIR")
      ->needs(input);
  add_gate_options(command, arguments);
  add_call_options(command, arguments);
  command.footer(std::string(R"(Examples:
  gradgate run --out results
  gradgate run --backend ./my_kernels.so --op '*_grad' --dtype f16
  gradgate run --op FusedBatchNormGradV3 --shape 32x64x56x56 --attr data_format=NCHW --cases 5

)") + kExitStatuses);
}

void verify_options(CLI::App& command, Arguments& arguments) {
  add_targets(command, arguments, "DIR",
              "A case folder (case.json and .npy files), or any tree of them");
  add_baseline_options(command, arguments);
  add_gate_options(command, arguments);
}

void export_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--out", arguments.out, "A new or empty folder")->type_name("DIR")->required();
  add_search_options(command, arguments);
  add_pin_options(command, arguments);
  add_constraint_options(command, arguments);
  add_workload_option(command, arguments);
  add_memory_option(command, arguments);
  command.remove_option(command.get_option("--jobs"));
  command.get_option("--cases")->description("Cases for each op and type (default: 20)");
  command.footer("Example:\n  gradgate export --op 'softmax*' --dtype f16 --out cases");
}

void new_backend_options(CLI::App& command, Arguments& arguments) {
  add_targets(command, arguments, "NAME", "A new or empty folder, which names the backend")
      ->expected(1);
  command.footer("Example:\n  gradgate new-backend my_kernels");
}

void replay_options(CLI::App& command, Arguments& arguments) {
  add_targets(command, arguments, "CASE", "A case id or a case folder")->expected(1);
  add_backend_option(command, arguments, "cpu");
  command.add_flag("--in-process", arguments.in_process,
                   "Call the kernel in this process, where a debugger or a sanitizer sees it");
  add_number(command, "--repeat", arguments.repeats, 1, 1000000000, "N",
             "Try up to N times, for a failure that comes and goes");
  add_gate_options(command, arguments);
  add_call_options(command, arguments);
}

void bench_options(CLI::App& command, Arguments& arguments) {
  add_backend_option(command, arguments, "cpu");
  add_list(command, "--op", arguments.ops, "GLOB",
           "An op's name, alias or glob (default: those of ResNet-50 and GPT-2)")
      ->delimiter(',');
  add_pin_options(command, arguments);
  command.get_option("--dtype")->description("f64, f32, f16, bf16, ... (default: f32)");
  command.get_option("--attr")->description(
      "Pin an attribute; repeat a name to time several values");
  add_workload_option(command, arguments);
  add_list(command, "--threads", arguments.thread_counts, "N", "The threads to use (default: 1)")
      ->delimiter(',');
  add_number(command, "--time", arguments.seconds, 0.001, 3600.0, "SECONDS",
             "Repeat each kernel on each case for about this long (default: 0.25)");
  add_gate_options(command, arguments);
  add_call_options(command, arguments);
  command.footer(std::string(R"(Examples:
  gradgate bench --backend cpu --backend ./my_kernels.so --op 'layer_norm*' --threads 1,8 --out speed
  gradgate bench --op conv2d --shape N=8,C=64,H=56,W=56,K=64 --attr kernel_size=3x3

)") + kExitStatuses);
}

void merge_options(CLI::App& command, Arguments& arguments) {
  add_targets(command, arguments, "RESULTS", "Each shard's --out folder, or its results.json");
  add_baseline_options(command, arguments);
  add_out_option(command, arguments);
  command.footer(kExitStatuses);
}

void diff_options(CLI::App& command, Arguments& arguments) {
  add_targets(command, arguments, "RESULTS",
              "The earlier --out folder or results.json, and the later")
      ->expected(2);
  command.footer("Exits with 1 if anything is worse, with 2 for bad input, and otherwise with 0.");
}

void report_options(CLI::App& command, Arguments& arguments) {
  add_targets(command, arguments, "RESULTS", "An --out folder, or its results.json")->expected(1);
  add_out_option(command, arguments)->description("Write them here (default: beside the results)");
  command.footer("Exits as the run did, or with 2 for bad input.");
}

void list_options(CLI::App& command, Arguments& arguments) {
  add_backend_option(command, arguments, "all that are installed");
}

void explain_options(CLI::App& command, Arguments& arguments) {
  add_targets(command, arguments, "OP", "A name or an alias")->expected(1);
}

void selftest_options(CLI::App& command, Arguments& arguments) {
  add_search_options(command, arguments);
  add_list(command, "--dtype", arguments.dtypes, "T", "Only these types (default: all)")
      ->delimiter(',');
  add_number(command, "--seeds", arguments.seeds, 1, 100000, "N",
             "Repeat on N seeds, from --seed on");
}

struct Command {
  const char *name, *help;
  void (*add_options)(CLI::App&, Arguments&);
  ExitStatus (*perform)(const Arguments&);
  bool needs_built_in_ops = false;
};

constexpr Command kCommands[] = {
    {"run", "Check backends on generated cases", run_options, run_command},
    {"export", "Write cases for a board or a simulator, for `verify` to judge", export_options,
     export_command},
    {"verify", "Judge outputs that were recorded elsewhere", verify_options, verify_command},
    {"replay", "Run one case again", replay_options, replay_command},
    {"bench", "Time kernels on cases that they pass", bench_options, bench_command},
    {"merge", "Join the results of a run's shards", merge_options, merge_command},
    {"diff", "Show what changed between two results", diff_options, diff_command},
    {"report", "Rebuild the reports from results.json", report_options, report_command},
    {"list", "Show the backends and the ops", list_options, list_command},
    {"explain", "Show an op's signature, formulas, conventions and bound", explain_options,
     explain_command},
    {"selftest", "Check the suite itself on planted faults and honest kernels", selftest_options,
     selftest_command, true},
    {"new-backend", "Start a backend, as a small C project", new_backend_options,
     new_backend_command, true},
};

int dispatch(const Suite& suite, int argument_count, const char* const* words) {
  Arguments arguments{suite, argument_count > 0 ? words[0] : "gradgate"};
  CLI::App app("Is this kernel, forward and backward, right?", "gradgate");
  app.set_version_flag("--version", "gradgate " GRADGATE_VERSION);
  app.footer(kExitStatuses);
  app.require_subcommand(1);
  add_config_option(app);
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    if (suite.own_backend && command.needs_built_in_ops) continue;
    command.add_options(*app.add_subcommand(command.name, command.help)->fallthrough(), arguments);
    names.emplace_back(command.name);
  }
  if (argument_count < 2) {
    std::cerr << app.help();
    return kBadInput;
  }
  if (words[1][0] != '-' && std::ranges::count(names, words[1]) == 0)
    throw_unknown("command", words[1], names);
  try {
    app.parse(argument_count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see --help");
  }
  const std::string& chosen = app.get_subcommands().front()->get_name();
  return std::ranges::find(kCommands, chosen, &Command::name)->perform(arguments);
}

}  // namespace

int run_program(const Suite& suite, int argument_count, const char* const* words) {
  // A file size limit then gives an error that names the file.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return dispatch(suite, argument_count, words);
  } catch (const std::bad_alloc&) {
    print_error("out of memory; try fewer --jobs or a lower --memory-limit");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kBadInput;
}

}  // namespace gradgate
