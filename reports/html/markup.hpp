// HTML as a type of its own, so that no text can enter a page unescaped by oversight.
#pragma once

#include <fmt/core.h>

#include <string>
#include <type_traits>

#include "reports/wording.hpp"

namespace gradgate {

struct Markup {
  std::string html;

  Markup& operator+=(const Markup& other) {
    html += other.html;
    return *this;
  }
};

// Fills each {} of the pattern, and escapes every argument that is not Markup or a number.
template <std::size_t Length, class... Arguments>
Markup markup(const char (&pattern)[Length], const Arguments&... arguments) {
  [[maybe_unused]] const auto escaped = []<class Argument>(const Argument& argument) {
    if constexpr (std::is_same_v<Argument, Markup>) {
      return std::string_view(argument.html);
    } else if constexpr (std::is_arithmetic_v<Argument>) {
      return argument;
    } else {
      return markup_text(argument);
    }
  };
  return {fmt::format(fmt::runtime(pattern), escaped(arguments)...)};
}

}  // namespace gradgate
