#include "reports/speed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "reports/wording.hpp"

namespace gradgate {
namespace {

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

std::string time_text(double seconds) {
  if (seconds >= 1) return three_digits(seconds) + " s";
  return seconds >= 1e-3 ? three_digits(seconds * 1e3) + " ms"
                         : three_digits(seconds * 1e6) + " us";
}

std::string percent_text(double share) { return fmt::format("{:.0f}%", 100 * share); }
std::string bytes_text(double each_second) { return three_digits(each_second / 1e9) + " GB/s"; }
std::string operations_text(double each_second) {
  return three_digits(each_second / 1e9) + " GFLOP/s";
}

SpeedRow row_of(const Timing& timing, double least_median) {
  const bool by_arithmetic = timing.share_of_arithmetic() > timing.share_of_bandwidth() ||
                             (timing.operations > 0 && timing.peak_operations == 0);
  const double share = by_arithmetic ? timing.share_of_arithmetic() : timing.share_of_bandwidth();
  const double relative = least_median / timing.median;
  return {&timing,
          relative,
          {timing.layer, std::to_string(timing.threads), timing.backend, time_text(timing.median),
           percent_text(timing.spread()),
           by_arithmetic ? operations_text(timing.operations / timing.median)
                         : bytes_text(timing.bytes / timing.median),
           share > 0 ? percent_text(share) : "-", fmt::format("{:.2f}", relative),
           fmt::format("{:.2g}", timing.worst_error)}};
}

}  // namespace

std::vector<SpeedTable> speed_tables(const Results& results) {
  std::map<std::string_view, double> least_medians;
  for (const Timing& timing : results.timings) {
    double& least = least_medians.try_emplace(timing.case_id, timing.median).first->second;
    least = std::min(least, timing.median);
  }
  std::vector<SpeedTable> tables;
  for (const Timing& timing : results.timings) {
    const std::string title = timing.op + " in " + timing.dtype;
    if (tables.empty() || tables.back().title != title) tables.push_back({title});
    tables.back().rows.push_back(row_of(timing, least_medians.at(timing.case_id)));
  }
  return tables;
}

std::vector<std::string> speed_notes(const Results& results) {
  std::vector<std::string> notes;
  const auto add = [&](const std::string& note) {
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  };
  for (const Timing& timing : results.timings) {
    if (timing.peak_operations == 0) {
      add(fmt::format("The device of {} copies {}.", timing.backend,
                      bytes_text(timing.peak_bytes)));
    } else {
      add(fmt::format("On {}, this machine copies {} and computes {} in {}.",
                      counted(timing.threads, "thread"), bytes_text(timing.peak_bytes),
                      operations_text(timing.peak_operations),
                      timing.dtype == "f64" ? "f64" : "f32"));
    }
  }
  for (const Timing& timing : results.timings) {
    if (!timing.is_whole_call) continue;
    add(timing.backend +
        " does not time itself, so its times are of whole calls, with any copies.");
  }
  return notes;
}

}  // namespace gradgate
