// The Python process that started this one, and that holds the functions under test.
#pragma once

#include "conformance/backends/wire.hpp"

namespace gradgate::python {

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

  // Valid until the next message.
  wire::Reader listen() {
    inbox_.clear();
    while (!inbox_.is_complete()) {
      if (!inbox_.fill(socket_)) throw CallerGone();
    }
    return inbox_.reader();
  }

 private:
  int socket_;
  wire::Inbox inbox_;
};

// The two conversations, of which _check.py and _gradcheck.py are the other sides. Each gives the
// exit status.
int serve_check(Caller& caller);
int serve_gradcheck(Caller& caller);

}  // namespace gradgate::python
