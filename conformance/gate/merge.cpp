#include "conformance/gate/merge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "conformance/gate/matching.hpp"
#include "conformance/results/json.hpp"
#include "conformance/search/reach.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

using Texts = std::vector<std::string>;
using Options = std::map<std::string, Texts>;

std::string digest(const std::string& text) {
  return fmt::format("with digest {:016x}", stream_key(0, text));
}

Texts values_of(const Options& options, const std::string& name) {
  const auto found = options.find(name);
  return found == options.end() ? Texts() : found->second;
}

// The shard's options, plus the settings that Results stores in fields of its own.
Options all_options(const Results& results) {
  Options options = results.shard->options;
  options["version"] = {results.version};
  options["a shard count of"] = {std::to_string(results.shard->count)};
  options["--seed"] = {std::to_string(results.seed.value_or(0))};
  options["--level"] = {results.level};
  options["--arithmetic"] = {results.arithmetic};
  if (results.strict) options["--strict"] = {"on"};
  return options;
}

void require_alike(const ShardResults& first, const ShardResults& other) {
  const Options mine = all_options(first.results);
  const Options its = all_options(other.results);
  for (const Options* options : {&mine, &its}) {
    for (const auto& option : *options) {
      const std::string& name = option.first;
      const auto shown = [&](const Options& one) {
        const Texts values = values_of(one, name);
        return values.empty() ? "no " + name : name + " " + join(values, ", ");
      };
      if (values_of(mine, name) == values_of(its, name)) continue;
      throw InputError(fmt::format("the shards are not of one run: {} has {}, and {} has {}",
                                   first.path, shown(mine), other.path, shown(its)));
    }
  }
}

void require_each_once(const std::vector<ShardResults>& shards) {
  const std::int64_t count = shards.front().results.shard->count;
  std::map<std::int64_t, std::string> paths;
  for (const ShardResults& shard : shards) {
    const auto [earlier, is_new] = paths.emplace(shard.results.shard->index, shard.path);
    if (is_new) continue;
    throw InputError(fmt::format("shard {} of {} is given twice: {} and {}", earlier->first, count,
                                 earlier->second, shard.path));
  }
  constexpr std::size_t kMostListed = 20;
  Texts missing;
  for (std::int64_t index = 1; index <= count && missing.size() <= kMostListed; ++index) {
    if (paths.contains(index)) continue;
    missing.push_back(missing.size() < kMostListed ? std::to_string(index) : "...");
  }
  if (missing.empty()) return;
  const bool is_one = missing.size() == 1;
  throw InputError(fmt::format("{} {} of {} {} missing", is_one ? "shard" : "shards",
                               join(missing, ", "), count, is_one ? "is" : "are"));
}

void require_same_baseline(const Results& shard, const Baseline* baseline) {
  const Texts had = values_of(shard.shard->options, "--baseline");
  if (had.empty() || (baseline != nullptr && had.front() == digest(baseline_text(*baseline))))
    return;
  throw InputError("the shards ran with another baseline, which they knew as " + shard.baseline);
}

// A class of arithmetic decides how cases are judged, so it cannot be granted afterwards.
void require_grants_applied(const Baseline& baseline, const Results& results) {
  for (const Group& group : results.groups) {
    const Grant* grant = baseline.loosest_grant(group);
    if (grant == nullptr || !group.allowed.empty() ||
        grant->arithmetic <= parse_arithmetic(results.arithmetic)) {
      continue;
    }
    throw InputError("the baseline grants " + name_of(grant->arithmetic) + " arithmetic to " +
                     group.title() + ", so each shard must run with --baseline too");
  }
}

// Liberties also decide how cases are judged, so they cannot be restricted afterwards.
void require_liberties_held(const Baseline& baseline, const Results& results) {
  for (const Group& group : results.groups) {
    if (!group.liberties.exceed(baseline.most_liberties(group).value_or(group.liberties))) continue;
    throw InputError(group.title() + " declares more than the baseline records, so each shard " +
                     "must run with --baseline too");
  }
}

Selection selection_of(const Options& options) {
  Selection selection{
      values_of(options, "--op"),
      {},
      join(values_of(options, "--shape"), ""),
      values_of(options, "--attr"),
      {join(values_of(options, "--shapes"), ""), join(values_of(options, "--sizes"), ""), "",
       !values_of(options, "--contiguous").empty()}};
  for (const std::string& name : values_of(options, "--dtype")) {
    selection.dtypes.push_back(parse_dtype(name));
  }
  return selection;
}

