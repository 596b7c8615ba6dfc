// Results together with the tensors of their findings, and how outcomes add up to them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "conformance/search/found_case.hpp"

namespace gradgate {

// How the program was invoked, for building replay commands.
struct Invocation {
  std::string program = "gradgate";
  std::vector<std::string> options;  // Options that a replay needs too, such as --in-process.
  std::string python_call;           // If set, the arguments of `check` that replay with a case id.

  std::string command(const std::vector<std::string>& words, const Gate& gate) const;
  std::string replay(const std::string& target, const std::string& backend, const Gate& gate,
                     int repeats) const;
  std::string strictly(const std::string& line) const;
};

struct Report {
  struct Unsaved {
    std::size_t finding;
    CaseFolder contents;
    Facts facts;
  };

  Results results;
  std::vector<Unsaved> cases;
  std::filesystem::path folder;  // Where it has been written, if anywhere.
  std::string write_error;       // Why it could not be. The verdict stands.

  Report(std::string command, const Gate& gate);

  void add(FoundCase found);

  // Writes each case under failures/, and notes the folder in its finding.
  void save_cases(const std::filesystem::path& directory);
};

// Sums the outcomes of one group, in any order, to the same result.
class Tally {
 public:
  Tally(std::string backend, const Op& op, DType dtype);

  void add(std::int64_t index, const Outcome& outcome);
  Group group() const;

  const std::string& backend() const { return group_.backend; }
  Counts& counts() { return group_.counts; }
  Group& details() { return group_; }  // For what no outcome says, such as the cases wanted.

 private:
  Group group_;
  std::int64_t first_declined_ = -1;
  ClassMet class_met_;
};

// Reports as unchecked each group with too few conclusive cases, unless it already fails the gate.
void note_untested_groups(Results& results);

}  // namespace gradgate
