// Each finding: its diagnosis, its case, where it is wrong, and how to run it again.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "conformance/results/faults.hpp"
#include "reports/html/sections.hpp"

namespace gradgate {
namespace {

constexpr std::size_t kMostOpenAtFirst = 3;

// "f32/2x3@1x2+1/normal,scale=2" as "f32  2x3, strides 1x2, offset 1  normal, scale=2".
std::string spelled_out(std::string_view field) {
  std::string text;
  int slashes = 0;
  for (const char letter : field) {
    const bool is_in_layout = slashes == 1;
    slashes += letter == '/' ? 1 : 0;
    text += letter == '/'                   ? "  "
            : letter == ','                 ? ", "
            : letter == '@' && is_in_layout ? ", strides "
            : letter == '+' && is_in_layout ? ", offset "
                                            : std::string(1, letter);
  }
  return text;
}

// The attributes and operands in a case id, one to a line. A case folder may have no id.
Markup case_part(const Finding& finding) {
  std::string_view rest = finding.case_id;
  if (!rest.starts_with("v1:")) return {};
  constexpr int kAttributesField = 3;  // After the version, the op and the type.
  Markup lines;
  for (int position = 0; !rest.empty(); ++position) {
    const std::string_view field = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(rest.size(), field.size() + 1));
    if (position < kAttributesField || field.empty()) continue;
    const std::size_t equals = position == kAttributesField ? field.npos : field.find('=');
    const std::string_view name = position == kAttributesField ? "attributes"
                                  : equals == field.npos       ? "call"
                                                               : field.substr(0, equals);
    lines += markup("<dt>{}<dd>{}", name, spelled_out(field.substr(equals + 1)));
  }
  return markup(R"(<h4>{}</h4><dl class="case">{}</dl>)",
                finding.first_case_id.empty() ? "The case" : "The shrunk case", lines);
}

std::string place_of(const ErrorMap& map) {
  return map.before_shrinking ? ", before shrinking" : "";
}

Markup heat_map(const ErrorMap& map) {
  double elements = 1;
  for (const std::int64_t extent : map.shape) elements *= static_cast<double>(extent);
  if (elements <= 1 || map.cells.empty()) return {};
  const auto side = [&](const ErrorMap::Side& one) {
    return fmt::format("{} {} {}", one.axis, one.axis < 0 ? 1 : map.shape[one.axis], one.step);
  };
  return markup(R"(<figure class="map" data-rows="{}" data-columns="{}" data-cells="{}">)"
                "<figcaption>{} wrong in <code>{}</code> of shape {}{}</figcaption></figure>",
                side(map.rows), side(map.columns), fmt::format("{}", fmt::join(map.cells, " ")),
                counted(map.wrong, "element"), map.output,
                fmt::format("{}", fmt::join(map.shape, " × ")), place_of(map));
}

Markup worst_elements(const Finding& finding) {
  const auto map =
      std::ranges::find_if(finding.maps, [](const ErrorMap& one) { return !one.worst.empty(); });
  if (map == finding.maps.end()) return {};
  Markup rows;
  for (const ErrorMap::Element& element : map->worst) {
    rows += markup(
        "<tr><td>[{}]<td>{}<td>{}<td>{:.3g}", fmt::format("{}", fmt::join(element.index, ", ")),
        element_text(element.got, finding.dtype), element_text(element.expected, finding.dtype),
        std::fabs(element.got - element.expected));
  }
  return markup(
      R"(<h4>The worst elements of <code>{}</code>{}</h4><div class="scroll"><table class="worst"><thead><tr>)"
      "<th>index<th>got<th>expected<th>error<tbody>{}</table></div>",
      map->output, place_of(*map), rows);
}

std::string badge_of(const Finding& finding) {
  return finding.known.empty() ? name_of(finding.verdict) : "known";
}

// The finding comes first among those that it names as like it.
Markup finding_part(std::span<const Finding* const> like, std::size_t number, bool is_further,
                    bool is_open) {
  const Finding& finding = *like.front();
  Markup details;
  for (const Detail& detail : fault_details(like)) {
    details += markup("<dt>{}<dd>{}", detail.label, detail.text);
  }
  Markup maps;
  for (const ErrorMap& map : finding.maps) maps += heat_map(map);
  Markup picture = maps.html.empty() ? maps : markup("<h4>Where it is wrong</h4>{}", maps);
  picture += worst_elements(finding);
  // The case goes to the half that has room.
  Markup diagnosis = markup("<h4>Diagnosis</h4><dl>{}</dl>", details);
  (maps.html.empty() ? picture : diagnosis) += case_part(finding);

  const std::string gist =
      finding.trigger.empty()
          ? finding.evidence.front().message
          : fmt::format("only when {}", fmt::join(texts_of(finding.trigger), ", and "));
  return markup(
      R"(<details class="finding" id="finding-{0}" data-op="{1}" data-column="{2}" )"
      R"(data-backend="{3}" data-verdict="{4}"{5}><summary><b class="badge {4}">{4}</b> )"
      R"(<span class="title">{6}</span> <span class="gist">{7}</span> )"
      R"(<span class="faint">{8}</span></summary><div class="halves"><div>{9}</div><div>{10}</div>)"
      R"(</div><div class="replay"><h4>To replay it</h4><pre>{11}</pre></div></details>)"
      "\n",
      number, finding.op, column_of(finding.dtype), finding.backend, badge_of(finding),
      is_further ? " data-further"
      : is_open  ? " open"
                 : "",
      finding_title(finding), gist, counted(finding.cases, "case"), diagnosis, picture,
      finding.replay);
}

}  // namespace

Markup findings_section(const Results& results) {
  if (results.findings.empty()) return {};
  Markup all;
  std::size_t number = 0;
  std::vector<std::vector<const Finding*>> faults = faults_of(results.findings);
  for (const Finding& finding : results.findings) {
    if (!finding.known.empty()) faults.push_back({&finding});
  }
  for (const std::vector<const Finding*>& fault : faults) {
    ++number;
    all += finding_part(fault, number, false, number == 1 || faults.size() <= kMostOpenAtFirst);
    for (const Finding* further : std::span(fault).subspan(1)) {
      all += finding_part({&further, 1}, ++number, true, false);
    }
  }
  return markup(
      "<section id=\"findings\"><div class=\"heading\"><h2>Findings</h2>"
      "<p id=\"findings-shown\"></p></div>\n{}</section>\n",
      all);
}

}  // namespace gradgate
