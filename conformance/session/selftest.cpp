#include "conformance/session/selftest.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <future>
#include <thread>

#include "conformance/workers/locate.hpp"

namespace gradgate {
namespace {

// The ops that the member has, of those that the user selected.
std::vector<std::string> ops_of(const ZooMember& member, const Selection& selection) {
  const std::vector<SelectedOp> wanted = select(built_in_catalogue(), selection);
  std::vector<std::string> names;
  for (const SelectedOp& selected : select(built_in_catalogue(), {{member.ops}})) {
    const std::string& name = selected.op->name;
    const bool is_wanted = std::ranges::count(wanted, selected.op, &SelectedOp::op) > 0;
    if (is_wanted && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

SelftestTrial try_member(const ZooMember& member, RunOptions options) {
  options.stops_at_first_failure = member.is_faulty;
  options.investigates = options.investigates && member.is_faulty;
  const BackendSource source = backend_in_worker(std::string("zoo:") + member.name,
                                                 {options.gate.memory_limit, options.stop});
  Results results = run(built_in_catalogue(), {source}, options).results;
  const bool is_right = exit_status(results) == (member.is_faulty ? kDoesNotConform : kConforms);
  return {std::move(results), is_right};
}

// Each job takes whole members, since shrinking keeps only one busy. The trials are heard in the
// members' order, until hear gives false.
void try_members(const std::vector<ZooMember>& members, const RunOptions& options,
                 const std::function<bool(const ZooMember&, const SelftestTrial&)>& hear) {
  std::vector<std::packaged_task<SelftestTrial()>> tasks;
  std::vector<std::pair<ZooMember, std::future<SelftestTrial>>> trials;
  for (const ZooMember& member : members) {
    RunOptions own = options;
    own.jobs = 1;
    own.selection.ops = ops_of(member, options.selection);
    if (own.selection.ops.empty()) continue;
    trials.emplace_back(member,
                        tasks.emplace_back([=] { return try_member(member, own); }).get_future());
  }
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> jobs(options.jobs);
  for (std::jthread& job : jobs) {
    job = std::jthread([&](const std::stop_token& stop) {
      for (std::size_t task = next++; task < tasks.size() && !stop.stop_requested(); task = next++)
        tasks[task]();
    });
  }
  for (auto& [member, trial] : trials) {
    if (!hear(member, trial.get())) return;
  }
}

}  // namespace

std::vector<ZooMember> zoo_members() {
  void* library = dlopen((library_directory() / "zoo.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, "gradgate_zoo_member");
  if (symbol == nullptr)
    throw BackendUnavailable(std::string("the zoo did not load: ") + dlerror());
  const auto member_at = reinterpret_cast<decltype(&gradgate_zoo_member)>(symbol);
  std::vector<ZooMember> members;
  while (const ZooMember* member = member_at(members.size())) members.push_back(*member);
  return members;
}

SelftestTotal selftest(const RunOptions& options, int seeds, const SelftestListener& listener) {
  SelftestTotal total;
  try {
    const std::vector<ZooMember> members = zoo_members();
    for (int round = 0; round < seeds && total.unfinished.empty(); ++round) {
      RunOptions own = options;
      own.seed += round;
      own.investigates = round == 0;  // Later seeds show no triggers.
      try_members(members, own, [&](const ZooMember& member, const SelftestTrial& trial) {
        if (trial.results.complete && trial.results.groups.empty() && !own.selection.dtypes.empty())
          return true;  // It has none of those types.
        if (exit_status(trial.results) == kNotChecked) {
          const std::vector<std::string>& gaps = trial.results.unchecked;
          total.unfinished = gaps.empty() ? "interrupted" : gaps.front();
          return false;
        }
        (member.is_faulty ? total.faults : total.honest) += 1;
        total.caught += member.is_faulty && trial.is_right ? 1 : 0;
        total.accused += !member.is_faulty && !trial.is_right ? 1 : 0;
        if (round == 0 || !trial.is_right) listener(member, trial);
        return true;
      });
    }
  } catch (const BackendUnavailable& error) {
    total.unfinished = error.what();
  }
  if (total.faults + total.honest == 0 && total.unfinished.empty())
    total.unfinished = "no kernel matched";
  return total;
}

}  // namespace gradgate
