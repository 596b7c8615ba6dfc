// Judging outputs that were recorded elsewhere.
#include <algorithm>
#include <map>

#include "conformance/cases/case_tree.hpp"
#include "conformance/cases/export_audit.hpp"
#include "conformance/checks/judge.hpp"
#include "conformance/files/files.hpp"
#include "conformance/gate/group_entries.hpp"
#include "conformance/session/run.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

// The reason of a runner that declined the case.
std::optional<std::string> read_declined(const fs::path& folder) {
  constexpr std::uint64_t kLongestReason = 1 << 16;
  if (!is_present(folder, kDeclinedFileName)) return std::nullopt;
  std::string text = read_file(find_as_spelled(folder, kDeclinedFileName), kLongestReason);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text.substr(0, text.find_first_of("\r\n"));
}

class Verifier {
 public:
  Verifier(const Catalogue& catalogue, const RunOptions& options)
      : catalogue_(catalogue),
        options_(options),
        report_("verify", options.gate),
        audit_(catalogue, options.gate.memory_limit, report_.results) {
    report_.results.strict = options.strict;
  }

  void add_tree(const CaseTree& tree) {
    Results& results = report_.results;
    results.errors = tree.errors;
    for (const fs::path& root : tree.empty_roots) {
      results.unchecked.push_back(root.string() + " holds no case folder (one with a case.json)");
    }
    for (const fs::path& failures : tree.left_out) {
      results.notes.push_back("the failures that earlier runs saved in " + failures.string() +
                              " are left out; name that folder to judge them");
    }
    for (const fs::path& folder : tree.exports) audit_.expect_whole(folder);
    const auto is_stopped = [&] { return options_.stop != nullptr && *options_.stop; };
    for (const CaseTree::Folder& folder : tree.cases) {
      if (!is_stopped()) judge_folder(folder.path, folder.is_root);
    }
    results.complete = !is_stopped();
  }

  Report finish() {
    audit_.finish();
    for (const auto& [key, tally] : tallies_) {
      Group& group = report_.results.groups.emplace_back(tally.group());
      group.wanted = group.counts.total();
      const Arithmetic allowed = gate_of(group).arithmetic;
      if (allowed != options_.gate.arithmetic) group.allowed = name_of(allowed);
    }
    conclude(catalogue_, Scope(), options_.baseline, options_.updates_baseline, report_.results);
    // A known failure is not saved again.
    std::erase_if(report_.cases, [&](const Report::Unsaved& one) {
      return !report_.results.findings[one.finding].known.empty();
    });
    return std::move(report_);
  }

 private:
  void judge_folder(const fs::path& path, bool was_named) {
    try {
      const std::optional<std::string> id = audit_.meet(path);
      CaseFolder folder = read_case_folder(catalogue_, path, options_.gate.memory_limit);
      if (id && !audit_.is_intact(path, folder, *id)) return;
      // With the manifest lost, nothing would show that other cases are lost too.
      if (folder.is_exported && !id && !was_named) {
        audit_.note_gap(path,
                        "is an exported case that no " + std::string(kManifestFileName) + " lists");
      }
      folder.is_exported = folder.is_exported || id;
      judge_contents(path, std::move(folder));
    } catch (const fs::filesystem_error& error) {
      report_.results.errors.push_back(path.string() + ": " + error.code().message());
    } catch (const InputError& error) {
      report_.results.errors.emplace_back(error.what());
    }
  }

  Gate gate_of(const Group& group) const {
    return options_.baseline == nullptr ? options_.gate
                                        : options_.baseline->gate_for(group, options_.gate);
  }

  // Whether there is anything to judge.
  bool note_missing_outputs(const fs::path& path, const CaseFolder& folder) {
    const Case& description = folder.trial.description;
    const Op& op = *description.op;
    std::vector<std::string> wanted, optional;
    bool has_any = false;
    for (std::size_t output = 0; output < folder.outputs.size(); ++output) {
      const OutputType& type = description.outputs[output].type;
      if (!type.is_defined) continue;
      has_any = has_any || folder.outputs[output];
      const bool is_empty = !op.outputs[output].is_made && element_count(type.shape) == 0;
      if (folder.outputs[output] || (is_empty && !folder.is_exported)) continue;
      // A forward's further outputs are statistics, which many kernels keep to themselves.
      const bool is_statistic = output > 0 && !op.gradient && !op.exact && !op.saved_graph;
      (is_statistic && !folder.is_exported ? optional : wanted).push_back(op.outputs[output].name);
    }
    if (!has_any || description.is_invalid) {
      audit_.note_gap(path, "has no outputs to judge");
      return false;
    }
    if (!wanted.empty()) audit_.note_gap(path, "lacks some of its outputs", join(wanted, ", "));
    if (!optional.empty()) {
      report_.results.notes.push_back(path.string() + " does not record " + join(optional, ", "));
    }
    return true;
  }

