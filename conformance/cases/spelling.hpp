// Finds a file whose name has been through Windows or a FAT card.
#pragma once

#include <filesystem>
#include <string_view>

namespace gradgate {

// folder / name if that exists, or else what differs from it only in letter case and in backslashes
// for slashes. With no such file it is folder / name, and with several an InputError.
std::filesystem::path find_as_spelled(const std::filesystem::path& folder, std::string_view name);

bool is_present(const std::filesystem::path& folder, std::string_view name);

}  // namespace gradgate
