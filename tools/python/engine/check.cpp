// The program's `run` and `replay`, with a function of the caller's as the backend.

#include <unistd.h>

#include <algorithm>

#include "reference/errors.hpp"
#include "tools/cli/program.hpp"
#include "tools/python/engine/autograd.hpp"
#include "tools/python/engine/caller.hpp"
#include "tools/python/engine/narrowing.hpp"

namespace gradgate::python {

// Here so that the archives find it by its argument.
template <class Archive>
static void fields(Archive& archive, ExtentRange& value) {
  archive(value.least, value.most, value.step);
}

namespace {

// Nothing is contained and no call times out, as for any kernel in its user's own process.
class CallerBackend : public Backend {
 public:
  CallerBackend(Caller& caller, std::string description, int last_words)
      : caller_(caller), description_(std::move(description)), last_words_(last_words) {
    caller_.tell(wire::Request::renew, arena().file());
    caller_.listen();  // It has then opened the arena, through /proc.
  }

  const std::string& description() const override { return description_; }

  std::optional<Declaration> declare(const std::string& op, DType dtype) override {
    caller_.tell(wire::Request::declare, op, dtype);
    return caller_.listen().next<std::optional<Declaration>>();
  }

  Answer run(const Frame& frame, double /*timeout_seconds*/) override {
    caller_.tell(wire::Request::run, frame);
    try {
      return caller_.listen().next<Answer>();
    } catch (const CallerGone&) {
      explain_death(frame);
      throw;
    }
  }

  void restart() override {}

 private:
  // A kernel that crashes takes the caller with it, and only this process can still say on what.
  void explain_death(const Frame& frame) const {
    std::string text = "gradgate: Python ended during " + frame.op + " in " + name_of(frame.dtype);
    for (const auto& [name, value] : frame.attributes) {
      text += ", " + name + "=" + attribute_text(value);
    }
    for (const OperandFrame& input : frame.inputs) {
      text += "\n  " + input.name + ": shape " + shape_text(input.type.shape) + ", strides " +
              shape_text(input.strides);
    }
    text += "\n";
    [[maybe_unused]] const ssize_t written = write(last_words_, text.data(), text.size());
  }

  Caller& caller_;
  std::string description_;
  int last_words_;
};

struct Parameter {
  std::string name;
  bool is_optional = false;
  std::vector<std::string> implied_attributes;
};

template <class Archive>
void fields(Archive& archive, Parameter& value) {
  archive(value.name, value.is_optional, value.implied_attributes);
}

void describe(const Catalogue& pair, const Caller& caller) {
  const Op& forward = pair.front();
  const std::vector<std::string> optional = optional_inputs(forward);
  std::vector<Parameter> parameters;
  parameters.reserve(forward.inputs.size());
  for (const InputRule& input : forward.inputs) {
    parameters.push_back({input.name, std::ranges::count(optional, input.name) > 0,
                          implied_attributes(forward, input.name)});
  }
  const std::optional<GradientLink>& link = pair.back().gradient;
  caller.tell(forward.name, parameters, forward.complete({}), link ? pair.back().name : "",
              link ? link->gradient_of : std::vector<std::string>());
}

}  // namespace

int serve_check(Caller& caller) {
  const Catalogue& catalogue = built_in_catalogue();
  const NamedOp named = find_op(catalogue, caller.listen().next<std::string>());
  if (named.alias != nullptr) {
    throw InputError(named.alias->name + " is an alias; name " + named.op->name);
  }
  Catalogue pair = under_autograd(catalogue, *named.op);
  describe(pair, caller);

  Narrowing narrowing;
  std::string name;
  std::string description;
  int last_words = -1;
  std::vector<std::string> arguments;
  caller.listen()(narrowing.absent_inputs, narrowing.present_inputs, narrowing.shape,
                  narrowing.is_dense_only, name, description, last_words, arguments);
  for (Op& op : pair) narrow(op, narrowing);

  const auto open = [&] {
    return std::make_unique<CallerBackend>(caller, description, last_words);
  };
  std::vector<const char*> words = {"gradgate"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  return run_program({pair, BackendSource{name, open}}, static_cast<int>(words.size()),
                     words.data());
}

}  // namespace gradgate::python
