#include "conformance/search/design.hpp"

#include <algorithm>
#include <numeric>

namespace gradgate {
namespace {

constexpr float kNewPairBonus = 2;
constexpr float kNewTripleBonus = 1;
// A triple is likely if chance would give it this many cases. There are too many of the others.
constexpr float kLikelyCases = 0.1F;

}  // namespace

std::size_t Design::Table::cell(const Row& row) const {
  std::size_t index = 0;
  for (std::size_t place = 0; place < factors.size(); ++place) {
    index += strides[place] * row[factors[place]];
  }
  return index;
}

Design::Design(std::vector<Factor> factors, const std::vector<Combination>& triples,
               std::int64_t rows)
    : factors_(std::move(factors)), tables_with_(factors_.size()), rows_(static_cast<float>(rows)) {
  for (Factor& factor : factors_) {
    const double total = std::reduce(factor.weights.begin(), factor.weights.end());
    for (double& weight : factor.weights) weight /= total;
  }
  for (std::size_t first = 0; first < factors_.size(); ++first) {
    add_table({first});
    for (std::size_t second = 0; second < first; ++second) add_table({first, second});
  }
  for (const Combination& triple : triples) add_table(triple);
}

void Design::add_table(Combination factors) {
  Table table{std::move(factors), {}, {1}};
  for (const std::size_t factor : table.factors) {
    if (factors_[factor].weights.size() == 1) return;
    table.strides.push_back(table.shares.size());
    std::vector<float> longer;
    for (const double weight : factors_[factor].weights) {
      for (const float share : table.shares) longer.push_back(share * static_cast<float>(weight));
    }
    table.shares = std::move(longer);
  }
  table.counts.resize(table.shares.size());
  for (const std::size_t factor : table.factors) tables_with_[factor].push_back(tables_.size());
  tables_.push_back(std::move(table));
}

Design::Row Design::random_row(Draw& draw) const {
  constexpr std::int64_t kSteps = 1 << 30;
  Row row;
  for (const Factor& factor : factors_) {
    double rest = static_cast<double>(draw.between(0, kSteps - 1)) / kSteps;
    std::uint16_t level = 0;
    for (; level + 1U < factor.weights.size() && rest >= factor.weights[level]; ++level) {
      rest -= factor.weights[level];
    }
    row.push_back(level);
  }
  return row;
}

bool Design::applies(std::size_t factor, const Row& row) const {
  const Factor& one = factors_[factor];
  return !one.parent || one.applies_under[row[*one.parent]];
}

// The factor that is being chosen is ignored as a parent, so that all of its levels see one table.
Design::Standing Design::standing_of(const Row& row, std::size_t ignored) const {
  Standing standing{std::vector<Role>(factors_.size())};
  for (std::size_t factor = 0; factor < factors_.size(); ++factor) {
    const bool masks = factors_[factor].masks && row[factor] != 0;
    standing.masks += masks ? 1 : 0;
    standing.roles[factor] = factors_[factor].parent == ignored || !applies(factor, row) ? absent
                             : masks                                                     ? masking
                                                                                         : plain;
  }
  return standing;
}

bool Design::Table::counts_under(const Standing& standing) const {
  std::size_t masks = 0;
  for (const std::size_t factor : factors) {
    if (standing.roles[factor] == absent) return false;
    masks += standing.roles[factor] == masking ? 1 : 0;
  }
  return factors.size() == 1 || masks == standing.masks;
}

// A combination is overdue by the cases that its share has earned less those that it has had.
std::vector<float> Design::needs(std::size_t factor, const Row& row) const {
  std::vector<float> all(factors_[factor].weights.size());
  const Standing standing = standing_of(row, factor);
  for (const std::size_t index : tables_with_[factor]) {
    const Table& table = tables_[index];
    if (!table.counts_under(standing)) continue;
    const std::size_t stride =
        table.strides[std::ranges::find(table.factors, factor) - table.factors.begin()];
    const std::size_t size = table.factors.size();
    std::size_t cell = table.cell(row) - stride * row[factor];
    for (float& need : all) {
      const float share = table.shares[cell];
      const float overdue =
          share * static_cast<float>(table.total + 1) - static_cast<float>(table.counts[cell]);
      // Only a single factor's debt is unlimited, so that its weights prevail in the end.
      need += size == 1 ? overdue : std::clamp(overdue, -1.0F, 1.0F);
      if (table.counts[cell] == 0 && size <= 2) need += kNewPairBonus;
      if (table.counts[cell] == 0 && size == 3 && share * rows_ >= kLikelyCases) {
        need += kNewTripleBonus;
      }
      cell += stride;
    }
  }
  return all;
}

void Design::add(Row& row, std::vector<std::size_t> free, Draw& draw,
                 const std::function<bool(const Row&, std::size_t)>& is_valid) {
  for (std::size_t left = free.size(); left > 0; --left) {
    std::swap(free[left - 1], free[draw.index_below(left)]);
    const std::size_t factor = free[left - 1];
    if (!applies(factor, row)) continue;
    std::vector<float> need = needs(factor, row);
    for (const std::uint16_t drawn = row[factor];;) {
      const auto best = std::ranges::max_element(need);
      row[factor] = *best > need[drawn] ? best - need.begin() : drawn;
      if (row[factor] == drawn || is_valid(row, factor)) break;
      *best = need[drawn];
    }
  }
  const Standing standing = standing_of(row, factors_.size());
  for (Table& table : tables_) {
    if (!table.counts_under(standing)) continue;
    ++table.counts[table.cell(row)];
    ++table.total;
  }
}

}  // namespace gradgate
