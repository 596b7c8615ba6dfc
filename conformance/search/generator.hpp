// Draws plans with RapidCheck. See design.hpp for how their choices are combined.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "conformance/search/plan.hpp"

namespace gradgate {

enum class Level : std::uint8_t { quick, standard, deep };

std::string name_of(Level level);
Level parse_level(std::string_view name);
std::int64_t default_case_count(Level level);  // For each op and type.

struct WorkloadCall {
  std::size_t
      number;  // In its file, from 1. One call has a plan for each convention it leaves open.
  Plan plan;
};

inline constexpr std::int64_t kCasesForEachCall = 16;

// What the user fixed. The rest is drawn as usual.
struct Pins {
  AttributeChoices attributes;  // The values to draw from.
  std::optional<Shape> shape;   // Extents of the op's leading axes, in order.
  Extents extents;              // Extents by axis name, as an alternative.
  std::optional<Constraints> constraints;
  std::vector<WorkloadCall> calls;  // If there are any, they come first, and then cases like them.

  bool has_extents() const { return shape || !extents.empty(); }
};

// Thrown when no case of an op satisfies the pins.
struct NoCaseError : InputError {
  NoCaseError(const std::string& option, const std::string& which)
      : InputError("--" + option + " fits no case of " + which), cases(which) {}

  std::runtime_error cases;  // Text that can be copied without throwing.
};

// If the op's `rank` setting does not offer this rank, makes it the only choice.
void allow_rank(std::vector<AttributeRule>& settings, std::size_t rank);

void pin_extents(const Pins& pins, Plan& plan);

class Generator {
 public:
  // Throws a NoCaseError if no case of the op fits the pins.
  Generator(const Op& op, DType dtype, Level level, const Pins& pins, std::uint64_t seed);

  Generator constrained(const Constraints& further) const;  // Throws as the constructor does.

  bool is_pinned() const;
  std::int64_t call_count() const;  // Of its pins.

  // Depends on the constructor's arguments and the index alone, and is safe from any thread.
  Plan draw(std::int64_t index) const;

 private:
  struct State;
  explicit Generator(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace gradgate
