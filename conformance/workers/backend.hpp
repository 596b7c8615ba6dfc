// A backend as the checks see it, whether it runs in a worker process or in this one.
#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "conformance/workers/arena.hpp"
#include "gradgate/backend.h"
#include "reference/core/attributes.hpp"
#include "reference/core/tensor.hpp"
#include "reference/numerics/error_model.hpp"

namespace gradgate {

// An operand's place in the arena, in bytes.
struct OperandFrame {
  std::string name;
  TensorType type;
  Shape strides;
  std::uint64_t buffer = 0;
  std::uint64_t buffer_size = 0;
  std::uint64_t data = 0;
  bool is_sparse = false;
  bool is_unwanted = false;

  // The rest is not sent to the backend.
  bool accumulates = false;
  bool is_narrowed = false;  // It is i32 here, and i64 in the case.
  // If it shares its buffer with other operands, the bytes that they fill together.
  std::uint64_t shared_begin = 0, shared_end = 0;
};

// Everything that a backend is told about a call. It never contains expected values.
struct Frame {
  std::string op;
  DType dtype = DType::f32;
  Attributes attributes;
  std::vector<OperandFrame> inputs;
  std::vector<OperandFrame> outputs;
  int threads = 1;
  std::uint64_t arena_size = 0;
  std::byte made_poison{0xff};      // Fills what make_output returns.
  std::uint32_t timed_repeats = 0;  // If not 0, the call is repeated this often and timed.
};

struct MadeOutput {
  std::string name;
  Tensor tensor;
};

struct Answer {
  enum Status : std::uint8_t {
    ok,
    unsupported,
    invalid_argument,
    wrong_type,      // Returned a result of another type or shape than the op's.
    broke,           // Reported a failure, crashed, or left its process unusable.
    unavailable,     // Backend::run throws BackendUnavailable instead of returning this.
    exceeded_limit,  // Killed for using too much memory or printing too much.
    timed_out,
  };
  Status status = ok;
  std::string message;
  std::string log;
  std::vector<MadeOutput> made_outputs;  // Those asked for through make_output, in order.
  std::vector<double> seconds;           // Of each timed repeat.
  bool has_own_clock = false;            // Timed by the backend, excluding its copies.
  std::string damage;                    // A stray write beside memory that the call allocated.
  bool has_spoilt_process = false;       // As a sticky CUDA error does, whatever the status.
};

// The calls that a kernel takes, as its author writes them. docs/backends.md has the notation.
struct ConstraintText {
  std::string shapes;      // "B H L E, B H L E, B H L E"
  std::string sizes;       // "E=32,64; L=64,128,..."
  std::string attributes;  // "is_causal=true; groups=1; groups=2"
  bool is_dense_only = false;

  bool operator==(const ConstraintText&) const = default;
};

struct Declaration {
  Arithmetic arithmetic = Arithmetic::wide;
  Liberties liberties;
  bool has_atomics = false;
  bool works_in_place = false;
  ConstraintText takes;
  bool takes_mixed_types = false;
  // What the user has allowed through a framework's own settings. A plugin cannot set these.
  Liberties switches;
  std::string conventions;

  std::vector<std::string> phrases() const;
};

// The backend did not load, found no device, or could not be started again.
class BackendUnavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Thrown out of a call when the run's stop flag is set.
struct Interrupted : std::exception {};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const std::string& description() const = 0;

  // Empty if the backend has no such op in that type.
  virtual std::optional<Declaration> declare(const std::string& op, DType dtype) = 0;

  // Reads the inputs from the arena, and leaves the outputs there.
  virtual Answer run(const Frame& frame, double timeout_seconds) = 0;

  // Discards any state left by earlier calls, if the backend can.
  virtual void restart() = 0;

  // The process and the plugin file (if any) that hold its code, for hashing.
  virtual int process() const { return getpid(); }
  virtual std::string plugin_file() const { return ""; }

  Arena& arena() { return arena_; }

 private:
  Arena arena_;
};

// Opens one instance for each job. Throws BackendUnavailable.
struct BackendSource {
  std::string name;  // As `--backend` takes it.
  std::function<std::unique_ptr<Backend>()> open;
};

// A plugin's file, and the options after the colon.
struct PluginLocation {
  std::string path;
  std::string options;
};

struct WorkerLimits {
  std::uint64_t memory_bytes;
  const std::atomic<bool>* stop = nullptr;
};

// Runs the plugin in a separate process, so that its crashes and hangs are contained.
std::unique_ptr<Backend> open_in_worker(const PluginLocation& plugin, const WorkerLimits& limits);

// For debuggers, sanitizers and kernels in the caller's own program. A crash ends this process, and
// there is no timeout.
std::unique_ptr<Backend> open_in_process(const PluginLocation& plugin);
std::unique_ptr<Backend> open_in_process(const gradgate_backend& table, const std::string& options);

}  // namespace gradgate
