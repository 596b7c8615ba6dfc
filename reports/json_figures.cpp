#include "reports/json_figures.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace gradgate {
namespace {

using Json = nlohmann::ordered_json;

// Leaves room to add up the counts of a thousand files.
constexpr std::int64_t kLargestCount = std::int64_t{1} << 53;

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

std::int64_t integer_from(const Json& json, std::int64_t least, const char* what) {
  require(json.is_number_integer() && json >= least && json <= kLargestCount,
          fmt::format("{} must be a whole number from {} to 2^53", what, least));
  return json.get<std::int64_t>();
}

std::vector<std::int64_t> positions_from(const Json& json) {
  std::vector<std::int64_t> positions;
  for (const Json& one : json.get_ref<const Json::array_t&>()) {
    positions.push_back(integer_from(one, 0, "an extent or index"));
  }
  return positions;
}

Json bin_json(std::int64_t count) { return count; }
Json bin_json(const WorstError& bin) {
  return {{"cases", bin.cases}, {"worst", real_to_json(bin.worst)}};
}

void read_bin(const Json& json, std::int64_t& count) { count = integer_from(json, 0, "a count"); }
void read_bin(const Json& json, WorstError& bin) {
  read_bin(json.at("cases"), bin.cases);
  bin.worst = real_from_json(json.at("worst"));
  require(bin.worst >= 0, "an error cannot be negative or NaN");
}

template <class Bins>
const std::vector<std::string>& keys_of() {
  static const std::vector<std::string> keys = [] {
    std::vector<std::string> edges(Bins::kLast + 1);
    for (int bin = 0; bin <= Bins::kLast; ++bin) {
      edges[bin] = fmt::format("{:.17g}", Bins::upper_edge(bin));
    }
    return edges;
  }();
  return keys;
}

// Each bin that is not empty, under its upper edge.
template <class Bins>
Json bins_json(const Bins& all) {
  Json json = Json::object();
  for (int bin = 0; bin <= Bins::kLast; ++bin) {
    if (all.bins[bin] != Bins().bins[0]) json[keys_of<Bins>()[bin]] = bin_json(all.bins[bin]);
  }
  return json;
}

template <class Bins>
void read_bins(const Json& json, Bins& all) {
  all = {};
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    const auto bin = std::ranges::find(keys_of<Bins>(), key) - keys_of<Bins>().begin();
    require(bin <= Bins::kLast, "\"accuracy\" has a key that is not the edge of a bin");
    read_bin(value, all.bins[bin]);
  }
}

Json side_json(const ErrorMap::Side& side) { return {{"axis", side.axis}, {"step", side.step}}; }

ErrorMap::Side side_from(const Json& json, const ErrorMap& map) {
  const ErrorMap::Side side{integer_from(json.at("axis"), -1, "a map's axis"),
                            integer_from(json.at("step"), 1, "a map's step")};
  require(side.axis < std::ssize(map.shape), "a map names an axis that its shape lacks");
  return side;
}

}  // namespace

