// How a family of ops joins the zoo.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "optimized/zoo/member.hpp"

namespace gradgate::zoo {

struct Kernel {
  ZooMember member;
  // Throws a plugin::Refusal for a call that it does not take.
  std::function<void(const gradgate_call&)> run;
  std::uint32_t declared_flags = 0;
  // The same without its fault, as zoo:NAME,fixed, to show that nothing else is wrong with it.
  std::function<void(const gradgate_call&)> fixed;
  void (*declare_more)(gradgate_declaration&) = nullptr;
  int widest_bits = 64;  // Of the types that it has.
};

// Each is defined by the file of its name.
void add_batch_norm(std::vector<Kernel>& kernels);
void add_coco(std::vector<Kernel>& kernels);
void add_flip(std::vector<Kernel>& kernels);
void add_ofrecord(std::vector<Kernel>& kernels);
void add_pad(std::vector<Kernel>& kernels);

}  // namespace gradgate::zoo
