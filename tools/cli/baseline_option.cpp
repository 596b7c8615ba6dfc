#include "tools/cli/baseline_option.hpp"

#include "conformance/files.hpp"
#include "reference/errors.hpp"

namespace gradgate {

BaselineOption::BaselineOption(const Catalogue& catalogue, std::string path, bool updates)
    : path_(std::move(path)) {
  if (path_.empty()) return;
  std::error_code error;
  const bool is_absent = !std::filesystem::exists(path_, error) && !error;
  if (is_absent && !updates) {
    throw InputError(path_ + ": there is no such baseline; --update-baseline writes one");
  }
  baseline_ = is_absent ? Baseline() : read_baseline(catalogue, path_);
  text_before_ = baseline_text(*baseline_);
  if (updates) require_updatable(path_);
}

void BaselineOption::finish(Results& results) const {
  results.baseline = path_;
  if (!baseline_) return;
  const std::string text = baseline_text(*baseline_);
  if (text == text_before_) return;
  try {
    std::error_code ignored;
    const bool is_link = std::filesystem::is_symlink(path_, ignored);
    write_file(is_link ? std::filesystem::weakly_canonical(path_).string() : path_, {text});
    results.notes.push_back("wrote the baseline " + path_);
  } catch (const InputError& error) {
    results.errors.emplace_back(error.what());
  }
}

}  // namespace gradgate
