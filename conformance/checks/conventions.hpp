// How a kernel is called, where that differs from its op's plain form. Cases know nothing of this,
// so any case runs on any backend. docs/conventions.md has the notation.
#pragma once

#include <set>

#include "conformance/checks/execution.hpp"
#include "reference/catalogue/catalogue.hpp"

namespace gradgate {

class Conventions {
 public:
  using Names = std::set<std::string>;

  Conventions() = default;
  // Throws an InputError for text that does not fit the op.
  Conventions(const Catalogue& catalogue, const Op& op, std::string_view text);

  // The clauses that take something out of the check, which a baseline records.
  std::vector<std::string> waived() const;

  bool fixes_layouts() const { return !layouts_.empty(); }

  // Why the kernel cannot be given this case; empty if it can.
  std::string obstacle(const Case& description, std::uint64_t memory_limit) const;

  Frame frame(const Case& description) const;

  // The call whose right outputs the kernel must give, if that is not the trial itself.
  // There is a second where a dropped NaN may become either of two limits.
  std::optional<Trial> equivalent(const Trial& trial, bool is_second = false) const;

  // The call of Op::saved that goes with a forward or a backward, if the kernel saves that tensor.
  std::optional<Trial> saved_trial(const Trial& trial) const;

  Names accumulated, omitted, optional;  // Outputs.

 private:
  // Operands of one shape that are stacked along a new axis, or one operand alone.
  struct Arrangement {
    std::vector<std::string> operands;
    Shape order;  // Of the axes in memory, the outermost first. The new axis has the last number.
  };

  void read_clause(const Catalogue& catalogue, const Op& op, std::string_view clause);
  void read_layout(const Op& op, std::string_view text);
  std::optional<Case> saved_case(const Case& description) const;

  std::vector<Arrangement> layouts_;
  std::shared_ptr<const Op> saved_;
  std::shared_ptr<const Op> recomputing_;  // The backward, from the forward's inputs alone.
  bool drops_nan_ = false;
  bool narrows_indices_ = false;
};

}  // namespace gradgate
