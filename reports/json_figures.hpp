// The parts of results.json that the HTML report draws: a group's "accuracy", a finding's "maps"
// and the run's "machines" and "timings". Files from before them lack these keys.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "conformance/accuracy.hpp"
#include "conformance/error_map.hpp"
#include "conformance/machine.hpp"
#include "conformance/timing.hpp"

namespace gradgate {

// JSON has no number for NaN and the infinities, which are written "nan", "inf" and "-inf".
nlohmann::ordered_json real_to_json(double value);
double real_from_json(const nlohmann::ordered_json& json);

// nlohmann-json finds these by name: json["maps"] = maps, and json.value("maps", decltype(maps)()).
// Reading throws a json::exception for a missing key or a value of another kind, and
// std::invalid_argument for a value out of range.
void to_json(nlohmann::ordered_json& json, const Accuracy& accuracy);
void from_json(const nlohmann::ordered_json& json, Accuracy& accuracy);
void to_json(nlohmann::ordered_json& json, const ErrorMap& map);
void from_json(const nlohmann::ordered_json& json, ErrorMap& map);
void to_json(nlohmann::ordered_json& json, const Machine& machine);
void from_json(const nlohmann::ordered_json& json, Machine& machine);
void to_json(nlohmann::ordered_json& json, const Timing& timing);
void from_json(const nlohmann::ordered_json& json, Timing& timing);

}  // namespace gradgate
