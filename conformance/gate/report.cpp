#include "conformance/gate/report.hpp"

#include <fmt/chrono.h>

#include <algorithm>

#include "conformance/files/files.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {

std::string Invocation::command(const std::vector<std::string>& words, const Gate& gate) const {
  std::vector<std::string> all = {program};
  all.insert(all.end(), words.begin(), words.end());
  const Gate usual;
  for (const auto& [name, value] : gate.arithmetic_options())
    all.insert(all.end(), {"--" + name, value});
  // A replay has no baseline, so omit the flag if the baseline limited the backend's liberties.
  if (gate.allows_liberties && !gate.most_liberties) all.emplace_back("--allow-declared");
  if (gate.timeout_seconds != usual.timeout_seconds) {
    all.insert(all.end(), {"--timeout", real_text(gate.timeout_seconds)});
  }
  if (gate.memory_limit != usual.memory_limit) {
    all.insert(all.end(), {"--memory-limit", std::to_string(gate.memory_limit >> 20)});
  }
  all.insert(all.end(), options.begin(), options.end());
  std::ranges::transform(all, all.begin(), shell_word);
  return join(all, " ");
}

std::string Invocation::replay(const std::string& target, const std::string& backend,
                               const Gate& gate, int repeats) const {
  if (!python_call.empty()) return "gradgate.check(" + python_call + ", case='" + target + "')";
  std::vector<std::string> words = {"replay", target, "--backend", backend};
  if (repeats > 1) words.insert(words.end(), {"--repeat", std::to_string(repeats)});
  return command(words, gate);
}

std::string Invocation::strictly(const std::string& line) const {
  if (python_call.empty()) return line + " --strict";
  return python_call.ends_with("strict=True") ? line
                                              : line.substr(0, line.size() - 1) + ", strict=True)";
}

namespace {

// SOURCE_DATE_EPOCH is the usual way to ask for files that come out the same in every run.
std::string start_time() {
  constexpr std::int64_t kLastSecond = 253402300799;  // Of the year 9999.
  const char* fixed = std::getenv("SOURCE_DATE_EPOCH");
  const std::int64_t seconds =
      fixed == nullptr || *fixed == 0
          ? std::time(nullptr)
          : with_context("SOURCE_DATE_EPOCH", [&] { return parse_integer(fixed); });
  return fmt::format("{:%FT%TZ}", fmt::gmtime(std::clamp<std::int64_t>(seconds, 0, kLastSecond)));
}

}  // namespace

Report::Report(std::string command, const Gate& gate)
    : results{.command = std::move(command),
              .version = GRADGATE_VERSION,
              .arithmetic = name_of(gate.arithmetic),
              .machines = {this_machine()},
              .started = start_time()} {}

void Report::add(FoundCase found) {
  if (found.contents.producer.empty()) found.contents.producer = found.finding.backend;
  cases.push_back({results.findings.size(), std::move(found.contents), std::move(found.facts)});
  results.findings.push_back(std::move(found.finding));
}

void Report::save_cases(const std::filesystem::path& directory) {
  for (const Unsaved& unsaved : cases) {
    Finding& finding = results.findings[unsaved.finding];
    // Named by a hash of the case, so that several runs can share a folder without overwriting.
    const std::uint64_t digest =
        stream_key(0, finding.backend + "\n" + finding.case_id + "\n" + finding.path);
    finding.folder = fmt::format("failures/{}-{}-{}-{:010x}", finding.op, finding.dtype,
                                 name_of(finding.check), digest >> 24);
    write_case_folder(directory / finding.folder, unsaved.contents);
    const std::string facts = unsaved.facts.text();
    if (!facts.empty()) write_file(directory / finding.folder / kFactsFileName, {facts});
  }
}

Tally::Tally(std::string backend, const Op& op, DType dtype)
    : group_{std::move(backend), op.name, name_of(dtype)} {}

void Tally::add(std::int64_t index, const Outcome& outcome) {
  ++group_.counts[outcome.counted_as()];
  group_.tested += outcome.tested;
  group_.gradients_resolved += outcome.gradient_resolved ? 1 : 0;
  group_.wrong_forwards += outcome.met_wrong_forward ? 1 : 0;
  group_.accuracy.add_case(outcome.worst_error, outcome.ulps, outcome.longest_sum);
  if (outcome.verdict == Verdict::pass) {
    group_.worst_error = std::max(group_.worst_error, outcome.worst_error);
  }
  if (outcome.verdict == Verdict::unsupported && (first_declined_ < 0 || index < first_declined_)) {
    first_declined_ = index;
    group_.declined = outcome.evidence.front().message;
  }
  if (outcome.was_judged) class_met_.add(outcome.arithmetic);
}

Group Tally::group() const {
  Group result = group_;
  if (const auto met = class_met_.by_all()) result.arithmetic = name_of(*met);
  return result;
}

void note_untested_groups(Results& results) {
  for (const Group& group : results.groups) {
    const auto is_new = [&](const Finding& one) {
      return group.has(one) && one.known.empty() && fails_the_gate(one.verdict, results.strict);
    };
    if (group.has_enough_cases() || std::ranges::any_of(results.findings, is_new)) continue;
    std::vector<std::string> causes;
    const auto add = [&](std::int64_t count, const std::string& what) {
      if (count > 0) causes.push_back(fmt::format("{} {}", count, what));
    };
    add(group.counts[Verdict::inconclusive],
        "had an output that is mostly unjudged, or whose bound cannot reject a 25% error");
    add(group.counts[Verdict::fail], "failed as the baseline expects");
    add(group.skipped, "skipped by the baseline");
    add(group.counts[Verdict::unsupported],
        "declined" + (group.declined.empty() ? "" : ": " + group.declined));
    results.unchecked.push_back(fmt::format("{}: conclusive cases: {}, of the {} needed{}{}",
                                            group.title(), group.tested.conclusive, group.needed(),
                                            causes.empty() ? "" : "; ", join(causes, "; ")));
  }
}

}  // namespace gradgate
