// Chooses the combinations of a run's cases. Real faults need two or three things at once, and
// independent draws leave many such combinations out, so each case takes those that are overdue.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "conformance/search/draw.hpp"

namespace gradgate {

// One choice that each case makes, such as its kind of values.
struct Factor {
  std::vector<double> weights;  // Of its levels.
  // Every level but the first can mask a fault, as a NaN does. A case that has such a level counts
  // only for the combinations with it.
  bool masks = false;
  // If set, it applies only where that factor has a level that is flagged here.
  std::optional<std::size_t> parent;
  std::vector<bool> applies_under;
};

class Design {
 public:
  using Row = std::vector<std::uint16_t>;  // A level for each factor.
  using Combination = std::vector<std::size_t>;

  // Balances each factor, each pair of them and these triples, over about this many rows.
  Design(std::vector<Factor> factors, const std::vector<Combination>& triples, std::int64_t rows);

  Row random_row(Draw& draw) const;

  // Moves each free factor in turn to its most overdue level that is valid, and counts the row.
  void add(Row& row, std::vector<std::size_t> free, Draw& draw,
           const std::function<bool(const Row&, std::size_t changed)>& is_valid);

 private:
  enum Role : std::uint8_t { absent, plain, masking };

  // What each factor is in one row.
  struct Standing {
    std::vector<Role> roles;
    std::size_t masks = 0;  // The factors at a masking level.
  };

  struct Table {
    Combination factors;
    std::vector<std::size_t> strides;
    std::vector<float> shares;  // Of each combination of levels.
    std::vector<std::int32_t> counts;
    std::int32_t total = 0;

    std::size_t cell(const Row& row) const;
    bool counts_under(const Standing& standing) const;
  };

  void add_table(Combination factors);
  bool applies(std::size_t factor, const Row& row) const;
  Standing standing_of(const Row& row, std::size_t ignored) const;
  std::vector<float> needs(std::size_t factor, const Row& row) const;

  std::vector<Factor> factors_;
  std::vector<Table> tables_;
  std::vector<std::vector<std::size_t>> tables_with_;  // For each factor.
  float rows_;
};

}  // namespace gradgate
