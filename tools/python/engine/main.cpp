// gradgate-python-engine check|gradcheck SOCKET: generates and judges for the Python package.

#include <cstdio>

#include "conformance/results.hpp"
#include "reference/text.hpp"
#include "tools/cli/output.hpp"
#include "tools/python/engine/caller.hpp"

int main(int argument_count, char** arguments) {
  using namespace gradgate;
  if (argument_count != 3) {
    std::fputs("gradgate-python-engine is started by the Python package, not by hand\n", stderr);
    return kBadInput;
  }
  try {
    python::Caller caller(static_cast<int>(parse_integer(arguments[2])));
    return std::string_view(arguments[1]) == "check" ? serve_check(caller)
                                                     : serve_gradcheck(caller);
  } catch (const std::exception& error) {
    print_error(error.what());
    return kBadInput;
  }
}
