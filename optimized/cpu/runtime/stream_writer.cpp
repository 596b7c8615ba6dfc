#include "optimized/cpu/runtime/stream_writer.hpp"

#include <cstring>

#include "optimized/cpu/runtime/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimized/cpu/runtime/stream_writer.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradgate::cpu::HWY_NAMESPACE {

void stream_lines(const std::uint8_t* source, std::int64_t bytes, std::uint8_t* target) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<std::uint8_t> tag;
  for (std::int64_t at = 0; at < bytes; at += hn::Lanes(tag)) {
    hn::Stream(hn::Load(tag, source + at), tag, target + at);
  }
}

}  // namespace gradgate::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradgate::cpu {

HWY_EXPORT(stream_lines);

void finish_streams() { hwy::FlushStream(); }

StreamWriter::StreamWriter(Target target, void* destination)
    : stream_(GRADGATE_DISPATCH(target, stream_lines)),
      destination_(static_cast<std::uint8_t*>(destination)),
      begin_(reinterpret_cast<std::uintptr_t>(destination) % kCacheLine),
      end_(begin_) {}

StreamWriter::~StreamWriter() {
  std::memcpy(destination_, buffer_.data() + begin_, end_ - begin_);
  hwy::FlushStream();
}

void StreamWriter::flush() {
  const std::int64_t first = begin_ == 0 ? 0 : kCacheLine, last = end_ / kCacheLine * kCacheLine;
  if (begin_ > 0) std::memcpy(destination_, buffer_.data() + begin_, first - begin_);
  stream_(buffer_.data() + first, last - first, destination_ + (first - begin_));
  destination_ += last - begin_;
  std::memcpy(buffer_.data(), buffer_.data() + last, kCacheLine);
  begin_ = 0;
  end_ -= last;
}

}  // namespace gradgate::cpu
#endif
