// What a run was asked to check, and what of that its results leave out.
#pragma once

#include <string>
#include <vector>

#include "conformance/results/results.hpp"
#include "conformance/search/selection.hpp"

namespace gradgate {

// The options, apart from the seed, that decide how the op's cases are generated.
std::string draws_of(const SelectedOp& selected, const std::string& level);

struct Scope {
  Scope() = default;

  // Leaves out ops with no case that fits the pins. Throws an InputError if that leaves no op at
  // all, or none for some --op pattern.
  Scope(const Catalogue& catalogue, Selection asked, Level level, std::uint64_t seed);

  // Adds to results.notes and results.unchecked. It reads only the backends and groups, so merged
  // shards give the same answer as one run.
  void review(Results& results) const;

  // Reports as unchecked a selected backward op of which the backend has only the forward.
  void note_missing_gradients(const BackendSummary& backend, bool may_lack_types,
                              Results& results) const;

  // Empty if the group's cases were not drawn.
  std::string draws_of(const Group& group, const std::string& level) const;

  // False if a pin or a constraint restricts the group, whose cases are then not representative.
  bool draws_in_full(const std::string& op, const std::string& dtype) const;

  const SelectedOp* find(const std::string& op, const std::string& dtype) const;

  Selection selection;
  std::vector<SelectedOp> selected_ops;
  std::vector<Generator> generators;  // One for each selected op.
  std::vector<std::string> misfits;   // Why others were left out.
};

}  // namespace gradgate
