#include <algorithm>
#include <cstdio>

#include "reports/changes.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/results_file.hpp"

namespace gradgate {

ExitStatus diff_command(const Arguments& arguments) {
  const Results before = read_results(results_path(arguments.targets.at(0)));
  const Results after = read_results(results_path(arguments.targets.at(1)));
  const std::vector<Change> changes = changes_between(before, after);
  std::fputs(changes_text(changes).c_str(), stdout);
  const bool is_worse = std::ranges::count(changes, Change::worse, &Change::direction) > 0;
  return is_worse ? kDoesNotConform : kConforms;
}

}  // namespace gradgate
