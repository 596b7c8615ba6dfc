#include "conformance/gate/scope.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "conformance/files/files.hpp"
#include "conformance/search/selection.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {
namespace {

bool has_group(const Results& results, const std::string& backend, const SelectedOp& selected,
               bool must_have_run) {
  return std::ranges::any_of(results.groups, [&](const Group& group) {
    return group.backend == backend && group.op == selected.op->name &&
           group.dtype == name_of(selected.dtype) && (!must_have_run || group.counts.ran() > 0);
  });
}

// Each op and type that the user named must have run somewhere on the backend.
void note_gaps(const BackendSummary& backend, const std::vector<SelectedOp>& selected_ops,
               const Selection& selection, Results& results) {
  const auto require = [&](const std::string& what, auto is_wanted) {
    std::string reason = "the backend does not have this op in this type";
    for (const SelectedOp& selected : selected_ops) {
      if (!is_wanted(selected)) continue;
      if (has_group(results, backend.name, selected, true)) return true;
      for (const Group& group : results.groups) {
        if (group.backend == backend.name && group.op == selected.op->name) reason = group.declined;
      }
    }
    if (std::ranges::none_of(selected_ops, is_wanted)) return true;
    results.unchecked.push_back("backend " + backend.name + " declined " + what +
                                (reason.empty() ? "" : ": " + reason));
    return false;
  };
  if (!require("everything", [](const SelectedOp&) { return true; })) return;
  std::vector<DType> taken_dtypes;
  for (const DType dtype : selection.dtypes) {
    if (require(name_of(dtype), [&](const SelectedOp& one) { return one.dtype == dtype; })) {
      taken_dtypes.push_back(dtype);
    }
  }
  for (const std::string& pattern : selection.ops) {
    const auto is_its = [&](auto& one) { return std::ranges::count(one.patterns, pattern) > 0; };
    if (!require(pattern, is_its) || is_glob(pattern)) continue;
    for (const DType dtype : taken_dtypes) {
      require(pattern + " in " + name_of(dtype),
              [&](const SelectedOp& one) { return is_its(one) && one.dtype == dtype; });
    }
  }
}

void note_missing_groups(const BackendSummary& backend, const std::vector<SelectedOp>& selected_ops,
                         Results& results) {
  constexpr std::int64_t kMostNamed = 12;
  std::int64_t not_run = 0;
  for (const SelectedOp& selected : selected_ops) {
    const Group wanted{backend.name, selected.op->name, name_of(selected.dtype)};
    if (has_group(results, backend.name, selected, false)) continue;
    if (!backend.lacks(wanted.op, wanted.dtype)) {
      if (++not_run <= kMostNamed)
        results.unchecked.push_back(wanted.title() + ": no case was run");
    } else if (!selected.pins.calls.empty()) {
      results.unchecked.push_back(wanted.title() +
                                  ": the workload needs it, and it is not claimed");
    }
  }
  if (not_run > kMostNamed) {
    results.unchecked.push_back("nor was one in " + std::to_string(not_run - kMostNamed) +
                                " further groups on " + backend.name);
  }
}

void note_groups(Results& results) {
  std::int64_t replayed = 0;
  for (const Group& group : results.groups) {
    replayed += group.replayed;
    if (group.ended_early) {
      results.notes.push_back(group.title() + " ended early, since calls had to be stopped");
    }
    if (group.skipped > 0) {
      results.notes.push_back(
          fmt::format("{}: the baseline skips {} of its cases", group.title(), group.skipped));
    }
  }
  if (replayed > 0) {
    results.notes.push_back(fmt::format("saved cases that were replayed first: {}", replayed));
  }
}

}  // namespace

Scope::Scope(const Catalogue& catalogue, Selection asked, Level level, std::uint64_t seed)
    : selection(std::move(asked)) {
  std::vector<std::pair<SelectedOp, NoCaseError>> unfit;
  for (const SelectedOp& selected : select(catalogue, selection)) {
    try {
      generators.emplace_back(*selected.op, selected.dtype, level, selected.pins, seed);
      selected_ops.push_back(selected);
    } catch (const NoCaseError& error) {
      unfit.emplace_back(selected, error);
    }
  }
  for (const auto& [selected, reason] : unfit) {
    const auto is_lost = [&](const std::string& pattern) {
      return std::ranges::none_of(
          selected_ops, [&](auto& one) { return std::ranges::count(one.patterns, pattern) > 0; });
    };
    if (selected_ops.empty() || std::ranges::any_of(selected.patterns, is_lost)) throw reason;
    if (std::ranges::count(misfits, reason.what()) == 0) misfits.emplace_back(reason.what());
  }
}