// Shards may run on different machines, so every distinct description is kept.
std::optional<BackendSummary> merged_backend(const std::vector<ShardResults>& shards,
                                             const std::string& name) {
  Texts descriptions;
  BackendSummary merged{name};
  std::map<std::string, std::string> first_paths;  // For each hashed file, the first shard with it.
  for (const ShardResults& shard : shards) {
    for (const BackendSummary& backend : shard.results.backends) {
      if (backend.name != name) continue;
      if (!backend.available) return backend;
      for (const auto& [file, hash] : backend.hashes) {
        const std::string& first = first_paths.try_emplace(file, shard.path).first->second;
        if (merged.hashes.try_emplace(file, hash).first->second == hash) continue;
        throw InputError(fmt::format(
            "the shards tested different builds of {}: its SHA-1 is {} in {}, and {} in {}", file,
            merged.hashes[file], first, hash, shard.path));
      }
      if (!descriptions.empty() && backend.unclaimed != merged.unclaimed &&
          shard.results.complete) {
        throw InputError(shard.path + ": " + name +
                         " claims other ops or types than in the shards before");
      }
      if (descriptions.empty()) merged.unclaimed = backend.unclaimed;
      if (std::ranges::count(descriptions, backend.description) == 0) {
        descriptions.push_back(backend.description);
      }
    }
  }
  if (descriptions.empty()) return std::nullopt;
  merged.description = join(descriptions, "; in other shards, ");
  return merged;
}

// "none" is the loosest.
std::string looser_class(const std::string& one, const std::string& other) {
  if (one == "none" || other == "none") return "none";
  return name_of(std::max(parse_arithmetic(one), parse_arithmetic(other)));
}

void add_part(const Op& op, const Group& part, Group& whole) {
  if (part.tested.elements > 0)
    whole.arithmetic = whole.tested.elements > 0 ? looser_class(whole.arithmetic, part.arithmetic)
                                                 : part.arithmetic;
  whole.counts += part.counts;
  whole.tested += part.tested;
  whole.accuracy += part.accuracy;
  for (const auto count : {&Group::gradients_resolved, &Group::wrong_forwards, &Group::fitted_cases,
                           &Group::fitted_declined, &Group::skipped})
    whole.*count += part.*count;
  whole.worst_error = std::max(whole.worst_error, part.worst_error);
  whole.ended_early = whole.ended_early || part.ended_early;
  if (whole.declined.empty()) whole.declined = part.declined;
  add_reach(op, part.reached, whole.reached);
  whole.is_split = false;
}

// Each part of a split group has shrunk and diagnosed a fault for itself.
void add_findings(const Group& part, const std::vector<Finding>& found, std::vector<Finding>& all) {
  const std::ptrdiff_t earlier = part.is_split ? std::ssize(all) : 0;
  for (const Finding& finding : found) {
    if (!part.has(finding)) continue;
    const auto same = std::find_if(all.begin(), all.begin() + earlier, [&](const Finding& one) {
      return part.has(one) && !one.first_case_id.empty() && !finding.first_case_id.empty() &&
             one.verdict == finding.verdict && one.check == finding.check &&
             one.evidence[0].output == finding.evidence[0].output &&
             texts_of(one.trigger) == texts_of(finding.trigger);
    });
    if (same == all.begin() + earlier) {
      all.push_back(finding);
      continue;
    }
    same->cases += finding.cases;
    same->unexplained_cases += finding.unexplained_cases;
    same->failing_cases.insert(same->failing_cases.end(), finding.failing_cases.begin(),
                               finding.failing_cases.end());
  }
}

// Orders groups and findings as an unsharded run would.
void gather_groups(const std::vector<ShardResults>& shards, const Scope& scope, Results& results) {
  std::map<std::string, std::vector<std::pair<const ShardResults*, const Group*>>> by_title;
  for (const ShardResults& shard : shards) {
    for (const Group& group : shard.results.groups) {
      auto& parts = by_title[group.title()];
      if (!parts.empty() && !(group.is_split && parts[0].second->is_split))
        throw InputError(shard.path + ": another shard has " + group.title() + " too");
      parts.emplace_back(&shard, &group);
    }
  }
  for (const BackendSummary& backend : results.backends) {
    for (const SelectedOp& selected : scope.selected_ops) {
      const Group wanted{backend.name, selected.op->name, name_of(selected.dtype)};
      const auto found = by_title.extract(wanted.title());
      const bool is_whole = found.empty() ? backend.lacks(wanted.op, wanted.dtype)
                                          : !found.mapped()[0].second->is_split ||
                                                found.mapped().size() == shards.size();
      if (!is_whole && backend.available)
        results.unchecked.push_back("the shards did not run all of " + wanted.title());
      if (found.empty()) continue;
      for (const auto& [shard, part] : found.mapped()) {
        part == found.mapped()[0].second ? results.groups.push_back(*part)
                                         : add_part(*selected.op, *part, results.groups.back());
        add_findings(*part, shard->results.findings, results.findings);
      }
    }
  }
  if (by_title.empty()) return;
  const auto& [title, parts] = *by_title.begin();
  throw InputError(parts[0].first->path + ": has " + title + ", which this program would not run");
}

}  // namespace

