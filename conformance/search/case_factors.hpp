// The choices that make the cases of one op in one type, as the factors of a design.
#pragma once

#include <optional>
#include <vector>

#include "conformance/search/design.hpp"
#include "conformance/search/sizes.hpp"

namespace gradgate {

class CaseFactors {
 public:
  using Row = Design::Row;

  // `plain` has the op, the type and the constraints. Throws a NoCaseError if no case fits.
  CaseFactors(Plan plain, Level level, Pins pins, std::uint64_t key);

  Design design(std::int64_t rows) const;

  // The next row of this design. `known` remembers which attributes are valid.
  Row next_row(Design& design, Sizing sizing, Draw& draw, std::map<Row, bool>& known) const;

  Plan plan_of(const Row& row, Sizing sizing, bool is_ordinary, Draw& draw) const;

 private:
  // The options follow these.
  enum Fixed : std::uint8_t {
    size,
    remainder,
    proportions,
    octave,
    long_axis,
    values,
    special_value,
    special_input,
    strided_operands,
    layout_kind,
    in_place,
    threads,
    is_square,
    first_option
  };

  void add_factors();
  std::vector<Design::Combination> likely_triples() const;
  std::optional<Row> valid_row(const Design& design, Draw& draw, std::map<Row, bool>& known) const;
  bool is_valid(const Row& row, std::map<Row, bool>& known) const;
  Plan with_options(const Row& row) const;
  bool fits(Plan& plan) const;
  void add_extents(const Row& row, Sizing sizing, Draw& draw, Plan& plan) const;
  void add_values(const Row& row, Draw& draw, Plan& plan) const;
  void add_layouts(const Row& row, Draw& draw, Plan& plan) const;
  [[noreturn]] void throw_no_case() const;

  Plan plain_;
  Level level_;
  Pins pins_;
  AttributeChoices pinned_;  // By the pins or by the constraints.
  std::vector<Option> options_;
  std::vector<std::size_t> plantable_, stridable_;  // Indices of inputs, and of layouts.
  std::vector<Factor> factors_;
  Row some_valid_row_;
};

}  // namespace gradgate