void Scope::review(Results& results) const {
  results.notes.insert(results.notes.end(), misfits.begin(), misfits.end());
  note_groups(results);
  if (!results.shard) {
    for (const std::string& option : unmatched(selected_ops, selection)) {
      results.unchecked.push_back("no case matched " + option);
    }
  }
  const bool is_whole = results.complete && !results.shard;
  for (const BackendSummary& backend : results.backends) {
    if (!backend.available) {
      results.unchecked.push_back("backend " + backend.name + ": " + backend.description);
    } else if (is_whole) {
      note_gaps(backend, selected_ops, selection, results);
      note_missing_groups(backend, selected_ops, results);
    }
  }
}

void Scope::note_missing_gradients(const BackendSummary& backend, bool may_lack_types,
                                   Results& results) const {
  for (const SelectedOp& selected : selected_ops) {
    const std::string dtype = name_of(selected.dtype);
    if (!backend.lacks(selected.op->name, dtype)) continue;
    const auto is_its_forward = [&](const SelectedOp& one) {
      const Op& op = *selected.op;  // A straight-through gradient has no link.
      const bool is_forward =
          op.gradient ? one.op->name == op.gradient->forward : one.op->name + "_grad" == op.name;
      return is_forward && one.dtype == selected.dtype &&
             has_group(results, backend.name, one, false);
    };
    const auto is_claimed_type = [&](const SelectedOp& one) {
      return one.op == selected.op && has_group(results, backend.name, one, false);
    };
    // Without --op, a backend that lacks this backward in every type is taken as inference-only.
    const bool is_expected =
        !selection.ops.empty() ||
        (!may_lack_types && std::ranges::any_of(selected_ops, is_claimed_type));
    if (is_expected && std::ranges::any_of(selected_ops, is_its_forward)) {
      results.unchecked.push_back(Group{backend.name, selected.op->name, dtype}.title() +
                                  ": the backend has only the forward");
    }
  }
}

std::string Scope::draws_of(const Group& group, const std::string& level) const {
  const SelectedOp* selected = find(group.op, group.dtype);
  return selected == nullptr ? "" : gradgate::draws_of(*selected, level);
}

std::string draws_of(const SelectedOp& selected, const std::string& level) {
  std::string text = "--level " + level;
  const Pins& pins = selected.pins;
  if (pins.shape) text += " --shape " + integers_text(*pins.shape, "x");
  std::vector<std::string> extents;
  for (const auto& [name, extent] : pins.extents) {
    extents.push_back(fmt::format("{}={}", name, extent));
  }
  if (!extents.empty()) text += " --shape " + join(extents, ",");
  for (const auto& [name, values] : pins.attributes) {
    for (const AttributeValue& value : values) {
      text += " --attr " + name + "=" + attribute_text(value);
    }
  }
  if (!selected.takes.shapes.empty()) text += " --shapes " + shell_word(selected.takes.shapes);
  if (!selected.takes.sizes.empty()) text += " --sizes " + shell_word(selected.takes.sizes);
  if (selected.takes.is_dense_only) text += " --contiguous";
  if (!pins.calls.empty()) text += fmt::format(" --workload of {} calls", pins.calls.size());
  return text;
}

bool Scope::draws_in_full(const std::string& op, const std::string& dtype) const {
  const SelectedOp* selected = find(op, dtype);
  return selected != nullptr && !selected->pins.has_extents() && !selected->pins.constraints &&
         selected->pins.attributes.empty() && selected->pins.calls.empty();
}

const SelectedOp* Scope::find(const std::string& op, const std::string& dtype) const {
  const auto found = std::ranges::find_if(
      selected_ops, [&](auto& one) { return one.op->name == op && name_of(one.dtype) == dtype; });
  return found == selected_ops.end() ? nullptr : &*found;
}

}  // namespace gradgate