Shard parse_shard(const std::string& text) {
  const std::vector<std::string_view> parts = split(text, '/');
  if (parts.size() != 2) throw InputError(quote(text) + " is not I/N, such as 2/5");
  Shard shard{parse_integer(parts[0]), parse_integer(parts[1])};
  require_valid(shard);
  return shard;
}

Options shard_options(const std::vector<BackendSource>& backends, const RunOptions& options) {
  Options all = {{"--op", options.selection.ops}, {"--attr", options.selection.attributes}};
  for (const BackendSource& backend : backends) all["--backend"].push_back(backend.name);
  for (const DType dtype : options.selection.dtypes) all["--dtype"].push_back(name_of(dtype));
  const ConstraintText& takes = options.selection.takes;
  if (!takes.shapes.empty()) all["--shapes"] = {takes.shapes};
  if (!takes.sizes.empty()) all["--sizes"] = {takes.sizes};
  if (takes.is_dense_only) all["--contiguous"] = {"true"};
  if (!options.selection.shape.empty()) all["--shape"] = {options.selection.shape};
  if (options.cases) all["--cases"] = {std::to_string(*options.cases)};
  if (options.seconds) all["--time"] = {real_text(*options.seconds)};
  if (options.gate.allows_liberties) all["--allow-declared"] = {"on"};
  for (const auto& [name, value] : options.gate.arithmetic_options()) all["--" + name] = {value};
  all["--timeout"] = {real_text(options.gate.timeout_seconds)};
  all["--memory-limit"] = {std::to_string(options.gate.memory_limit >> 20)};
  if (options.baseline != nullptr) all["--baseline"] = {digest(baseline_text(*options.baseline))};
  Texts folders;
  for (const std::filesystem::path& path : options.corpus) folders.push_back(path.filename());
  if (!folders.empty()) all["--corpus"] = {digest(join(folders, "\n"))};
  std::erase_if(all, [](const auto& option) { return option.second.empty(); });
  return all;
}

void require_one_run(std::vector<ShardResults>& shards) {
  for (const ShardResults& shard : shards) {
    if (!shard.results.shard) throw InputError(shard.path + ": is not of a run with --shard");
    require_alike(shards.front(), shard);
  }
  require_each_once(shards);
  std::ranges::sort(shards, {}, [](const ShardResults& one) { return one.results.shard->index; });
}

Results merge(const Catalogue& catalogue, const std::vector<ShardResults>& shards,
              Baseline* baseline, bool updates_baseline) {
  const Results& first = shards.front().results;
  const std::string version = Report("", {}).results.version;
  if (first.version != version) {
    throw InputError(fmt::format("{}: is from version {}, and only that can merge it; this is {}",
                                 shards.front().path, first.version, version));
  }
  require_same_baseline(first, baseline);
  const Options& options = first.shard->options;
  const Scope scope(catalogue, selection_of(options), parse_level(first.level),
                    first.seed.value_or(0));
  Results results{first.command, version, first.seed, first.level, first.arithmetic, first.strict};
  for (const std::string& name : values_of(options, "--backend")) {
    if (const auto backend = merged_backend(shards, name)) results.backends.push_back(*backend);
  }
  gather_groups(shards, scope, results);
  results.started = first.started;
  for (const ShardResults& shard : shards) {
    results.started = std::min(results.started, shard.results.started);
    results.complete = results.complete && shard.results.complete;
    results.machines.insert(shard.results.machines.begin(), shard.results.machines.end());
    for (const std::string& error : shard.results.errors) {
      if (std::ranges::count(results.errors, error) == 0) results.errors.push_back(error);
    }
  }
  if (values_of(options, "--cases") == Texts{"0"}) results.unchecked = first.unchecked;
  if (baseline != nullptr) require_grants_applied(*baseline, results);
  if (baseline != nullptr && !updates_baseline) require_liberties_held(*baseline, results);
  conclude(catalogue, scope, baseline, updates_baseline, results);
  return results;
}

}  // namespace gradgate
