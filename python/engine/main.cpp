// gradgate-python-engine CONVERSATION SOCKET: generates and judges for Python.

#include <cstdio>

#include "conformance/results/results.hpp"
#include "conformance/search/generator.hpp"
#include "python/engine/caller.hpp"

namespace gradgate::python {
namespace {

void serve(std::string_view conversation, int socket) {
  Caller caller(socket);
  const wire::Schema schema = wire::backend_schema().add<Request>("request").add<Error>("error");
  try {
    (conversation == "check"       ? serve_check
     : conversation == "reference" ? serve_reference_check
     : conversation == "report"    ? serve_report
     : conversation == "workload"  ? serve_workload
                                   : serve_gradcheck)(caller, schema);
  } catch (const NoCaseError& error) {
    caller.tell(Request::error, Error{Error::no_case, error.cases.what()});
  } catch (const OptionError& error) {
    caller.tell(Request::error, Error{Error::option, error.cause, error.option});
  } catch (const InputError& error) {
    caller.tell(Request::error, Error{Error::input, error.what()});
  }
}

}  // namespace
}  // namespace gradgate::python

int main(int argument_count, char** arguments) {
  using namespace gradgate;
  try {
    if (argument_count != 3) throw InputError("it is started by the Python package, not by hand");
    python::serve(arguments[1], static_cast<int>(parse_integer(arguments[2])));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gradgate-python-engine: %s\n", error.what());
    return kBadInput;
  }
}
