// The top of the page: the verdict, each backend's counts, and what was and was not checked.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "reports/html/sections.hpp"

namespace gradgate {
namespace {

using Lines = std::vector<std::string>;

// A longer list would push the matrix off the first screen.
constexpr std::size_t kLinesShown = 3;
constexpr std::size_t kMostOpsOnPage = 6;

template <class Test>
std::int64_t ops_where(const Results& results, Test test) {
  std::set<std::string_view> ops;
  for (const Group& group : results.groups) {
    if (test(group)) ops.insert(group.op);
  }
  return std::ssize(ops);
}

std::int64_t sum_of(const Results& results, std::int64_t Group::*figure) {
  std::int64_t sum = 0;
  for (const Group& group : results.groups) sum += group.*figure;
  return sum;
}

std::string lead(const Results& results) {
  const auto ops_down_to = [&](Standing least) {
    return ops_where(results,
                     [&](const Group& group) { return standing_of(results, group) <= least; });
  };
  const std::int64_t failing = ops_down_to(Standing::fail);
  const std::int64_t imprecise = ops_down_to(Standing::imprecise) - failing;
  const std::int64_t known = ops_where(
      results, [&](const Group& group) { return standing_of(results, group) == Standing::known; });
  const std::int64_t checked = ops_where(results, [&](const Group& group) {
    return group.is_checked() || standing_of(results, group) <= Standing::known;
  });
  if (checked == 0) return "No op was checked.";
  Lines parts;
  const auto add = [&](std::int64_t count, const char* one, const char* many, const char* rest) {
    if (count > 0) parts.push_back(with_commas(count) + (count == 1 ? one : many) + rest);
  };
  add(failing, " fails", " fail", "");
  add(imprecise, " is", " are",
      results.strict ? " imprecise, which this run does not accept" : " imprecise");
  add(known, " has", " have", " findings that the baseline knows");
  if (parts.empty()) parts.emplace_back("none fails");
  return fmt::format("Of {} checked, {}.", counted(checked, "op"), fmt::join(parts, ", "));
}

Markup backend_row(const Results& results, const BackendSummary& backend) {
  Counts counts;
  Tested tested;
  for (const Group& group : results.groups) {
    if (group.backend != backend.name) continue;
    counts += group.counts;
    tested += group.tested;
  }
  Markup bar;
  Markup cells;
  for (const Verdict verdict : kVerdicts) {
    const std::int64_t count = counts[verdict];
    if (count > 0) bar += markup(R"(<i class="{}" style="flex:{}"></i>)", name_of(verdict), count);
    cells += markup(R"(<td class="{}" data-label="{}">{})", count == 0 ? "zero" : name_of(verdict),
                    name_of(verdict), with_commas(count));
  }
  cells += markup(R"(<td data-label="conclusive">{}<td data-label="judged">{})",
                  with_commas(tested.conclusive), judged_share(tested));
  return markup("<tr><th scope=\"row\"><b>{}</b> <span class=\"faint\">{}</span><td>{}{}\n",
                backend.name, backend.description,
                backend.available ? markup(R"(<span class="bar">{}</span>)", bar)
                                  : markup(R"(<b class="imprecise">did not run</b>)"),
                cells);
}

Markup backend_table(const Results& results) {
  if (results.backends.empty()) return {};
  Markup rows = markup("<thead><tr><th>Backend<th>Cases");
  for (const Verdict verdict : kVerdicts) rows += markup("<th>{}", name_of(verdict));
  rows += markup("<th>conclusive<th>judged<tbody>\n");
  for (const BackendSummary& backend : results.backends) rows += backend_row(results, backend);
  return markup("<table class=\"backends\">{}</table>\n", rows);
}

Lines checked_lines(const Results& results) {
  const Counts counts = results.summary();
  const std::int64_t ran = counts.ran();
  if (ran == 0) return {"Nothing."};
  Lines types;
  for (const Group& group : results.groups) {
    const bool is_new = std::ranges::count(types, group.dtype) == 0;
    if (is_new && standing_of(results, group) != Standing::unsupported)
      types.push_back(group.dtype);
  }
  Lines lines = {
      fmt::format("{}{}{}.", counted(ran, "case"), types.empty() ? "" : " in ",
                  fmt::join(types, ", ")),
      with_commas(results.tested().conclusive) +
          " of them were compared, element by element, with a high-precision reference under a "
          "bound tight enough to show a wrong number."};
  if (counts[Verdict::refused] + counts[Verdict::empty] > 0) {
    lines.push_back(fmt::format("{} were refused as invalid, as they must be, and {} were empty.",
                                with_commas(counts[Verdict::refused]),
                                with_commas(counts[Verdict::empty])));
  }
  if (const std::int64_t resolved = sum_of(results, &Group::gradients_resolved); resolved > 0) {
    lines.push_back("Finite differences also confirmed the gradient in " +
                    counted(resolved, "case") + ".");
  }
  return lines;
}

// Gaps in coverage that do not affect the exit status, but that a reader should know of.
Lines tolerated_gaps(const Results& results) {
  Lines lines;
  for (const BackendSummary& backend : results.backends) {
    std::int64_t groups = 0;
    std::int64_t lacking = 0;
    std::int64_t declined = 0;
    for (const Group& group : results.groups) {
      if (group.backend != backend.name) continue;
      ++groups;
      const bool lacks = standing_of(results, group) == Standing::unsupported;
      lacking += lacks ? 1 : 0;
      declined += lacks ? 0 : group.counts[Verdict::unsupported];
    }
    Lines parts;
    if (!backend.unclaimed.empty()) {
      parts.push_back("does not claim " + unclaimed_text(results, backend, kMostOpsOnPage));
    }
    if (lacking > 0) {
      parts.push_back(fmt::format("declines {} of {} of op and type", with_commas(lacking),
                                  counted(groups, "pair")));
    }
    if (declined > 0) {
      parts.push_back("declined " + counted(declined, "case") +
                      (lacking > 0 ? " of the rest" : ""));
    }
    if (!parts.empty()) {
      lines.push_back(fmt::format("{} {}.", backend.name, fmt::join(parts, ", and ")));
    }
  }
  if (const std::int64_t count = sum_of(results, &Group::skipped); count > 0) {
    lines.push_back("The baseline skips " + counted(count, "case") + ".");
  }
  if (const std::int64_t count = results.summary()[Verdict::inconclusive]; count > 0) {
    lines.push_back(counted(count, "case") +
                    " had an output mostly unjudged, or a bound too wide to reject a 25% error.");
  }
  if (const std::int64_t count = results.tested().unjudged_elements; count > 0) {
    lines.push_back(counted(count, "element") + " had no useful bound.");
  }
  return lines;
}

Markup list_of(const Lines& grave, const Lines& plain) {
  Markup shown;
  Markup folded;
  const std::size_t count = grave.size() + plain.size();
  for (std::size_t index = 0; index < count; ++index) {
    (index < kLinesShown || count == kLinesShown + 1 ? shown : folded) +=
        index < grave.size() ? markup("<li class=\"grave\">{}\n", grave[index])
                             : markup("<li>{}\n", plain[index - grave.size()]);
  }
  Markup list = markup("<ul>{}</ul>", shown);
  if (!folded.html.empty()) {
    list += markup("<details><summary>{} more</summary><ul>{}</ul></details>", count - kLinesShown,
                   folded);
  }
  return list;
}

Markup unchecked_list(const Results& results) {
  Lines grave = results.unchecked;
  if (!results.complete) grave.insert(grave.begin(), "The run was interrupted before its end.");
  if (results.shard && results.shard->count > 1) {
    grave.emplace_back("The other shards' cases, and whether the run covers what was asked for.");
  }
  Lines plain = tolerated_gaps(results);
  plain.emplace_back(results.groups.empty() ? "Everything."
                                            : "Any op or type that is not listed below.");
  return list_of(grave, plain);
}

}  // namespace

Markup summary_section(const Results& results) {
  const ExitStatus status = exit_status(results);
  // Green would overstate a run whose failures are merely known.
  const bool is_clean = status == kConforms && results.known().total() == 0;
  const bool is_bad = status == kDoesNotConform || status == kBadInput;
  const char* tone = is_clean ? "pass" : is_bad ? "fail" : "imprecise";
  const Markup link = results.findings.empty()
                          ? Markup()
                          : markup(R"( <a href="#findings">See {}</a>.)",
                                   counted(std::ssize(results.findings), "finding"));
  Markup section = markup(
      "<header><p class=\"brand\"><b>gradgate</b> conformance report\n{}\n</p>"
      "<h1 class=\"{}\">{}</h1>\n<p class=\"lead\">{}{}</p></header>\n",
      results.started.empty() ? Markup()
                              : markup("of a run begun <time>{}</time>", results.started),
      tone, headline(results), lead(results), link);
  if (!results.errors.empty()) {
    section += markup("<section class=\"errors\"><h2>Bad input</h2>{}</section>\n",
                      list_of(results.errors, {}));
  }
  section += backend_table(results);
  return section += markup(
             "<div class=\"scope\"><section><h2>Checked</h2>{}</section>\n"
             "<section><h2>Not checked</h2>{}</section></div>\n",
             list_of({}, checked_lines(results)), unchecked_list(results));
}

}  // namespace gradgate
