#include "conformance/session/session.hpp"

#include "conformance/bench/bench.hpp"
#include "conformance/cases/case_tree.hpp"
#include "conformance/files/files.hpp"
#include "conformance/gate/baseline_update.hpp"
#include "conformance/gate/merge.hpp"
#include "conformance/results/json.hpp"
#include "conformance/session/run.hpp"
#include "reference/core/parallel.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

// The failures of earlier runs into the same folder are a corpus from the first run on.
std::vector<fs::path> corpus_of(const SessionOptions& options) {
  std::vector<fs::path> roots;
  for (const fs::path& given : options.corpus_roots) {
    const fs::path root = (given / "").parent_path();
    std::error_code ignored;
    const bool is_yet_to_come = root.filename() == "failures" && !exists(root, ignored) &&
                                equivalent(absolute(root).parent_path(), options.out, ignored);
    if (!is_yet_to_come) roots.push_back(root);
  }
  return for_option("corpus", [&] { return list_corpus(roots); });
}

std::vector<ShardResults> read_shards(const std::vector<fs::path>& targets, const fs::path& out) {
  std::vector<ShardResults> shards;
  for (const fs::path& target : targets) {
    const fs::path path = results_path(target);
    std::error_code ignored;
    if (!out.empty() && fs::equivalent(path, results_path(out), ignored)) {
      throw InputError("--out would overwrite " + path.string() + ", which is to be merged");
    }
    shards.push_back({path, read_results(path)});
  }
  require_one_run(shards);
  return shards;
}

Inherited inherit_folders(const std::vector<ShardResults>& shards, Results& results) {
  Inherited inherited;
  for (const ShardResults& shard : shards) {
    for (const Finding& finding : shard.results.findings) {
      // The parts of a split group may each have saved a case of one finding.
      if (std::ranges::count(results.findings, finding.folder, &Finding::folder) > 0)
        inherited.add_folder(finding, fs::path(shard.path).parent_path());
    }
  }
  for (Finding& finding : results.findings) {
    if (finding.folder.empty() || inherited.folders.contains(finding.folder)) continue;
    results.notes.push_back(finding.folder + " is not beside its shard's results, and is left out");
    finding.folder.clear();
  }
  return inherited;
}

}  // namespace

void require_between(const std::string& option, double value, double least, double most) {
  if (value >= least && value <= most) return;
  throw OptionError(
      option, real_text(value) + " is not between " + real_text(least) + " and " + real_text(most));
}

Session::Session(const Catalogue& catalogue, SessionOptions options)
    : catalogue_(catalogue), options_(std::move(options)) {
  require_between("cases", static_cast<double>(options_.cases.value_or(0)), 0, kMostCases);
  require_between("time", options_.seconds.value_or(1), kLeastSeconds, kMostSeconds);
  require_between("timeout", options_.gate.timeout_seconds, kLeastSeconds, kMostSeconds);
}

Report Session::perform(const std::function<Report(RunOptions&)>& work) const {
  prepare_output_folder(options_.out, options_.baseline_file);
  BaselineFile baseline(catalogue_, options_.baseline_file, options_.updates_baseline);
  SessionOptions options = options_;
  options.baseline = baseline.get();
  const SpareCores cores(options.jobs - 1);
  Report report = work(options);
  report.results.strict = options.strict;
  baseline.finish(report.results);
  write_output_folder(report, {}, options.out);
  return report;
}

Report Session::run() const {
  return perform([&](RunOptions& options) {
    options.corpus = corpus_of(options_);
    options.hashes_the_build = !options_.out.empty();
    if (options.shard) options.shard->options = shard_options(options_.backends, options);
    return gradgate::run(catalogue_, options_.backends, options);
  });
}

Report Session::run_on_files(const std::vector<std::string>& paths, const fs::path& save) const {
  return perform([&](const RunOptions& options) {
    return gradgate::run_on_files(catalogue_, paths, options_.backends, options, save);
  });
}

Report Session::verify(const std::vector<fs::path>& roots) const {
  return perform(
      [&](const RunOptions& options) { return gradgate::verify(catalogue_, roots, options); });
}

Report Session::replay(const std::string& case_id_or_folder, int repeats) const {
  return perform([&](const RunOptions& options) {
    return gradgate::replay(catalogue_, case_id_or_folder, options_.backends, options.gate, repeats,
                            options.invocation);
  });
}

Report Session::bench(const std::vector<int>& thread_counts) const {
  return perform([&](const RunOptions& options) {
    return gradgate::bench(catalogue_, options_.backends, options, thread_counts);
  });
}

Report Session::merge(const std::vector<fs::path>& shards) const {
  const std::vector<ShardResults> parts = read_shards(shards, options_.out);
  const fs::path theirs = parts.front().results.baseline;
  if (std::error_code ignored;
      options_.baseline_file.empty() && !theirs.empty() && !fs::exists(theirs, ignored)) {
    throw InputError("the shards ran with the baseline " + theirs.string() +
                     "; say where it is with --baseline");
  }
  const fs::path& file = options_.baseline_file.empty() ? theirs : options_.baseline_file;
  BaselineFile baseline(catalogue_, file, options_.updates_baseline);
  prepare_output_folder(options_.out, file);
  Report report("run", {});
  report.results = gradgate::merge(catalogue_, parts, baseline.get(), options_.updates_baseline);
  baseline.finish(report.results);
  write_output_folder(report, inherit_folders(parts, report.results), options_.out);
  return report;
}

Report Session::rebuild_reports(const fs::path& results) const {
  const fs::path path = results_path(results);
  Report report("run", {});
  report.results = read_results(path);
  if (options_.out.empty() && path.filename() != kResultsFileName) {
    throw InputError(path.string() + ": is not named " + kResultsFileName +
                     ", so the reports beside it may be another run's; give --out");
  }
  const fs::path home = path.has_parent_path() ? path.parent_path() : ".";
  const fs::path& out = options_.out.empty() ? home : options_.out;
  prepare_output_folder(out, "");

  // As it is, with any keys from a later release.
  Inherited inherited{.results_text = read_file(path, kLargestResultsFile)};
  if (std::error_code ignored; !fs::equivalent(home, out, ignored)) {
    for (const Finding& finding : report.results.findings) inherited.add_folder(finding, home);
  }
  write_output_folder(report, inherited, out);
  return report;
}

}  // namespace gradgate
