// The Python process that started this one, and that holds the functions under test.
#pragma once

#include "conformance/workers/messages.hpp"

namespace gradgate::python {

// Begins each message after the schema, and says what the rest of it is.
enum class Request : std::uint8_t {
  op,
  renew,
  restart,
  progress,
  declare,
  run,
  record,
  forward,
  backward,
  result,
  error
};

// Bad input, for Python to word in terms of its own arguments.
struct Error {
  enum Kind : std::uint8_t { input, option, no_case };
  Kind kind = input;
  std::string text;
  std::string option_name;
};

struct CallerGone : std::runtime_error {
  CallerGone() : std::runtime_error("the Python process is gone") {}
};

class Caller {
 public:
  explicit Caller(int socket) : socket_(socket) {}

  template <class... Values>
  void tell(const Values&... values) const {
    if (!wire::send(socket_, wire::Writer::message(values...))) throw CallerGone();
  }

  template <class Value>
  Value receive() {
    inbox_.clear();
    while (!inbox_.is_complete()) {
      if (!inbox_.fill(socket_)) throw CallerGone();
    }
    return inbox_.reader().next<Value>();
  }

 private:
  int socket_;
  wire::Inbox inbox_;
};

// The protocols, whose other sides are in the Python package. Each adds
// its messages to the schema, and sends the schema first.
void serve_reference_check(Caller& caller, wire::Schema schema);
void serve_check(Caller& caller, wire::Schema schema);
void serve_gradcheck(Caller& caller, wire::Schema schema);
void serve_report(Caller& caller, wire::Schema schema);
void serve_workload(Caller& caller, wire::Schema schema);

}  // namespace gradgate::python

namespace gradgate::wire {

GRADGATE_ENUM(python::Request, op, renew, restart, progress, declare, run, record, forward,
              backward, result, error)
GRADGATE_ENUM(python::Error::Kind, input, option, no_case)
GRADGATE_MESSAGE(python::Error, it.kind, it.text, it.option_name)

}  // namespace gradgate::wire