  void judge_contents(const fs::path& path, CaseFolder folder) {
    const Case& description = folder.trial.description;
    const std::string producer = folder.producer.empty() ? "recorded" : folder.producer;
    const auto is_recorded = [](auto& output) { return output.has_value(); };
    if (const auto reason =
            std::ranges::any_of(folder.outputs, is_recorded) ? std::nullopt : read_declined(path)) {
      return tally_of(producer, description).add(0, {Verdict::unsupported, {}, {{"", *reason}}});
    }
    if (!note_missing_outputs(path, folder)) return;

    Tally& tally = tally_of(producer, description);
    const Gate gate = gate_of(tally.group());
    const Liberties granted = gate.granted(*description.op);
    Outcome outcome = with_context(path.string(), [&] {
      return judge(folder.trial, folder.outputs, gate.arithmetic, granted);
    });
    outcome.outputs = std::move(folder.outputs);
    if (std::optional<FoundCase> found = confirm(folder, path, outcome, gate, granted)) {
      Finding& finding = found->finding;
      finding.backend = producer;
      finding.replay = options_.invocation.command({"verify", as_argument(path)}, gate);
      if (outcome.verdict == Verdict::imprecise) finding.replay += " --strict";
      if (options_.baseline != nullptr) {
        FailingCase failing_case = FailingCase::of(facts_of_folder(path, folder.trial), outcome);
        failing_case.name = folder.id.empty() ? fs::canonical(path).filename().string() : folder.id;
        failing_case.fingerprint = fingerprint_of(
            folder.trial, outcome, {Precision::of(description.dtype, gate.arithmetic), granted});
        finding.failing_cases = {failing_case.text()};
        if (!options_.updates_baseline) {
          GroupEntries(*options_.baseline, tally.group()).note_change(failing_case, finding);
        }
      }
      report_.add(std::move(*found));
    } else if (outcome.verdict == Verdict::inconclusive && !folder.is_exported) {
      // Some of an export's cases are inconclusive by chance, but this one was asked for.
      audit_.note_gap(path,
                      "is inconclusive: an output is mostly unjudged, or its bound cannot "
                      "reject a 25% error");
    }
    tally.add(0, outcome);
    if (folder.arithmetic) tally.details().declared = {name_of(*folder.arithmetic) + " arithmetic"};
  }

  Tally& tally_of(const std::string& producer, const Case& description) {
    auto& backends = report_.results.backends;
    if (std::ranges::count(backends, producer, &BackendSummary::name) == 0) {
      backends.push_back({producer, "recorded outputs"});
    }
    const Op* op = description.op;
    if (description.own_op)
      op = own_ops_.try_emplace(op->name, description.own_op).first->second.get();
    return tallies_.try_emplace({producer, op, description.dtype}, producer, *op, description.dtype)
        .first->second;
  }

  const Catalogue& catalogue_;
  const RunOptions& options_;
  Report report_;
  ExportAudit audit_;
  std::map<std::string, std::shared_ptr<const Op>> own_ops_;  // The first of each name.
  std::map<std::tuple<std::string, const Op*, DType>, Tally> tallies_;
};

// A saved failure keeps the outputs that failed, so it would fail again after the kernel is fixed.
// It is judged only when asked for, as it is by naming folders of results and nothing else.
CaseTree tree_to_verify(const std::vector<fs::path>& roots, const std::atomic<bool>* stop) {
  CaseTree tree = find_case_folders(roots, SavedFailures::left_out, stop);
  if (tree.cases.empty() && std::ranges::all_of(roots, is_results_folder)) {
    return find_case_folders(roots, SavedFailures::taken, stop);
  }
  // `verify *` names the results beside the cases.
  if (!tree.cases.empty()) std::erase_if(tree.empty_roots, is_results_folder);
  return tree;
}

}  // namespace

Report verify(const Catalogue& catalogue, const std::vector<fs::path>& roots,
              const RunOptions& options) {
  Verifier verifier(catalogue, options);
  verifier.add_tree(tree_to_verify(roots, options.stop));
  return verifier.finish();
}

}  // namespace gradgate
