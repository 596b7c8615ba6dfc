// The .css and .js files of this folder, which embed.cmake compiles in.
#pragma once

#include <string_view>

namespace gradgate {

extern const std::string_view kPageStyle;
extern const std::string_view kPageScript;
extern const std::string_view kPageScriptDigest;  // SHA-256, in base 64.

}  // namespace gradgate
