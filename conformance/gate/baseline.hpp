// What a gate's keeper has accepted. docs/ci.md has the format.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "conformance/gate/sighting.hpp"
#include "reference/catalogue.hpp"
#include "reference/error_model.hpp"

namespace gradgate {

// A plugin goes by its file's name, since its folder differs from machine to machine.
std::string baseline_name(const std::string& backend);

// Some groups, and why they are treated as they are.
struct Reach {
  std::string backend;  // Either may be a glob.
  std::string op;
  std::vector<std::string> dtypes;  // Empty for all.
  std::string reason;

  bool includes(const Group& group) const;
};

struct KnownFailure : Reach {
  struct Example {
    std::string name;  // A case id, or the name of a folder that has none.
    std::string op;    // Those of an id.
    std::string dtype;

    bool is_of(const Group& group) const { return op == group.op && dtype == group.dtype; }
  };

  Verdict verdict = Verdict::fail;    // The worst that is accepted.
  Check check = Check::value;         // Its family.
  std::vector<std::string> outputs;   // Only these may be at fault; empty for any.
  std::vector<std::string> messages;  // Each message must hold one of these; empty for any.
  std::vector<std::string> when;
  std::optional<double> largest_error;  // As a multiple of the limit.
  bool skips = false;                   // The cases that meet `when` are not run.
  std::vector<Example> cases;

  bool has_symptom_of(const Sighting& sighting) const;
  // Whether it has cases of its own in the group, and they are all among the mended.
  bool has_passed_in(const Group& group) const;
  std::string title() const;
};

struct Grant : Reach {
  Arithmetic arithmetic = Arithmetic::wide;
};

struct Baseline {
  std::vector<KnownFailure> known_failures;
  std::vector<Grant> grants;
  // By backend, op and type: the percentage of cases that the backend takes, at least.
  std::map<std::string, std::map<std::string, std::map<std::string, int>>> coverage;

  // The entry that covers the case, or null. Of several, it is one whose own cases still fail,
  // and then the one with the most conditions.
  const KnownFailure* find(const Group& group, const Sighting& sighting) const;
  const Grant* loosest_grant(const Group& group) const;
};

// Throws an InputError that names the file, the entry and the cause.
Baseline read_baseline(const Catalogue& catalogue, const std::filesystem::path& path);

// Throws an InputError unless a baseline can be written there with nothing of the file lost.
void require_updatable(const std::filesystem::path& path);

std::string baseline_text(const Baseline& baseline);

}  // namespace gradgate
