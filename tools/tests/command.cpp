#include "tools/tests/command.hpp"

#include <sys/wait.h>

#include <nlohmann/json.hpp>

namespace gradgate::tests {
namespace {

nlohmann::json results_in(const std::filesystem::path& folder) {
  return nlohmann::json::parse(text_of(folder / "results.json"));
}

}  // namespace

std::string built(const std::string& relative_path) {
  return shell_word(GRADGATE_BUILD_DIRECTORY "/" + relative_path);
}

CommandResult CommandTest::shell(const std::string& command) const {
  const std::string line = "cd " + shell_word(folder_.string()) +
                           " && export SOURCE_DATE_EPOCH=0 && { " + command + "\n} >.output 2>&1";
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, text_of(folder_ / ".output")};
}

CommandResult CommandTest::gradgate(const std::string& arguments) const {
  return shell(built("bin/gradgate") + " " + arguments);
}

CommandResult CommandTest::gradgate_run(const std::string& arguments) const {
  return shell("GRADGATE_EMULATION_PATHS=paths " + built("bin/gradgate") + " run --out results " +
               arguments);
}

Verdicts CommandTest::verdicts(const std::string& results) const {
  const nlohmann::json summary = results_in(folder_ / results).at("summary");
  return {summary.at("pass"),         summary.at("fail"),        summary.at("imprecise"),
          summary.at("inconclusive"), summary.at("unsupported"), summary.at("refused"),
          summary.at("empty")};
}

std::string CommandTest::result(const std::string& pointer) const {
  const nlohmann::json value =
      results_in(folder_ / "results").at(nlohmann::json::json_pointer(pointer));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::size_t CommandTest::finding_count() const {
  return results_in(folder_ / "results").at("findings").size();
}

}  // namespace gradgate::tests
