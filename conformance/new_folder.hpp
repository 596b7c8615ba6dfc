// A folder that is filled completely or left as it was.
#pragma once

#include <filesystem>
#include <set>

namespace gradgate {

// It is filled in place, since a mount point or the current folder cannot be renamed onto.
class NewFolder {
 public:
  // Throws an InputError unless the folder is absent or empty, and can be written.
  explicit NewFolder(std::filesystem::path folder);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder() { take_back(); }

  // Where to write a file or a folder. It is removed again unless keep is called.
  std::filesystem::path place(const std::filesystem::path& relative);

  void keep();

 private:
  void take_back() noexcept;

  std::filesystem::path folder_;
  std::set<std::filesystem::path> entries_;
  std::set<std::filesystem::path, std::greater<>> created_;  // The innermost first.
};

}  // namespace gradgate
