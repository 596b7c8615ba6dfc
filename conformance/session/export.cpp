#include <fmt/core.h>

#include "conformance/cases/case_id.hpp"
#include "conformance/cases/manifest.hpp"
#include "conformance/files/files.hpp"
#include "conformance/files/new_folder.hpp"
#include "conformance/session/run.hpp"
#include "reference/core/errors.hpp"

namespace gradgate {
namespace {

// The next valid case, from this index on.
Plan draw_valid(const Generator& generator, std::int64_t& index) {
  Plan plan = generator.draw(index++);
  while (plan.violation) plan = generator.draw(index++);
  plan.in_place = false;  // Nothing says that the kernel takes it.
  return plan;
}

}  // namespace

Exported export_cases(const Catalogue& catalogue, const RunOptions& options,
                      const std::filesystem::path& folder) {
  const std::vector<SelectedOp> selected_ops = select(catalogue, options.selection);
  const auto count_of = [&](std::int64_t calls) {
    return calls == 0 ? options.cases.value_or(kDefaultExportedCases)
                      : calls * options.cases.value_or(1);
  };
  Exported exported{0, std::ssize(selected_ops)};
  for (const SelectedOp& one : selected_ops) exported.cases += count_of(std::ssize(one.pins.calls));
  if (exported.cases > kMostExportedCases) {
    throw InputError(fmt::format("an export holds at most {} cases, and this one would have {}",
                                 kMostExportedCases, exported.cases));
  }
  std::vector<Generator> generators;
  for (const SelectedOp& selected : selected_ops) {
    generators.emplace_back(*selected.op, selected.dtype, options.level, selected.pins,
                            options.seed);
  }

  NewFolder destination(folder);
  Manifest manifest;
  for (const Generator& generator : generators) {
    for (std::int64_t number = 1, index = 0; number <= count_of(generator.call_count()); ++number) {
      if (options.stop != nullptr && *options.stop) throw Interrupted();
      const Plan plan = draw_valid(generator, index);
      const Case description = plan.to_case();
      require_memory(description, options.gate.memory_limit);
      const CaseFolder contents{.trial = Trial::from_recipes(description),
                                .id = case_id(description),
                                .is_exported = true};
      const std::string name =
          fmt::format("{}-{}-{:05}", description.op->name, name_of(description.dtype), number);
      write_case_folder(destination.place(name), contents);
      write_file(folder / name / kFactsFileName, {Facts(plan).text()});
      manifest.emplace(name, contents.id);
      for (const Tensor& input : contents.trial.inputs)
        exported.input_bytes += input.bytes().size();
    }
  }
  write_manifest(destination.place(kManifestFileName), manifest);
  destination.keep();
  return exported;
}

}  // namespace gradgate
