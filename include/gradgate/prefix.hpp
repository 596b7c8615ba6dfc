// Tells the library where its worker and plugins are installed. find_package(gradgate) defines
// GRADGATE_PREFIX; another build system defines it as the folder that holds bin/gradgate.
#pragma once

namespace gradgate::detail {

bool use_prefix(const char* prefix) noexcept;

#ifdef GRADGATE_PREFIX
inline const bool kUsesPrefix = use_prefix(GRADGATE_PREFIX);
#endif

}  // namespace gradgate::detail
