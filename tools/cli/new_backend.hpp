// `gradgate new-backend`: writes a C project that builds and passes as it stands.
#pragma once

#include "tools/cli/commands.hpp"

namespace gradgate {

ExitStatus new_backend_command(const Arguments& arguments);

}  // namespace gradgate
