#include <algorithm>

#include "conformance/results/json.hpp"
#include "conformance/session/session.hpp"
#include "reference/core/text.hpp"

namespace gradgate {

Report Session::collect(const std::vector<std::string>& labels,
                        const std::vector<std::filesystem::path>& results) const {
  const std::string backend = "checks";
  prepare_output_folder(options_.out, "");
  Report report("run", {.arithmetic = Arithmetic::stepwise});
  Results& all = report.results;
  Inherited inherited;
  std::vector<std::string> descriptions;
  for (std::size_t index = 0; index < results.size(); ++index) {
    Results one = read_results(results_path(results[index]));
    const std::string prefix = labels.at(index) + ": ";
    for (Group& group : one.groups) {
      group.backend = backend;
      group.op = prefix + group.op;
      all.groups.push_back(std::move(group));
    }
    for (Finding& finding : one.findings) {
      finding.backend = backend;
      finding.op = prefix + finding.op;
      if (!finding.folder.empty()) {
        const std::filesystem::path source = results[index] / finding.folder;
        finding.folder += "-" + std::to_string(index + 1);
        inherited.folders[finding.folder] = source;
      }
      if (finding.known.empty() && fails_the_gate(finding.verdict, one.strict) &&
          finding.verdict != Verdict::fail) {
        all.unchecked.push_back(prefix + "is imprecise, and asks to be strict");
      }
      all.findings.push_back(std::move(finding));
    }
    for (const auto lines : {&Results::unchecked, &Results::notes, &Results::errors}) {
      for (const std::string& line : one.*lines) (all.*lines).push_back(prefix + line);
    }
    for (const BackendSummary& own : one.backends) {
      if (std::ranges::count(descriptions, own.description) == 0)
        descriptions.push_back(own.description);
    }
    all.complete = all.complete && one.complete;
  }
  all.backends.push_back({backend, join(descriptions, "; ")});
  write_output_folder(report, inherited, options_.out);
  return report;
}

}  // namespace gradgate
