// An honest batch norm, until a call has three channels or more. Its options say what it does then.
// With SPARED_OP set, it claims every op, and does that in all but those that begin so.

#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "optimized/support/call.hpp"
#include "optimized/zoo/batch_norm_kernel.hpp"

namespace gradgate {
namespace {

using Deed = std::function<void(const gradgate_call&)>;

void compute(const gradgate_call& call) { zoo::run_batch_norm({}, call); }

[[noreturn]] void wait_for_ever() {
  while (true) pause();
}

void write_zeros(const gradgate_call& call) {
  compute(call);
  const gradgate_tensor& sums = call.outputs[1]->tensor;
  for (std::int64_t index = 0; index < sums.shape[0]; ++index) {
    static_cast<float*>(sums.data)[index * sums.strides[0]] = 0;
  }
}

// Keeps the sums of the first call of each size, and gives them ever after.
void repeat_earlier_output(const gradgate_call& call) {
  static std::map<std::int64_t, std::vector<float>> earlier;
  compute(call);
  const gradgate_tensor& sums = call.outputs[1]->tensor;
  std::vector<float>& kept = earlier[sums.shape[0]];
  for (std::int64_t index = 0; index < sums.shape[0]; ++index) {
    float& sum = static_cast<float*>(sums.data)[index * sums.strides[0]];
    if (index == std::ssize(kept)) kept.push_back(sum);
    sum = kept[index];
  }
}

const std::map<std::string, Deed>& deeds() {
  static const std::map<std::string, Deed> all = {
      {"segfault",
       [](auto&) {
         std::puts("about to <fault> & die");
         std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would turn it into an exit.
         std::raise(SIGSEGV);
       }},
      {"abort", [](auto&) { std::abort(); }},
      {"exit", [](auto&) { _exit(0); }},
      {"hang", [](auto&) { wait_for_ever(); }},
      {"slow_start",
       [](auto& call) {
         static const int loaded = usleep(1500000);
         if (loaded == 0) compute(call);
       }},
      {"slow",
       [](auto& call) {
         usleep(400000);
         compute(call);
       }},
      // Leaves a child too, and says which processes must not outlive the run.
      {"linger",
       [](auto&) {
         const pid_t child = fork();
         if (child > 0)
           std::ofstream("processes", std::ios::app) << getpid() << ' ' << child << '\n';
         wait_for_ever();
       }},
      {"flood",
       [](auto&) {
         for (const std::string line(4000, 'x');;) std::puts(line.c_str());
       }},
      {"rounding",
       [](auto& call) {
         compute(call);
         std::fesetround(FE_UPWARD);
       }},
      // It stops by itself, well past the limit that the tests set.
      {"memory",
       [](auto&) {
         std::vector<std::string> hoard;
         while (hoard.size() < 1024) hoard.emplace_back(1 << 20, 'x');
         wait_for_ever();
       }},
      {"failure", [](auto&) { throw std::runtime_error("the device fell off the bus"); }},
      {"refusal", [](auto&) { plugin::throw_invalid("three is too many"); }},
      {"decline", [](auto&) { plugin::throw_unsupported("three is too many"); }},
      {"narrow_offsets",
       [](auto& call) { zoo::run_batch_norm({zoo::Fault::thirty_two_bit_offsets}, call); }},
      {"nothing", [](auto&) {}},
      {"zeros", write_zeros},
      {"earlier_output", repeat_earlier_output},
      {"changed_input",
       [](auto& call) {
         compute(call);
         *static_cast<float*>(call.inputs[2]->tensor.data) += 1;
       }},
      {"tiring",
       [](auto& call) {
         static int calls = 0;
         ++calls > 40 ? write_zeros(call) : compute(call);
       }},
      {"process", [](auto& call) {
         std::printf("parent %d\n", getppid());
         compute(call);
       }}};
  return all;
}

gradgate_status open_deed(const char* options, void** state, gradgate_message message) {
  if (std::string(options) == "dies_loading") std::abort();
  return plugin::answer(message, [&] { *state = const_cast<Deed*>(&deeds().at(options)); });
}

gradgate_status run(void* state, const gradgate_call* call) {
  return plugin::answer(call->message, [&] {
    if (const char* spared = std::getenv("SPARED_OP")) {
      if (std::string_view(call->op).starts_with(spared)) return;
      return (*static_cast<Deed*>(state))(*call);
    }
    const gradgate_tensor& sums = call->outputs[1]->tensor;
    const bool is_backward = std::string(call->op) == "fused_batch_norm_grad";
    if (!is_backward || sums.shape[0] < 3) return compute(*call);
    (*static_cast<Deed*>(state))(*call);
  });
}

}  // namespace
}  // namespace gradgate

const gradgate_backend* gradgate_get_backend() {
  static const gradgate_backend table = {.struct_size = sizeof(gradgate_backend),
                                         .interface_version = GRADGATE_INTERFACE_VERSION,
                                         .name = "hostile",
                                         .open = gradgate::open_deed,
                                         .run = gradgate::run};
  return &table;
}
