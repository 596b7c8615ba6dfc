// `gradgate export`: writes cases for a board or a simulator to run.
#pragma once

#include "tools/cli/commands.hpp"

namespace gradgate {

ExitStatus export_command(const Arguments& arguments);

}  // namespace gradgate
