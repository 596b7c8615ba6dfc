// A backend in a worker process, which is restarted whenever a call breaks it.

#include "conformance/workers/locate.hpp"
#include "conformance/workers/worker_process.hpp"

namespace gradgate {
namespace {

// Loading may mean reading half a gigabyte of a vendor's libraries from a cold disk.
constexpr double kLoadSeconds = 120;

std::string with_log(const Answer& answer) {
  return answer.message + (answer.log.empty() ? "" : "; it printed: " + answer.log);
}

class WorkerBackend : public Backend {
 public:
  WorkerBackend(std::vector<std::string> command, const WorkerLimits& limits,
                std::string plugin_file = "")
      : command_(std::move(command)), limits_(limits), plugin_file_(std::move(plugin_file)) {
    start();
  }

  const std::string& description() const override { return description_; }
  int process() const override { return process_ ? process_->id() : 0; }
  std::string plugin_file() const override { return plugin_file_; }

  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    start();
    std::optional<Declaration> declaration;
    if (const auto failure =
            ask(wire::Writer::message(wire::Request::declare, wire::DeclarationQuery{op, dtype}),
                kLoadSeconds, declaration)) {
      throw BackendUnavailable("while declaring " + op + ", it " + with_log(*failure));
    }
    return declaration;
  }

  Answer run(const Frame& frame, double timeout_seconds) override {
    start();
    Answer answer;
    if (auto failure =
            ask(wire::Writer::message(wire::Request::run, frame), timeout_seconds, answer)) {
      return std::move(*failure);
    }
    if (answer.status == Answer::unavailable) throw BackendUnavailable(answer.message);
    if (answer.status != Answer::broke) {
      if (answer.has_spoilt_process) restart();
      return answer;
    }
    // Restart, since errors such as CUDA's sticky ones make every later call in the process fail.
    if (is_renewable_) {
      answer.log = process_->log();
    } else {
      answer = process_->stop(Answer::broke, answer.message);
    }
    restart();
    return answer;
  }

  void restart() override {
    is_stale_ = true;
    if (!is_renewable_) process_.reset();
  }

 private:
  void start() {
    if (process_ && !is_stale_) return;
    wire::Greeting greeting;
    // If renewal fails, `ask` resets process_ and a new worker is started below.
    if (process_) ask(wire::Writer::message(wire::Request::renew), kLoadSeconds, greeting);
    if (!process_) {
      process_.emplace(command_, arena().file(), limits_);
      if (const auto failure = ask("", kLoadSeconds, greeting)) {
        throw BackendUnavailable("while loading, it " + with_log(*failure));
      }
    }
    if (!greeting.is_available) {
      process_.reset();
      throw BackendUnavailable(greeting.text);
    }
    description_ = greeting.text;
    is_renewable_ = greeting.child > 0;
    is_stale_ = false;
    process_->watch(greeting.child);
  }

  // Reads the reply into the values, or gives the reason why there is none.
  template <class... Values>
  std::optional<Answer> ask(std::string_view message, double timeout_seconds, Values&... values) {
    std::optional<Answer> failure = process_->exchange(message, timeout_seconds);
    try {
      if (!failure) process_->reply()(values...);
    } catch (const wire::Garbled&) {
      failure = process_->stop(Answer::broke, "corrupted its worker's reply");
    }
    if (failure) process_.reset();
    return failure;
  }

  std::vector<std::string> command_;
  WorkerLimits limits_;
  std::string plugin_file_;
  std::optional<WorkerProcess> process_;
  std::string description_;
  bool is_renewable_ = false;
  bool is_stale_ = false;
};

}  // namespace

std::unique_ptr<Backend> open_worker_program(std::vector<std::string> command,
                                             const WorkerLimits& limits) {
  return std::make_unique<WorkerBackend>(std::move(command), limits);
}

std::unique_ptr<Backend> open_in_worker(const PluginLocation& plugin, const WorkerLimits& limits) {
  return std::make_unique<WorkerBackend>(
      std::vector{worker_program().string(), plugin.path, plugin.options}, limits, plugin.path);
}

}  // namespace gradgate