Json real_to_json(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

double real_from_json(const Json& json) {
  if (json == "nan") return std::nan("");
  if (json == "inf") return HUGE_VAL;
  return json == "-inf" ? -HUGE_VAL : json.get<double>();
}

void to_json(Json& json, const Accuracy& accuracy) {
  json = {{"error_to_bound", bins_json(accuracy.error_to_bound)},
          {"ulps", bins_json(accuracy.ulps)},
          {"by_sum_length", bins_json(accuracy.by_sum_length)}};
}

void from_json(const Json& json, Accuracy& accuracy) {
  read_bins(json.at("error_to_bound"), accuracy.error_to_bound);
  read_bins(json.at("ulps"), accuracy.ulps);
  read_bins(json.at("by_sum_length"), accuracy.by_sum_length);
}

void to_json(Json& json, const ErrorMap& map) {
  json = {{"before_shrinking", map.before_shrinking},
          {"output", map.output},
          {"shape", map.shape},
          {"wrong", map.wrong},
          {"rows", side_json(map.rows)},
          {"columns", side_json(map.columns)},
          {"cells", map.cells},
          {"worst", Json::array()}};
  for (const ErrorMap::Element& element : map.worst) {
    json["worst"].push_back({{"index", element.index},
                             {"got", real_to_json(element.got)},
                             {"expected", real_to_json(element.expected)},
                             {"bound", real_to_json(element.bound)}});
  }
}

void from_json(const Json& json, ErrorMap& map) {
  map = {.before_shrinking = json.at("before_shrinking").get<bool>(),
         .output = json.at("output").get<std::string>(),
         .shape = positions_from(json.at("shape")),
         .wrong = integer_from(json.at("wrong"), 0, "a count")};
  map.rows = side_from(json.at("rows"), map);
  map.columns = side_from(json.at("columns"), map);
  json.at("cells").get_to(map.cells);
  const auto is_row = [&](const std::string& row) {
    return row.size() == map.cells[0].size() && std::ssize(row) <= ErrorMap::kMostColumns &&
           row.find_first_not_of("0123456789") == std::string::npos;
  };
  require(std::ssize(map.cells) <= ErrorMap::kMostRows && std::ranges::all_of(map.cells, is_row),
          fmt::format("a map's cells must be up to {} equal rows of up to {} digits",
                      ErrorMap::kMostRows, ErrorMap::kMostColumns));
  for (const Json& element : json.at("worst").get_ref<const Json::array_t&>()) {
    map.worst.push_back({positions_from(element.at("index")), real_from_json(element.at("got")),
                         real_from_json(element.at("expected")),
                         real_from_json(element.at("bound"))});
  }
}

void to_json(Json& json, const Machine& machine) {
  json = {{"processor", machine.processor},
          {"threads", machine.threads},
          {"system", machine.system},
          {"compiler", machine.compiler}};
}

void from_json(const Json& json, Machine& machine) {
  machine = {json.at("processor").get<std::string>(),
             integer_from(json.at("threads"), 0, "threads"), json.at("system").get<std::string>(),
             json.at("compiler").get<std::string>()};
}

void to_json(Json& json, const Timing& timing) {
  json = {{"backend", timing.backend},
          {"op", timing.op},
          {"dtype", timing.dtype},
          {"layer", timing.layer},
          {"threads", timing.threads},
          {"case", timing.case_id},
          {"worst_error", real_to_json(timing.worst_error)},
          {"repeats", timing.repeats},
          {"median", timing.median},
          {"lower_quartile", timing.lower_quartile},
          {"upper_quartile", timing.upper_quartile},
          {"whole_call", timing.is_whole_call},
          {"bytes", timing.bytes},
          {"operations", timing.operations},
          {"peak_bytes", timing.peak_bytes},
          {"peak_operations", timing.peak_operations}};
}

void from_json(const Json& json, Timing& timing) {
  const auto amount = [&](const char* key) {
    const auto value = json.at(key).get<double>();
    require(value >= 0 && value < 1e30, fmt::format("{} must be from 0 to 1e30", key));
    return value;
  };
  json.at("backend").get_to(timing.backend);
  json.at("op").get_to(timing.op);
  json.at("dtype").get_to(timing.dtype);
  json.at("layer").get_to(timing.layer);
  timing.threads = integer_from(json.at("threads"), 1, "threads");
  json.at("case").get_to(timing.case_id);
  timing.worst_error = real_from_json(json.at("worst_error"));
  timing.repeats = integer_from(json.at("repeats"), 1, "repeats");
  timing.median = amount("median");
  require(timing.median > 0, "median must be above 0");
  timing.lower_quartile = amount("lower_quartile");
  timing.upper_quartile = amount("upper_quartile");
  json.at("whole_call").get_to(timing.is_whole_call);
  timing.bytes = amount("bytes");
  timing.operations = amount("operations");
  timing.peak_bytes = amount("peak_bytes");
  timing.peak_operations = amount("peak_operations");
}

}  // namespace gradgate
