// The shapes, layouts and values on which each op was judged, as a table that can be printed.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "reports/html/sections.hpp"

namespace gradgate {
namespace {

// One op on one backend, in all its types.
struct Covered {
  std::vector<std::string> dtypes;
  std::int64_t conclusive = 0;
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> extents;
  std::set<std::string> layouts = {"is dense"}, values = {"holds plain values"}, waived;

  void add(const Group& group) {
    dtypes.push_back(group.dtype);
    conclusive += group.tested.conclusive;
    for (const auto& [axis, range] : group.reached.extents) {
      auto& [least, most] = extents.try_emplace(axis, range[0], range[1]).first->second;
      least = std::min(least, range[0]);
      most = std::max(most, range[1]);
    }
    for (const auto& [operand, kinds] : group.reached.layouts)
      layouts.insert(kinds.begin(), kinds.end());
    for (const auto& [operand, kinds] : group.reached.values)
      values.insert(kinds.begin(), kinds.end());
    waived.insert(group.waived.begin(), group.waived.end());
  }
};

// The phrases without their verbs.
std::string kinds_listed(const std::set<std::string>& phrases) {
  std::vector<std::string> kinds;
  for (const std::string& phrase : phrases) kinds.push_back(phrase.substr(phrase.find(' ') + 1));
  return fmt::format("{}", fmt::join(kinds, ", "));
}

std::string extents_listed(const Covered& covered) {
  std::vector<std::string> ranges;
  for (const auto& [axis, range] : covered.extents) {
    ranges.push_back(axis + " " + with_commas(range.first) +
                     (range.first == range.second ? "" : "–" + with_commas(range.second)));
  }
  return fmt::format("{}", fmt::join(ranges, ", "));
}

// Backends on which the op reached the same cases share a row.
Markup coverage_rows(const std::string& op, const std::map<std::string, Covered>& backends) {
  std::map<std::array<std::string, 3>, Markup> counts;
  for (const auto& [name, covered] : backends) {
    counts[{extents_listed(covered), kinds_listed(covered.layouts),
            kinds_listed(covered.values)}] +=
        markup("{} on {}<small>{}{}</small>", with_commas(covered.conclusive), name,
               fmt::format("{}", fmt::join(covered.dtypes, " ")),
               covered.waived.empty() ? "" : fmt::format("; {}", fmt::join(covered.waived, "; ")));
  }
  Markup rows;
  for (const auto& [reached, count] : counts) {
    rows += markup("<tr><th scope=\"row\">{}<td>{}<td>{}<td>{}<td>{}\n", op, count, reached[0],
                   reached[1], reached[2]);
  }
  return rows;
}

}  // namespace

Markup coverage_section(const Results& results) {
  std::map<std::string, std::map<std::string, Covered>> ops;
  for (const Group& group : results.groups) {
    if (!group.reached.options.empty()) ops[group.op][group.backend].add(group);
  }
  if (ops.empty()) return {};
  Markup rows;
  for (const auto& [op, backends] : ops) rows += coverage_rows(op, backends);
  return markup(R"(<section id="coverage"><h2>What the cases covered</h2>
<details><summary>The shapes, layouts and values of {}</summary><div class="scroll"><table>
<thead><tr><th>op<th>conclusive cases<th>extents<th>layouts<th>values<tbody>
{}</table></div></details></section>
)",
                counted(std::ssize(ops), "op"), rows);
}

}  // namespace gradgate
