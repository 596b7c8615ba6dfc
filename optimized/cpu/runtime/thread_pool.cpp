#include "optimized/cpu/runtime/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace gradgate::cpu {
namespace {

// Waking a thread can take longer than a small kernel does, so one that waits looks out for a
// moment first. It yields meanwhile, since the machine may be shared.
template <class Test>
void look_out_until(const Test& is_done) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::microseconds(100);
  while (!is_done() && Clock::now() < end) std::this_thread::yield();
}

struct Job {
  ThreadPool::Task task;
  std::int64_t count;
  std::atomic<std::int64_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;

  void take_tasks() noexcept {
    try {
      for (std::int64_t index = next++; index < count; index = next++) task(index);
    } catch (...) {
      next = count;
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  }
};

}  // namespace

class ThreadPool::Workers {
 public:
  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    work_offered_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void share(Job& job, std::size_t workers) {
    while (threads_.size() < workers) threads_.emplace_back([this] { serve(); });
    {
      const std::lock_guard lock(mutex_);
      job_ = &job;
      vacancies_ = workers;
    }
    for (std::size_t worker = 0; worker < workers; ++worker) work_offered_.notify_one();
    job.take_tasks();

    // Withdrawing the offer spares the wait for a worker that the system has yet to schedule.
    std::unique_lock lock(mutex_);
    vacancies_ = 0;
    lock.unlock();
    look_out_until([this] { return busy_ == 0; });
    lock.lock();
    all_idle_.wait(lock, [this] { return busy_ == 0; });
    job_ = nullptr;
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      work_offered_.wait(lock, [this] { return is_stopping_ || vacancies_ > 0; });
      if (is_stopping_) return;
      --vacancies_;
      ++busy_;
      Job& job = *job_;
      lock.unlock();
      job.take_tasks();
      lock.lock();
      if (--busy_ == 0) all_idle_.notify_one();
      lock.unlock();
      look_out_until([this] { return vacancies_ > 0; });
      lock.lock();
    }
  }

  std::vector<std::thread> threads_;
  std::condition_variable work_offered_;
  std::condition_variable all_idle_;
  std::mutex mutex_;  // Guards every change to what follows.
  Job* job_ = nullptr;
  std::atomic<std::size_t> vacancies_ = 0;
  std::atomic<std::size_t> busy_ = 0;
  bool is_stopping_ = false;
};

ThreadPool::ThreadPool() : workers_(std::make_unique<Workers>()) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int threads, std::int64_t count, Task task) {
  const std::int64_t workers = std::min<std::int64_t>(threads, count) - 1;
  if (workers <= 0) {
    for (std::int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Job job{task, count};
  workers_->share(job, workers);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace gradgate::cpu
