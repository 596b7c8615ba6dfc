// The table of ops against backends and types, and each group's figures for page.js to plot.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "reports/html/sections.hpp"

namespace gradgate {
namespace {

constexpr std::array<std::string_view, 5> kColumns = {"f64", "f32", "f16", "bf16", "other"};

// Fewer conclusive cases than a quick run must have.
constexpr std::int64_t kFewCases = 25;

struct Look {
  const char* name;
  const char* sign;  // So that nothing rests on colour alone.
  const char* meaning;
};

// One for each Standing.
constexpr std::array<Look, 7> kLooks = {{{"fail", "✕", "fail"},
                                         {"imprecise", "≈", "imprecise"},
                                         {"known", "✕", "known to the baseline"},
                                         {"inconclusive", "?", "inconclusive"},
                                         {"partial", "✓", "pass, with some cases declined"},
                                         {"pass", "✓", "pass"},
                                         {"unsupported", "–", "unsupported"}}};

struct Cell {
  Counts counts;
  std::int64_t conclusive = 0;
  Standing standing = Standing::unsupported;

  bool rests_on_few() const {
    return (standing == Standing::pass || standing == Standing::partial) && conclusive < kFewCases;
  }

  void add(const Group& group, Standing its) {
    conclusive += group.tested.conclusive;
    counts += group.counts;
    standing = std::min(standing, its);
    if (standing == Standing::pass && counts[Verdict::unsupported] > 0) {
      standing = Standing::partial;
    }
  }
};

struct Row {
  std::string op;
  std::map<std::pair<std::string, std::string>, Cell> cells;  // By backend and column.
  Standing standing = Standing::unsupported;
};

struct Matrix {
  std::vector<std::string> backends;
  std::vector<std::string> columns;
  std::vector<Row> rows;  // Those with findings first.

  explicit Matrix(const Results& results) {
    const std::vector<Group>& groups = results.groups;
    for (const Group& group : groups) {
      if (std::ranges::count(backends, group.backend) == 0) backends.push_back(group.backend);
      auto row = std::ranges::find(rows, group.op, &Row::op);
      if (row == rows.end()) row = rows.insert(row, {group.op});
      const Standing standing = standing_of(results, group);
      row->cells[{group.backend, column_of(group.dtype)}].add(group, standing);
      row->standing = std::min(row->standing, standing);
    }
    for (const std::string_view column : kColumns) {
      const auto is_in = [&](const Group& group) { return column_of(group.dtype) == column; };
      if (std::ranges::any_of(groups, is_in)) columns.emplace_back(column);
    }
    std::ranges::stable_sort(rows, {}, [](const Row& row) {
      return row.standing == Standing::partial ? Standing::pass : row.standing;
    });
  }
};

// Lets a long name wrap between its words.
Markup breakable(const std::string& name) {
  Markup result;
  for (const char letter : markup_text(name)) {
    result.html += letter;
    if (letter == '_' || letter == ':' || letter == '/') result.html += "<wbr>";
  }
  return result;
}

Markup cell_markup(const Cell& cell, const Markup& attributes) {
  std::vector<std::string> parts;
  for (const Verdict verdict : kVerdicts) {
    const std::int64_t count = cell.counts[verdict];
    if (count > 0) parts.push_back(with_commas(count) + " " + name_of(verdict));
  }
  const Look& look = kLooks[static_cast<std::size_t>(cell.standing)];
  constexpr std::int64_t kShortened = 10000;
  const std::string count = cell.conclusive < kShortened
                                ? std::to_string(cell.conclusive)
                                : std::to_string(cell.conclusive / 1000) + "k";
  return markup(R"(<td{}{} class="{}" title="{}">{}<small>{}</small>)", attributes,
                cell.rests_on_few() ? " data-few" : "", look.name,
                fmt::format("{}", fmt::join(parts, ", ")), look.sign,
                cell.standing == Standing::unsupported ? "" : count);
}

Markup table(const Matrix& matrix) {
  const auto first = [&](const std::string& column) {
    return column == matrix.columns.front() ? markup(" data-first") : Markup();
  };
  Markup backends;
  Markup columns;
  for (const std::string& backend : matrix.backends) {
    backends += markup(R"(<th scope="colgroup" colspan="{}" data-backend="{}"><span>{}</span>)",
                       matrix.columns.size(), backend, breakable(backend));
    for (const std::string& column : matrix.columns) {
      columns += markup(R"(<th scope="col"{}>{})", first(column), column);
    }
  }
  Markup body;
  for (const Row& row : matrix.rows) {
    body += markup(R"(<tr data-op="{}"><th scope="row">{})", row.op, breakable(row.op));
    for (const std::string& backend : matrix.backends) {
      for (const std::string& column : matrix.columns) {
        const auto cell = row.cells.find({backend, column});
        body += cell == row.cells.end() ? markup("<td{}>", first(column))
                                        : cell_markup(cell->second, first(column));
      }
    }
    body += markup("\n");
  }
  return markup(
      "<table id=\"matrix\" aria-label=\"Each op, by backend and type\"><thead>"
      "<tr><td>{}<tr><th scope=\"col\">op{}<tbody>\n{}</table>",
      backends, columns, body);
}

Markup legend(const Matrix& matrix) {
  std::array<bool, kLooks.size()> is_used{};
  bool has_few = false;
  for (const Row& row : matrix.rows) {
    for (const auto& [key, cell] : row.cells) {
      is_used[static_cast<int>(cell.standing)] = true;
      has_few = has_few || cell.rests_on_few();
    }
  }
  Markup items;
  for (std::size_t index = 0; index < kLooks.size(); ++index) {
    const Look& look = kLooks[index];
    if (!is_used[index]) continue;
    items += markup(R"(<li><i class="{}">{}</i>{})", look.name, look.sign, look.meaning);
  }
  if (has_few)
    items += markup(R"(<li><i class="pass" data-few>✓</i>pass, on fewer than {} cases)", kFewCases);
  return markup(R"(<ul class="legend">{}<li>A number counts the conclusive cases.</ul>)", items);
}

// "-3,5,,1": the exponent of the first upper edge in use, and from there each bin's content.
template <class Bins, class Text>
std::string bins_text(const Bins& all, Text text_of) {
  std::string text;
  int previous = 0;
  for (int bin = 0; bin <= Bins::kLast; ++bin) {
    if (all.bins[bin] == Bins().bins[0]) continue;
    text +=
        text.empty() ? fmt::format("{},", Bins::kLowest + bin) : std::string(bin - previous, ',');
    text += text_of(all.bins[bin]);
    previous = bin;
  }
  return text;
}

// What the groups reached. Most of it is the same in each type and backend, so is written once.
struct ReachedTable {
  std::map<std::string, std::size_t> numbers;
  Markup rows;

