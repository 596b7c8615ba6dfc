// The timings of `bench`: a table for each op, from whose rows speed.js plots speed against
// accuracy.
#include "reports/speed.hpp"

#include "reports/html/sections.hpp"

namespace gradgate {
namespace {

Markup table_of(const SpeedTable& table) {
  Markup rows = markup("<thead><tr>");
  for (std::size_t column = 0; column < kSpeedColumns.size(); ++column) {
    rows += markup("<th{}>{}", Markup{is_text_column(column) ? " class=\"words\"" : ""},
                   kSpeedColumns[column]);
  }
  rows += markup("<tbody>\n");
  for (const SpeedRow& row : table.rows) {
    const Timing& timing = *row.timing;
    rows += markup(R"(<tr data-backend="{}" data-share="{:.4g}" data-error="{:.4g}">)",
                   timing.backend, timing.share(), timing.worst_error);
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      const bool is_imprecise = column + 1 == row.cells.size() && timing.worst_error > 1;
      const char* kind = is_text_column(column) ? " class=\"words\""
                         : is_imprecise         ? " class=\"imprecise\""
                                                : "";
      rows += markup("<td{}>{}", Markup{kind}, row.cells[column]);
    }
    rows += markup("\n");
  }
  return markup(
      "<section class=\"timings\"><h3>{}</h3><div class=\"scroll\" tabindex=\"0\"><table>{}</table>"
      "</div></section>\n",
      table.title, rows);
}

}  // namespace

Markup speed_section(const Results& results) {
  if (results.timings.empty()) return {};
  Markup notes;
  for (const std::string& note : speed_notes(results)) notes += markup(" {}", note);
  Markup tables;
  for (const SpeedTable& table : speed_tables(results)) tables += table_of(table);
  return markup(R"(<section id="speed"><div class="heading"><h2>Speed</h2></div>
<p class="faint">Each kernel passed on the very case that it is timed on. The spread is that of the
middle half of the calls. Operands that stay in a cache can pass 100% of the peak.{}</p>
{}</section>
)",
                notes, tables);
}

}  // namespace gradgate
