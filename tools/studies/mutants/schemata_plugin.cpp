// The entry of the plugin that source_mutants.py builds. Its option is the number of the active
// mutant, or a file in which the unmutated kernels record the sites that they execute, or nothing.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "gradgate/backend.h"
#include "tools/studies/mutants/schemata.hpp"

// The cpu backend's own entry, which that build renames.
extern "C" const gradgate_backend* gradgate_get_cpu_backend();

namespace gradgate::schemata {
namespace {

bool map_records(const char* path) {
  const int file = open(path, O_RDWR);
  if (file < 0) return false;
  void* memory =
      mmap(nullptr, kMostSites * sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) return false;
  records = static_cast<Record*>(memory);
  return true;
}

gradgate_status open_backend(const char* options, void** state, gradgate_message message) {
  char* end = nullptr;
  const long site = std::strtol(options, &end, 10);
  if (end != options && *end == '\0' && site >= 0 && site < kMostSites) {
    active_site = static_cast<int>(site);
    records[site].is_watched = true;
  } else if (*options != '\0' && !map_records(options)) {
    std::snprintf(message.text, message.capacity, "%s is no mutant's number and no file", options);
    return GRADGATE_UNAVAILABLE;
  }
  return gradgate_get_cpu_backend()->open("", state, message);
}

}  // namespace
}  // namespace gradgate::schemata

const gradgate_backend* gradgate_get_backend() {
  static gradgate_backend table = *gradgate_get_cpu_backend();
  table.open = gradgate::schemata::open_backend;
  return &table;
}
