// What a run was asked to check, and what of that its results leave out.
#pragma once

#include <string>
#include <vector>

#include "conformance/results.hpp"
#include "conformance/selection.hpp"

namespace gradgate {

struct Scope {
  // Leaves out the subjects of which no case fits the pins. That is an InputError only where it
  // leaves nothing of the run, or of something that was named.
  Scope(const Catalogue& catalogue, Selection asked, Level level, std::uint64_t seed);

  // Adds to the results' notes and gaps. It reads only their backends and groups, so that merged
  // shards get the same as one run.
  void review(Results& results) const;

  Selection selection;
  std::vector<Subject> subjects;
  std::vector<Generator> generators;  // One for each subject.
  std::vector<std::string> misfits;   // Why others were left out.
};

}  // namespace gradgate