  std::string numbers_of(const Reached& reached) {
    std::vector<std::size_t> own;
    for (const Detail& detail : reached_details(reached)) {
      const Markup row = markup("<div><dt>{}<dd>{}</div>", detail.label, detail.text);
      const auto [entry, is_new] = numbers.try_emplace(row.html, numbers.size());
      if (is_new) rows += row;
      own.push_back(entry->second);
    }
    return fmt::format("{}", fmt::join(own, " "));
  }
};

Markup group_data(const Group& group, ReachedTable& reached) {
  Markup attributes;
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) attributes += markup(R"( data-{}="{}")", name, value);
  };
  std::vector<std::int64_t> counts;
  counts.reserve(kVerdicts.size());
  for (const Verdict verdict : kVerdicts) counts.push_back(group.counts[verdict]);
  add("counts", fmt::format("{}", fmt::join(counts, " ")));
  add("met", group.counts[Verdict::unsupported] == group.counts.total() ? "" : group.arithmetic);
  add("tested", group.counts.ran() == 0 ? "" : tested_text(group.tested));
  add("declared", fmt::format("{}", fmt::join(group.declared, ", ")));
  add("allowed", group.allowed);
  add("declined", group.declined);
  add("reached", reached.numbers_of(group.reached));
  const auto count = [](std::int64_t bin) { return std::to_string(bin); };
  add("bound", bins_text(group.accuracy.error_to_bound, count));
  add("ulps", bins_text(group.accuracy.ulps, count));
  add("sums", bins_text(group.accuracy.by_sum_length, [](const WorstError& bin) {
        return fmt::format("{}:{:.3g}", bin.cases, bin.worst);
      }));
  return markup("<i data-key=\"{} {}\" data-backend=\"{}\" data-type=\"{}\"{}></i>\n", group.op,
                column_of(group.dtype), group.backend, group.dtype, attributes);
}

}  // namespace

Standing standing_of(const Results& results, const Group& group) {
  const Counts& counts = group.counts;
  if (counts[Verdict::fail] + counts[Verdict::imprecise] > 0) {
    Counts known;
    for (const Finding& finding : results.findings) {
      if (!finding.known.empty() && group.has(finding)) known[finding.verdict] += finding.cases;
    }
    if (counts[Verdict::fail] > known[Verdict::fail]) return Standing::fail;
    // A known failure outranks an imprecise case, unless --strict makes that case fail.
    const bool shows_imprecise = counts[Verdict::imprecise] > known[Verdict::imprecise] &&
                                 (results.strict || counts[Verdict::fail] == 0);
    return shows_imprecise ? Standing::imprecise : Standing::known;
  }
  if (group.is_checked()) {
    return counts[Verdict::unsupported] > 0 ? Standing::partial : Standing::pass;
  }
  return counts[Verdict::pass] + counts[Verdict::inconclusive] > 0 ? Standing::inconclusive
                                                                   : Standing::unsupported;
}

std::string column_of(const std::string& dtype) {
  return std::ranges::count(kColumns, dtype) > 0 ? dtype : std::string(kColumns.back());
}

Markup matrix_section(const Results& results) {
  if (results.groups.empty()) return {};
  const Matrix matrix(results);
  Markup data;
  ReachedTable reached;
  for (const Group& group : results.groups) data += group_data(group, reached);
  return markup(R"(<section id="ops"><div class="heading"><h2>Ops</h2>
<div id="filter" role="search" hidden>
<input id="search" type="search" placeholder="Search ops and findings" aria-keyshortcuts="/"
 aria-label="Search ops and findings" autocomplete="off" spellcheck="false">
<select id="backend" aria-label="Backend" autocomplete="off"><option value="">All backends</select>
<select id="type" aria-label="Type" autocomplete="off"><option value="">All types</select>
<select id="verdict" aria-label="Verdict" autocomplete="off"><option value="">All verdicts
<option value="fail">Fail<option value="fail imprecise known">Any finding{}
<option value="inconclusive partial unsupported">Not fully checked</select>
</div><p id="shown" role="status"></p></div>
<div class="panes"><div class="overview"><div class="scroll">{}</div>{}</div>
<div id="group" role="region" aria-label="The chosen op and type">
<noscript><p class="faint">The plots, the heat maps and the filter need JavaScript.</p></noscript>
</div></div>
<template id="groups">
{}</template><template id="reached">{}</template></section>
)",
                results.baseline.empty() ? Markup() : markup(R"(<option value="known">Known)"),
                table(matrix), legend(matrix), data, reached.rows);
}

}  // namespace gradgate
