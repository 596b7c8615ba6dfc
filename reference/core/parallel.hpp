// Lets one large case use the cores that no other job is using.
#pragma once

#include <cstdint>
#include <functional>

namespace gradgate {

// While it lives, so many more cores are free for ranges. A job that takes one gives -1.
class SpareCores {
 public:
  explicit SpareCores(int count);
  ~SpareCores();
  SpareCores(const SpareCores&) = delete;
  SpareCores& operator=(const SpareCores&) = delete;

  static int available();

 private:
  int count_;
};

// In nanoseconds, to copy, compare or clear it.
inline constexpr double kCostOfAByte = 0.2;

// Consecutive items, in ranges that are each worth a thread. They depend on the work alone, so that
// results do not depend on the number of cores.
class Ranges {
 public:
  using Body = std::function<void(std::int64_t first, std::int64_t end)>;

  // `cost` is roughly the nanoseconds that one item takes.
  Ranges(std::int64_t items, double cost) : items_(items), step_(items) {
    if (static_cast<double>(items) * cost >= 2 * kLeastCost) step_ = step_for(items, cost);
  }

  static Ranges one_each(std::int64_t items) { return {items, kLeastCost}; }

  bool is_split() const { return step_ < items_; }
  std::int64_t count() const { return is_split() ? (items_ + step_ - 1) / step_ : 1; }
  std::int64_t number_of(std::int64_t first) const { return first / step_; }

  // Calls body(first, end) for each, on this thread and any spare cores. If some throw, the
  // earliest one's exception comes out.
  template <class Visit>
  void for_each(const Visit& body) const {
    is_split() ? share_out(std::cref(body)) : body(std::int64_t{0}, items_);
  }

 private:
  static constexpr double kLeastCost = 4e5;  // Starting a thread takes a tenth of this.

  static std::int64_t step_for(std::int64_t items, double cost);
  void share_out(const Body& body) const;

  std::int64_t items_, step_;
};

}  // namespace gradgate
