#include "reference/core/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <thread>
#include <vector>

namespace gradgate {
namespace {

std::atomic<int> spare_cores = 0;

bool take_spare_core() {
  int spare = spare_cores;
  while (spare > 0 && !spare_cores.compare_exchange_weak(spare, spare - 1)) {
  }
  return spare > 0;
}

}  // namespace

SpareCores::SpareCores(int count) : count_(count) { spare_cores += count; }

SpareCores::~SpareCores() { spare_cores -= count_; }

int SpareCores::available() { return std::max(spare_cores.load(), 0); }

std::int64_t Ranges::step_for(std::int64_t items, double cost) {
  constexpr std::int64_t kMostRanges = 128;
  return std::max(static_cast<std::int64_t>(std::ceil(kLeastCost / cost)),
                  (items + kMostRanges - 1) / kMostRanges);
}

void Ranges::share_out(const Body& body) const {
  std::vector<std::exception_ptr> errors(count());
  std::atomic<std::int64_t> next = 0;
  const auto run = [&](std::int64_t range) {
    try {
      body(range * step_, std::min(items_, (range + 1) * step_));
    } catch (...) {
      errors[range] = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    // A core may come free at any time, so it looks for one before each range.
    for (std::int64_t range = next++; range < count(); range = next++) {
      for (auto left = count() - next; left > 0 && take_spare_core(); --left) {
        helpers.emplace_back([&] {
          for (std::int64_t own = next++; own < count(); own = next++) run(own);
          ++spare_cores;
        });
      }
      run(range);
    }
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace gradgate
