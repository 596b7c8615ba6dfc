#include "conformance/results/json.hpp"

#include <fmt/core.h>

#include "conformance/results/json_slot.hpp"
#include "reference/catalogue/catalogue.hpp"

// Each function states one part of the format, for reading and writing alike.
namespace gradgate::json_slot {

void transfer(Slot slot, Verdict& verdict) { transfer_name(slot, verdict, kVerdicts); }
void transfer(Slot slot, Check& check) { transfer_name(slot, check, kChecks); }

void transfer(Slot slot, Counts& counts) {
  for (const Verdict verdict : kVerdicts) slot.required(name_of(verdict), counts[verdict]);
  for (const Verdict verdict : kCountedApart) slot.defaulted(name_of(verdict), counts[verdict]);
}

void transfer(Slot slot, WorstError& bin) {
  slot.required("cases", bin.cases).required("worst", bin.worst);
  slot.require(bin.worst >= 0, "an error cannot be negative or NaN");
}

// Each bin that is not empty, under its upper edge.
template <class Bin, int Lowest, int Highest>
void transfer(Slot slot, PowerBins<Bin, Lowest, Highest>& all) {
  std::size_t filled = 0;
  if (!slot.is_read()) slot.json() = Json::object();
  for (int bin = 0; bin <= all.kLast; ++bin) {
    const std::string edge = fmt::format("{:.17g}", all.upper_edge(bin));
    slot.optional(edge, all.bins[bin]);
    filled += slot.json().count(edge);
  }
  slot.require(filled == slot.json().size(), "has a key that is not the edge of a bin");
}

void transfer(Slot slot, Accuracy& accuracy) {
  slot.required("error_to_bound", accuracy.error_to_bound).required("ulps", accuracy.ulps);
  slot.required("by_sum_length", accuracy.by_sum_length);
}

void transfer(Slot slot, ErrorMap::Side& side) {
  Signed axis{side.axis};
  slot.required("axis", axis).required("step", side.step);
  slot.require(side.axis >= -1 && side.step > 0, "needs an axis from -1 on, and a step above 0");
}

void transfer(Slot slot, ErrorMap::Element& element) {
  slot.required("index", element.index).required("got", element.got);
  slot.required("expected", element.expected).required("bound", element.bound);
}

void transfer(Slot slot, ErrorMap& map) {
  slot.required("before_shrinking", map.before_shrinking).required("output", map.output);
  slot.required("shape", map.shape).required("wrong", map.wrong);
  slot.required("rows", map.rows).required("columns", map.columns);
  slot.required("cells", map.cells).required("worst", map.worst);
  slot.require(std::max(map.rows.axis, map.columns.axis) < std::ssize(map.shape),
               "a map names an axis that its shape lacks");
  const auto is_row = [&](const std::string& row) {
    return row.size() == map.cells[0].size() && std::ssize(row) <= ErrorMap::kMostColumns &&
           row.find_first_not_of("0123456789") == std::string::npos;
  };
  slot.require(
      std::ssize(map.cells) <= ErrorMap::kMostRows && std::ranges::all_of(map.cells, is_row),
      fmt::format("a map's cells must be up to {} equal rows of up to {} digits",
                  ErrorMap::kMostRows, ErrorMap::kMostColumns));
}

void transfer(Slot slot, Machine& machine) {
  slot.required("processor", machine.processor).required("threads", machine.threads);
  slot.required("system", machine.system).required("compiler", machine.compiler);
}

void transfer(Slot slot, Timing& timing) {
  const auto amount = [&](const std::string& key, double& value) {
    slot.required(key, value).require(value >= 0 && value < 1e30, key + " must be from 0 to 1e30");
  };
  slot.required("backend", timing.backend).required("op", timing.op);
  slot.required("dtype", timing.dtype).required("layer", timing.layer);
  slot.required("threads", timing.threads).required("case", timing.case_id);
  slot.required("worst_error", timing.worst_error).required("repeats", timing.repeats);
  amount("median", timing.median);
  amount("lower_quartile", timing.lower_quartile);
  amount("upper_quartile", timing.upper_quartile);
  slot.required("whole_call", timing.is_whole_call);
  amount("bytes", timing.bytes);
  amount("operations", timing.operations);
  amount("peak_bytes", timing.peak_bytes);
  amount("peak_operations", timing.peak_operations);
  slot.require(timing.threads > 0 && timing.repeats > 0 && timing.median > 0,
               "threads, repeats and median must be above 0");
}

void transfer(Slot slot, Evidence& evidence) {
  slot.required("output", evidence.output).required("message", evidence.message);
  slot.optional("log", evidence.log);
  if (slot.is_read() && slot.has("index")) evidence.worst.emplace();
  if (!evidence.worst) return;
  Mismatch& worst = *evidence.worst;
  slot.required("index", worst.index).required("got", worst.got);
  slot.required("expected", worst.expected).required("bound", worst.bound);
  slot.required("bound_kind", worst.bound_kind);
}

// A phrase that this release would word otherwise is kept as it stands.
Conditions conditions_from(const std::string& op_name, const std::vector<std::string>& texts) {
  const auto op = std::ranges::find(built_in_catalogue(), op_name, &Op::name);
  Conditions conditions;
  for (const std::string& text : texts) {
    const Condition parsed =
        parse_condition(op == built_in_catalogue().end() ? nullptr : &*op, text);
    conditions.push_back(text_of(parsed) == text ? parsed : Fact{Trait::unknown, "", text});
  }
  return conditions;
}

void transfer(Slot slot, Finding& finding) {
  slot.required("backend", finding.backend).required("op", finding.op);
  slot.required("dtype", finding.dtype).required("verdict", finding.verdict);
  slot.required("check", finding.check).required("case", finding.case_id);
  slot.required("replay", finding.replay).optional("path", finding.path);
  slot.optional("folder", finding.folder).optional("known", finding.known);
  if (slot.is_read()) finding.evidence.resize(1);
  transfer(slot, finding.evidence.front());
  std::vector<Evidence> also(finding.evidence.begin() + 1, finding.evidence.end());
  std::vector<std::string> trigger = texts_of(finding.trigger);
  slot.required("also", also).required("trigger", trigger);
  slot.required("diagnosis", finding.diagnosis).required("confirmed", finding.confirmed);
  slot.required("elements", finding.elements).required("cases", finding.cases);
  slot.required("unexplained_cases", finding.unexplained_cases);
  slot.optional("first_case", finding.first_case_id).optional("maps", finding.maps);
  slot.optional("sightings", finding.failing_cases);
  if (!slot.is_read()) return;
  finding.evidence.insert(finding.evidence.end(), also.begin(), also.end());
  finding.trigger = conditions_from(finding.op, trigger);
}

void transfer(Slot slot, Liberties& liberties) {
  slot.required("truncating_stores", liberties.truncating_stores);
  slot.required("tf32_products", liberties.tf32_products);
  slot.required("function_ulps", liberties.function_ulps);
  slot.optional("fp8_sums", liberties.fp8_sums).optional("transforms", liberties.transforms);
  slot.optional("fast_functions", liberties.fast_functions);
  slot.optional("relative_error", liberties.relative_error);
  slot.optional("absolute_error", liberties.absolute_error);
}

void transfer(Slot slot, Reached& reached) {
  slot.required("extents", reached.extents).required("largest", reached.largest);
  slot.required("layouts", reached.layouts).required("values", reached.values);
  slot.required("options", reached.options);
  const auto is_range = [](const auto& axis) { return axis.second.size() == 2; };
  slot.require(std::ranges::all_of(reached.extents, is_range),
               "an axis needs a least and a most extent");
}

void transfer(Slot slot, Group& group) {
  slot.required("backend", group.backend).required("op", group.op).required("dtype", group.dtype);
  transfer(slot, group.counts);
  slot.required("arithmetic", group.arithmetic).required("declared", group.declared);
  slot.optional("liberties", group.liberties).optional("wanted", group.wanted);
  slot.optional("waived", group.waived).optional("split", group.is_split);
  slot.required("conclusive", group.tested.conclusive);
  slot.required("gradients_resolved", group.gradients_resolved);
  slot.optional("wrong_forwards", group.wrong_forwards);
  slot.defaulted("elements", group.tested.elements);
  slot.required("unbounded_elements", group.tested.unjudged_elements);
  slot.required("worst_error", group.worst_error).optional("declined", group.declined);
  slot.optional("accuracy", group.accuracy).optional("allowed", group.allowed);
  slot.optional("replayed", group.replayed).optional("skipped", group.skipped);
  slot.optional("mended", group.fixed).optional("ended_early", group.ended_early);
  slot.optional("reached", group.reached).optional("fitted_cases", group.fitted_cases);
  slot.optional("fitted_declined", group.fitted_declined);
  slot.require(
      group.fitted_declined <= group.fitted_cases && group.fitted_cases <= group.counts.total(),
      "has more fitted cases than cases");
}

void transfer(Slot slot, BackendSummary& backend) {
  slot.required("name", backend.name).required("available", backend.available);
  slot.required("description", backend.description);
  slot.optional("sha1", backend.hashes).optional("unclaimed", backend.unclaimed);
}

void transfer(Slot slot, Shard& shard) {
  slot.required("index", shard.index).required("count", shard.count);
  slot.required("options", shard.options);
  require_valid(shard);
}

void transfer(Slot slot, Results& results) {
  slot.require(!slot.is_read() || slot.has("groups") || slot.has("summary"),
               "holds no results of gradgate");
  std::int64_t format = 1;
  slot.required("format", format);
  slot.require(format == 1, fmt::format("has format {}, and this release reads 1", format));
  std::int64_t status = exit_status(results);
  Counts summary = results.summary();
  slot.required("version", results.version).required("command", results.command);
  slot.required("complete", results.complete).required("exit_status", status);
  slot.required("arithmetic", results.arithmetic).required("strict", results.strict);
  slot.optional("started", results.started);
  slot.optional("seed", results.seed).optional("level", results.level);
  slot.optional("baseline", results.baseline).optional("shard", results.shard);
  slot.required("summary", summary).optional("machines", results.machines);
  slot.required("backends", results.backends).required("groups", results.groups);
  slot.required("findings", results.findings).optional("timings", results.timings);
  slot.required("errors", results.errors).required("unchecked", results.unchecked);
  slot.required("notes", results.notes);
  // Otherwise a file that has lost a part could turn green.
  slot.require(summary == results.summary(), "its summary is not the sum of its groups");
  slot.require(status == exit_status(results),
               "its exit_status does not follow from the rest of it");
}

}  // namespace gradgate::json_slot

namespace gradgate {

void require_valid(const Shard& shard) {
  constexpr std::int64_t kMostShards = 4096;
  if (shard.count < 1 || shard.count > kMostShards) {
    throw InputError(fmt::format("a run has 1 to {} shards, not {}", kMostShards, shard.count));
  }
  if (shard.index < 1 || shard.index > shard.count) {
    throw InputError(fmt::format("shards count from 1 to {}, so there is no shard {}", shard.count,
                                 shard.index));
  }
}

std::filesystem::path results_path(const std::filesystem::path& target) {
  std::error_code ignored;
  return std::filesystem::is_directory(target, ignored) ? target / kResultsFileName : target;
}

std::string json_report(Results results) {
  Json json;
  transfer(json_slot::Slot::to_write(json), results);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Results read_results(const std::filesystem::path& path) {
  Json json = read_json_file(path, kLargestResultsFile);
  Results results;
  with_context(path.string(), [&] { transfer(json_slot::Slot::to_read(json), results); });
  return results;
}

}  // namespace gradgate
