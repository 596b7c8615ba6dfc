// The HTML report's frame, and its closing account of the run.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "reports/html/sections.hpp"
#include "reports/reports.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kMostNotesOpen = 5;

// Each thing that the backend declares, with how widely.
std::string declarations(const Results& results, const std::string& backend) {
  std::map<std::string, std::int64_t> groups;
  std::int64_t all = 0;
  for (const Group& group : results.groups) {
    if (group.backend != backend || group.declared.empty()) continue;
    ++all;
    for (const std::string& phrase : group.declared) ++groups[phrase];
  }
  if (all == 0) return "";
  std::vector<std::pair<std::string, std::int64_t>> phrases(groups.begin(), groups.end());
  std::ranges::stable_sort(phrases, {}, [](const auto& one) { return -one.second; });
  for (auto& [phrase, count] : phrases) {
    if (count < all) phrase += fmt::format(" ({} of {} pairs of op and type)", count, all);
  }
  std::string text;
  for (const auto& [phrase, count] : phrases)
    text += (text.empty() ? "\nDeclares " : "; ") + phrase;
  return text;
}

Markup run_section(const Results& results) {
  Markup facts;
  const auto add = [&](std::string_view label, const std::string& text) {
    facts += markup("<dt>{}<dd>{}", label, text);
  };
  add("Suite", fmt::format("gradgate {} {}, exit status {}", results.version, results.command,
                           int{exit_status(results)}));
  if (results.seed) add("Cases", fmt::format("level {}, seed {}", results.level, *results.seed));
  add("Accepts", results.arithmetic + " arithmetic; an imprecise result " +
                     (results.strict ? "fails" : "does not fail"));
  if (!results.baseline.empty()) add("Baseline", results.baseline);
  const auto is_allowed_more = [](const Group& group) { return !group.allowed.empty(); };
  if (const auto count = std::ranges::count_if(results.groups, is_allowed_more); count > 0) {
    add("Allows", "looser arithmetic for " + counted(count, "pair") + " of op and type");
  }
  for (const Machine& machine : results.machines) {
    // With `verify`, the outputs may have been recorded on another machine.
    add(results.command == "verify" ? "Judged on" : "Machine",
        fmt::format("{}, {}\n{}; gradgate built with {}", machine.processor,
                    counted(machine.threads, "thread"), machine.system, machine.compiler));
  }
  for (const BackendSummary& backend : results.backends) {
    std::string text = backend.name + ": " + backend.description;
    for (const auto& [file, hash] : backend.hashes)
      text += fmt::format("\nSHA-1 of {}: {}", file, hash);
    add("Backend", text + declarations(results, backend.name));
  }
  Markup notes;
  for (const std::string& note : results.notes) notes += markup("<li>{}\n", note);
  if (!results.notes.empty()) {
    facts += markup("<dt>Notes<dd><details{}><summary>{}</summary><ul>{}</ul></details>",
                    results.notes.size() <= kMostNotesOpen ? " open" : "",
                    counted(std::ssize(results.notes), "note"), notes);
  }
  return markup("<section><h2>This run</h2><dl>{}</dl></section>\n", facts);
}

Markup glossary() {
  return markup(R"(<section><h2>How to read this</h2><dl>
<dt>Bounds<dd>No tolerance is set by hand. For each output element, gradgate derives the error that
 rounding usually stays within, the expected bound, and the most that it can cause, the limit.
<dt>pass<dd>Within the expected bound. That is evidence, not proof.
<dt>imprecise<dd>Past the expected bound but within the limit: legal, though most kernels do better.
<dt>fail<dd>Past the limit or grossly wrong, or a check of memory, determinism or the like failed.
<dt>inconclusive<dd>Nothing failed, but the bound was too wide to show much.
<dt>unsupported<dd>The backend declined the case.
</dl></section>)");
}

}  // namespace

// The policy forbids every request and every script but the page's own, as a second guard behind
// the escaping.
std::string html_report(const Results& results) {
  return markup(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none';
 form-action 'none'; style-src 'unsafe-inline'; script-src 'sha256-{}'">
<title>gradgate: {}</title>
<style>{}</style>
<main>
{}{}{}{}{}<div id="about" class="halves">{}{}</div>
</main>
<script>{}</script>
</html>
)",
                kPageScriptDigest, headline(results), Markup{std::string(kPageStyle)},
                summary_section(results), speed_section(results), matrix_section(results),
                findings_section(results), coverage_section(results), run_section(results),
                glossary(), Markup{std::string(kPageScript)})
      .html;
}

}  // namespace gradgate
