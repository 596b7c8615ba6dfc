// Checking backends on the user's own files, for ops that read files.
#include <algorithm>

#include "conformance/cases/npy.hpp"
#include "conformance/checks/judge.hpp"
#include "conformance/files/files.hpp"
#include "conformance/files/new_folder.hpp"
#include "conformance/session/run.hpp"
#include "reference/catalogue/file_reader.hpp"

namespace gradgate {
namespace {

namespace fs = std::filesystem;

SelectedOp only_selected(const Catalogue& catalogue, const Selection& selection) {
  std::vector<std::string> readers;
  for (const Op& op : catalogue) {
    if (op.reader) readers.push_back(op.name);
  }
  const std::vector<SelectedOp> selected_ops = select(catalogue, selection);
  if (selected_ops.empty()) throw InputError("--input: no op matches --op and --dtype");
  const Op& op = *selected_ops.front().op;
  if (selected_ops.back().op != &op || !op.reader) {
    throw InputError("--input needs --op to name one op that reads files: " + join(readers, ", "));
  }
  if (selection.dtypes.size() > 1) throw InputError("--input takes one --dtype");
  // An alias pins settings of generated cases, and there are none here.
  return select(catalogue, {{op.name}, {selected_ops.front().dtype}, "", selection.attributes})
      .front();
}

Attributes pinned_attributes(const SelectedOp& selected) {
  Attributes given;
  for (const auto& [name, values] : selected.pins.attributes) {
    if (values.size() > 1) throw InputError("--input takes one value for --attr " + name);
    given.set(name, values.front());
  }
  return selected.op->complete(given);
}

// The reference knows inputs by name, and the user by path.
std::string with_path(const FileReader::Loaded& loaded, const OperandError& error) {
  const auto path = loaded.paths.find(error.operand);
  return path == loaded.paths.end() ? error.what() : path->second + ": " + error.cause;
}

FileReader::Loaded load(const Op& op, const Attributes& attributes,
                        const std::vector<std::string>& paths, std::uint64_t memory_limit) {
  std::uint64_t room = memory_limit / 3;  // A case is held three times.
  return op.reader->load(attributes, paths, [&](const std::string& path) {
    if (regular_file_size(path) > room) {
      throw InputError(path + ": with it the files pass " + std::to_string(memory_limit / 3 >> 20) +
                       " MiB, a third of --memory-limit; see `gradgate explain " + op.name + "`");
    }
    std::string bytes = read_file(path, room);
    room -= bytes.size();
    return bytes;
  });
}

std::vector<std::string> command_words(const SelectedOp& selected, const Selection& selection,
                                       const std::vector<std::string>& paths) {
  std::vector<std::string> words = {"run", "--op", selected.op->name, "--dtype",
                                    name_of(selected.dtype)};
  for (const std::string& path : paths) words.push_back("--input=" + path);
  for (const std::string& pin : selection.attributes) words.insert(words.end(), {"--attr", pin});
  return words;
}

// The files in the folder that have the names under which the op's outputs are saved.
std::vector<fs::path> saved_files(const Op& op, const fs::path& folder) {
  std::vector<fs::path> files;
  const auto add = [&](const std::string& name) {
    std::error_code ignored;
    const bool is_there = fs::is_regular_file(folder / (name + ".npy"), ignored);
    if (is_there) files.push_back(folder / (name + ".npy"));
    return is_there;
  };
  for (const OperandRule& output : op.outputs) {
    if (!output.is_list) add(output.name);
    std::size_t item = 0;
    while ((output.is_list || !output.listed_by.empty()) &&
           add(output.name + "/" + std::to_string(item)))
      ++item;
  }
  std::ranges::reverse(files);  // If their removal is cut short, what is left is found again.
  return files;
}

// In place of all that an earlier run of the op saved there, whose lists may have been longer.
void save_outputs(const Op& op, const Tensors& outputs, const fs::path& folder) {
  const auto write = [&](const fs::path& aside) {
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      write_npy_files(aside, op.outputs[output].name, outputs[output]);
    }
  };
  write_staged(folder, write, saved_files(op, folder));
}

}  // namespace

Report run_on_files(const Catalogue& catalogue, const std::vector<std::string>& paths,
                    const std::vector<BackendSource>& backends, const RunOptions& options,
                    const std::filesystem::path& save) {
  const SelectedOp selected = only_selected(catalogue, options.selection);
  const Op& op = *selected.op;
  const Attributes attributes = pinned_attributes(selected);
  if (!save.empty()) make_directories(save);
  FileReader::Loaded loaded = load(op, attributes, paths, options.gate.memory_limit);
  Case description = Case::dense(op, selected.dtype, attributes, types_of(loaded.inputs));
  const CaseFolder folder{{std::move(description), std::move(loaded.inputs)}};
  Expectation right;
  try {
    right = expectation_of(folder.trial);
  } catch (const OperandError& error) {
    throw InputError(with_path(loaded, error));
  }

  const auto replay_line = [&](const std::string& backend) {
    std::vector<std::string> words = command_words(selected, options.selection, paths);
    words.insert(words.end(), {"--backend", backend});
    return options.invocation.command(words, options.gate);
  };
  // Where the op leaves a choice open, the right outputs are those of a backend that passed.
  const auto keep = [&](RecordedOutputs passed) {
    if (!right.outputs.empty()) return;
    for (std::optional<Tensor>& output : passed) right.outputs.push_back(std::move(output.value()));
  };
  Report report = check_on_backends(catalogue, folder, paths.front(), backends, options.gate, 1,
                                    replay_line, keep);
  Results& results = report.results;
  results.command = "run";
  for (const OperandError& one : right.warnings) loaded.warnings.push_back(with_path(loaded, one));
  for (const std::string& warning : loaded.warnings) {
    results.notes.push_back("warning: " + warning);
  }
  if (save.empty()) return report;

  if (!right.outputs.empty()) save_outputs(op, right.outputs, save);
  results.notes.push_back(
      right.outputs.empty()
          ? "nothing was saved, since the outputs depend on a backend's choices and none passed"
          : "the outputs are saved in " + save.string());
  for (const Op& reader : catalogue) {
    const bool was_saved = &reader == &op && !right.outputs.empty();
    if (!reader.reader || was_saved || saved_files(reader, save).empty()) continue;
    results.notes.push_back("warning: the outputs of " + reader.name + " in " + save.string() +
                            " are an earlier run's");
  }
  return report;
}

}  // namespace gradgate
