// gradgate-worker PLUGIN OPTIONS: runs one backend for the driver that started it.

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include "conformance/backends/plugin.hpp"
#include "conformance/backends/wire.hpp"

namespace gradgate {
namespace {

// A kernel may be hanging when the driver dies, so the main thread cannot be the one to notice.
void end_with_driver() {
  pollfd socket{wire::kSocket, POLLRDHUP, 0};
  while (poll(&socket, 1, -1) <= 0) {
  }
  kill(0, SIGKILL);  // The worker leads its own process group.
}

void prepare_process() {
  fcntl(wire::kSocket, F_SETFD, FD_CLOEXEC);
  fcntl(wire::kArena, F_SETFD, FD_CLOEXEC);
  // Shrinking a crash repeats it hundreds of times.
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // Should memory run out between the driver's checks, the kernel must pick this process.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // What a kernel printed just before it died is the most useful part.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  std::thread(end_with_driver).detach();
}

void serve(Plugin& plugin) {
  Arena arena{Descriptor(wire::kArena)};
  Frame frame;
  for (wire::Inbox inbox;; inbox.clear()) {
    while (!inbox.is_complete()) {
      // Waiting in recv would also wake this process when the driver takes its last reply.
      pollfd socket{wire::kSocket, POLLIN, 0};
      poll(&socket, 1, -1);
      if (!inbox.fill(wire::kSocket)) return;
    }
    wire::Reader reader = inbox.reader();
    const auto request = reader.next<wire::Request>();
    if (request == wire::Request::quit) return;
    if (request == wire::Request::declare) {
      const auto op = reader.next<std::string>();
      const auto declared = plugin.declare(op, reader.next<DType>());
      wire::send(wire::kSocket,
                 wire::Writer::message(declared.has_value(), declared.value_or(Declaration())));
    } else {
      reader(frame);
      wire::send(wire::kSocket,
                 wire::Writer::message(plugin.run(frame, arena.reserve(frame.arena_size))));
    }
  }
}

}  // namespace
}  // namespace gradgate

int main(int argument_count, char** arguments) {
  using namespace gradgate;
  if (argument_count != 3 || fcntl(wire::kSocket, F_GETFD) < 0) {
    std::fputs("gradgate-worker is started by gradgate, not by hand\n", stderr);
    return 2;
  }
  prepare_process();
  try {
    Plugin plugin(load_plugin(arguments[1]), arguments[2]);
    wire::send(wire::kSocket, wire::Writer::message(wire::Greeting{true, plugin.description()}));
    serve(plugin);
  } catch (const BackendUnavailable& error) {
    wire::send(wire::kSocket, wire::Writer::message(wire::Greeting{false, error.what()}));
  }
  return 0;
}
