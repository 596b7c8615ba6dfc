// --config FILE: options in TOML, which those on the command line override.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>
#include <sstream>

#include "conformance/files/files.hpp"
#include "reference/core/errors.hpp"
#include "reference/core/text.hpp"

namespace gradgate {

// A key outside any section is for every command that has such an option. One in [COMMAND] is for
// that alone, and wins.
class CommandConfig : public CLI::ConfigTOML {
 public:
  explicit CommandConfig(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& /*opened*/) const override {
    constexpr std::uint64_t kLargestConfig = 1 << 20;
    const auto path = app_.get_config_ptr()->as<std::string>();
    std::string text = read_file(path, kLargestConfig);
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    std::istringstream lines(text);
    return with_context(path,
                        [&] { return for_chosen_command(CLI::ConfigTOML::from_config(lines)); });
  }

 private:
  std::vector<CLI::ConfigItem> for_chosen_command(std::vector<CLI::ConfigItem> all) const {
    std::erase_if(all, [](auto& item) { return item.name == "++" || item.name == "--"; });
    std::ranges::stable_partition(all, [](auto& item) { return !item.parents.empty(); });
    std::vector<CLI::ConfigItem> chosen;
    std::set<std::string> seen;
    for (CLI::ConfigItem& item : all) {
      std::ranges::replace(item.name, '_', '-');
      if (!seen.insert(item.fullname()).second) throw InputError(item.name + " is given twice");
      for (const CLI::App* command : commands_with(item)) {
        if (!command->parsed()) continue;
        chosen.push_back(item);
        chosen.back().parents = {command->get_name()};
      }
    }
    return chosen;
  }

  std::vector<const CLI::App*> commands_with(const CLI::ConfigItem& item) const {
    std::vector<const CLI::App*> found;
    std::vector<std::string> commands, options;
    for (const CLI::App* command : app_.get_subcommands({})) {
      commands.push_back(command->get_name());
      if (!item.parents.empty() && item.parents != std::vector{command->get_name()}) continue;
      for (const CLI::Option* option : command->get_options()) {
        if (option == command->get_help_ptr() || option->get_lnames().empty()) continue;
        options.push_back(option->get_lnames().front());
        if (options.back() == item.name) found.push_back(command);
      }
    }
    if (!item.parents.empty() && std::ranges::count(commands, join(item.parents, ".")) == 0)
      throw_unknown("command", join(item.parents, "."), commands);
    if (found.empty()) throw_unknown("option", item.name, options);
    return found;
  }

  const CLI::App& app_;
};

// The commands must fall through to the program's options.
inline void add_config_option(CLI::App& app) {
  app.config_formatter(std::make_shared<CommandConfig>(app));
  app.set_config("--config", "", "Read any command's options from this TOML file")
      ->type_name("FILE");
}

}  // namespace gradgate
