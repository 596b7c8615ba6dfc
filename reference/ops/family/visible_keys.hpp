// The keys that attention's attributes let each query see.
#pragma once

#include <algorithm>

#include "reference/core/attributes.hpp"

namespace gradgate {

class VisibleKeys {
 public:
  struct Range {
    std::int64_t first, end;  // The end may lie before the first.
  };

  VisibleKeys(const Attributes& attributes, std::int64_t queries, std::int64_t keys)
      : query_edges_(edges(attributes.integers("query_starts"), queries)),
        key_edges_(
            edges(attributes.integers(attributes.integers("key_starts").empty() ? "query_starts"
                                                                                : "key_starts"),
                  keys)),
        window_(attributes.integer("window")),
        is_causal_(attributes.boolean("is_causal")),
        aligns_last_(attributes.text("causal_alignment") == "last") {}

  Range of(std::int64_t query) const {
    const auto next = std::ranges::upper_bound(query_edges_, query) - query_edges_.begin();
    Range range{key_edges_[next - 1], key_edges_[next]};
    const std::int64_t diagonal = query + (aligns_last_ ? range.end - query_edges_[next]
                                                        : range.first - query_edges_[next - 1]);
    if (window_ > 0)
      range = {std::max(range.first, diagonal - window_ + 1),
               std::min(range.end, diagonal + window_)};
    if (is_causal_) range.end = std::min(range.end, diagonal + 1);
    return range;
  }

 private:
  static std::vector<std::int64_t> edges(const std::vector<std::int64_t>& starts,
                                         std::int64_t length) {
    std::vector<std::int64_t> all = {0};
    for (const std::int64_t start : starts) all.push_back(std::min(start, length));
    all.push_back(length);
    return all;
  }

  std::vector<std::int64_t> query_edges_, key_edges_;
  std::int64_t window_;
  bool is_causal_, aligns_last_;
};

}  // namespace gradgate
