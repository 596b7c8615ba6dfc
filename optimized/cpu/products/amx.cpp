// A step multiplies 32 rows by 32 columns over 32 terms, in four tiles of sums. A factor's tile is
// 16 vectors of 16 pairs of terms: a's has a vector for each row, and b's one for each pair.
#include "optimized/cpu/products/amx.hpp"

#include <stdexcept>

#include "optimized/cpu/runtime/scratch.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <hwy/detect_targets.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GRADGATE_AMX [[gnu::target("amx-tile,amx-bf16,avx512f,avx512bw,avx512vl,avx512bf16")]]

namespace gradgate::cpu {
namespace {

constexpr std::int64_t kSide = 32;
constexpr std::int64_t kStepVectors = 32;  // Two tiles of one factor.
// A block of b then stays in the second-level cache.
constexpr std::int64_t kMostTerms = 1024, kMostColumns = 512;
constexpr std::int64_t kMostRows = 2048;  // Whose partial sums are kept between blocks of terms.

// In a struct, since a template would drop the vector type's attributes.
struct Line {
  __m512i pairs;
};

bool request_amx() {
  constexpr unsigned kTilesAndBf16 = 1U << 24 | 1U << 22;
  constexpr long kRequestPermission = 0x1023, kTileData = 18;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
         (edx & kTilesAndBf16) == kTilesAndBf16 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

// GCC does not know that tile instructions touch memory.
inline void order_memory() { asm volatile("" ::: "memory"); }

GRADGATE_AMX inline __m512i load_lanes(const Bf16* data, const LaneRuns& runs) {
  __m512i values = _mm512_setzero_si512();
  for (int run = 0; run < runs.count; ++run)
    values = _mm512_mask_loadu_epi16(values, runs.masks[run], data + runs.starts[run]);
  return values;
}

GRADGATE_AMX inline __m512i load_lanes(const float* data, const LaneRuns& runs) {
  __m512 low = _mm512_setzero_ps(), high = low;
  for (int run = 0; run < runs.count; ++run) {
    low = _mm512_mask_loadu_ps(low, runs.masks[run], data + runs.starts[run]);
    high = _mm512_mask_loadu_ps(high, runs.masks[run] >> 16, data + runs.starts[run] + 16);
  }
  return __m512i(_mm512_cvtne2ps_pbh(high, low));
}

// For _mm512_permutex2var: the lanes of two vectors in turn, from the first or the second half on.
template <class Lane>
struct alignas(64) Interleaving : std::array<Lane, 64 / sizeof(Lane)> {
  constexpr explicit Interleaving(std::size_t half) : std::array<Lane, 64 / sizeof(Lane)>{} {
    for (std::size_t lane = 0; lane < this->size(); ++lane)
      (*this)[lane] = half * this->size() / 2 + lane / 2 + lane % 2 * this->size();
  }
};

template <class Lane>
constexpr std::array<Interleaving<Lane>, 2> kInterleavings{Interleaving<Lane>(0),
                                                           Interleaving<Lane>(1)};

// Four perfect shuffles.
GRADGATE_AMX void transpose_pairs(Line* tile) {
  const __m512i first = _mm512_load_si512(&kInterleavings<std::uint32_t>[0]),
                second = _mm512_load_si512(&kInterleavings<std::uint32_t>[1]);
  Line lines[2][16];
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    const Line* from = round == 0 ? tile : lines[round % 2];
    Line* to = round == 3 ? tile : lines[1 - round % 2];
#pragma GCC unroll 8
    for (int line = 0; line < 8; ++line) {
      const __m512i upper = from[line].pairs, lower = from[line + 8].pairs;
      to[2 * line].pairs = _mm512_permutex2var_epi32(upper, first, lower);
      to[2 * line + 1].pairs = _mm512_permutex2var_epi32(upper, second, lower);
    }
  }
}

// Packs a factor that has its terms along its columns, 32 rows at a time. Zeros pad both axes.
template <class Factor>
class Packer {
 public:
  Packer(const Matrix<const Factor>& factor, bool is_left)
      : factor_(factor),
        steps_(divide_up(factor.columns.count, kSide)),
        reads_along_terms_(LaneRuns(factor.columns, 0, kSide).count <=
                           LaneRuns(factor.rows, 0, kSide).count),
        transposes_(reads_along_terms_ != is_left) {
    for (std::int64_t step = 0; reads_along_terms_ && step < steps_; ++step)
      terms_[step] = LaneRuns(factor.columns, step * kSide, kSide);
  }

  std::int64_t steps() const { return steps_; }

  // The strips from `first` to before `end`, one after another.
  GRADGATE_AMX void pack(std::int64_t first, std::int64_t end, Line* strips) const {
    reads_along_terms_ ? pack_by_row(first, end, strips) : pack_by_pair(first, end, strips);
    for (std::int64_t tile = 0; transposes_ && tile < 2 * (end - first) * steps_; ++tile)
      transpose_pairs(strips + 16 * tile);
  }

 private:
  GRADGATE_AMX void pack_by_row(std::int64_t first, std::int64_t end, Line* strips) const {
    for (std::int64_t row = first * kSide; row < end * kSide; ++row) {
      Line* line = strips + (row / kSide - first) * steps_ * kStepVectors + row % kSide;
      const bool exists = row < factor_.rows.count;
      const Factor* source = factor_.data + (exists ? factor_.rows[row] : 0);
      for (std::int64_t step = 0; step < steps_; ++step, line += kStepVectors)
        line->pairs = exists ? load_lanes(source, terms_[step]) : _mm512_setzero_si512();
    }
  }

  // Across all strips for each pair, since the processor fetches ahead only along memory.
  GRADGATE_AMX void pack_by_pair(std::int64_t first, std::int64_t end, Line* strips) const {
    const __m512i low = _mm512_load_si512(&kInterleavings<std::uint16_t>[0]),
                  high = _mm512_load_si512(&kInterleavings<std::uint16_t>[1]);
    std::array<LaneRuns, kMostColumns / kSide> rows;
    for (std::int64_t strip = first; strip < end; ++strip)
      rows[strip - first] = LaneRuns(factor_.rows, strip * kSide, kSide);
    const Lines& terms = factor_.columns;
    for (std::int64_t term = 0; term < steps_ * kSide; term += 2) {
      const Factor* even = term < terms.count ? factor_.data + terms[term] : nullptr;
      const Factor* odd = term + 1 < terms.count ? factor_.data + terms[term + 1] : nullptr;
      Line* line = strips + term / kSide * kStepVectors + term % kSide / 2;
      for (std::int64_t strip = 0; strip < end - first; ++strip, line += steps_ * kStepVectors) {
        const __m512i one = even ? load_lanes(even, rows[strip]) : _mm512_setzero_si512();
        const __m512i other = odd ? load_lanes(odd, rows[strip]) : _mm512_setzero_si512();
        line[0].pairs = _mm512_permutex2var_epi16(one, low, other);
        line[16].pairs = _mm512_permutex2var_epi16(one, high, other);
      }
    }
  }

  Matrix<const Factor> factor_;
  std::int64_t steps_;
  bool reads_along_terms_, transposes_;
  std::array<LaneRuns, kMostTerms / kSide> terms_;
};

// Into 32 rows of 32 sums, which start from what they hold if `continues`.
GRADGATE_AMX void multiply_strips(const Line* a, const Line* b, std::int64_t steps, bool continues,
                                  float* sums) {
  constexpr std::int64_t kPitch = kSide * sizeof(float), kLower = 16 * kSide;
  order_memory();
  if (continues) {
    _tile_loadd(0, sums, kPitch);
    _tile_loadd(1, sums + 16, kPitch);
    _tile_loadd(2, sums + kLower, kPitch);
    _tile_loadd(3, sums + kLower + 16, kPitch);
  } else {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  for (std::int64_t step = 0; step < steps; ++step, a += kStepVectors, b += kStepVectors) {
    _tile_loadd(4, a, sizeof(Line));
    _tile_stream_loadd(6, b, sizeof(Line));
    _tile_dpbf16ps(0, 4, 6);
    _tile_stream_loadd(7, b + 16, sizeof(Line));
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, a + 16, sizeof(Line));
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_stored(0, sums, kPitch);
  _tile_stored(1, sums + 16, kPitch);
  _tile_stored(2, sums + kLower, kPitch);
  _tile_stored(3, sums + kLower + 16, kPitch);
  order_memory();
}

GRADGATE_AMX inline void store_lanes(__m512 low, __m512 high, float* row, const LaneRuns& runs,
                                     Writing writing) {
  for (int run = 0; run < runs.count; ++run) {
    float* target = row + runs.starts[run];
    const __mmask16 first = runs.masks[run], second = runs.masks[run] >> 16;
    const bool adds = writing == Writing::add;
    _mm512_mask_storeu_ps(target, first, adds ? low + _mm512_maskz_loadu_ps(first, target) : low);
    target += 16;
    _mm512_mask_storeu_ps(target, second,
                          adds ? high + _mm512_maskz_loadu_ps(second, target) : high);
  }
}

GRADGATE_AMX inline void store_lanes(__m512 low, __m512 high, Bf16* row, const LaneRuns& runs,
                                     Writing /*overwrite*/) {
  const auto rounded = __m512i(_mm512_cvtne2ps_pbh(high, low));
  for (int run = 0; run < runs.count; ++run)
    _mm512_mask_storeu_epi16(row + runs.starts[run], runs.masks[run], rounded);
}

template <class Sum>
GRADGATE_AMX void store_sums_of_step(const float* sums, const Matrix<Sum>& rows,
                                     const LaneRuns& columns, Writing writing, const float* start) {
  const __m512 first = _mm512_loadu_ps(start), second = _mm512_loadu_ps(start + 16);
  for (std::int64_t row = 0; row < rows.rows.count; ++row, sums += kSide) {
    store_lanes(_mm512_load_ps(sums) + first, _mm512_load_ps(sums + 16) + second,
                rows.data + rows.rows[row], columns, writing);
  }
}

struct alignas(64) TileSettings {
  std::uint8_t palette = 1;
  std::array<std::uint8_t, 15> unused{};
  std::array<std::uint16_t, 16> bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<std::uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};

template <class Factor, class Sum>
GRADGATE_AMX void multiply_part(const Matrix<const Factor>& a, const Matrix<const Factor>& b,
                                const Matrix<Sum>& result, Writing writing, const float* start) {
  static constexpr TileSettings kSettings;
  const std::int64_t depth = a.columns.count, blocks = divide_up(depth, kMostTerms);
  const std::int64_t steps = divide_up(divide_up(depth, blocks), kSide);
  const std::int64_t down = divide_up(a.rows.count, kSide),
                     across = divide_up(b.columns.count, kSide);
  const Scratch<Line> packed((1 + across) * steps * kStepVectors);
  const Scratch<float> partial((blocks > 1 ? down * across : 1) * kSide * kSide);
  Line *strip = packed.data(), *panels = strip + steps * kStepVectors;
  std::array<LaneRuns, kMostColumns / kSide> columns;
  for (std::int64_t panel = 0; panel < across; ++panel)
    columns[panel] = LaneRuns(result.columns, panel * kSide, kSide);
  std::array<float, kMostColumns> starts{};
  if (start != nullptr) std::copy_n(start, b.columns.count, starts.data());

  _tile_loadconfig(&kSettings);
  for (std::int64_t term = 0; term < depth; term += steps * kSide) {
    const Packer<Factor> left(a.some_columns(term, steps * kSide), true),
        right(b.some_rows(term, steps * kSide).transposed(), false);
    right.pack(0, across, panels);
    for (std::int64_t top = 0; top < down; ++top) {
      left.pack(top, top + 1, strip);
      for (std::int64_t panel = 0; panel < across; ++panel) {
        float* sums = partial.data() + (blocks > 1 ? top * across + panel : 0) * kSide * kSide;
        multiply_strips(strip, panels + panel * left.steps() * kStepVectors, left.steps(), term > 0,
                        sums);
        if (term + steps * kSide < depth) continue;
        store_sums_of_step(sums, result.some_rows(top * kSide, kSide), columns[panel], writing,
                           &starts[panel * kSide]);
      }
    }
  }
  _tile_release();
}

}  // namespace

bool suits_amx(Target target, std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  constexpr std::int64_t kLeastExtent = 8, kLeastTerms = 1 << 14;
  if (target.bit != HWY_AVX3 || std::min({rows, depth, columns}) < kLeastExtent ||
      rows * columns < kLeastTerms / depth) {
    return false;
  }
  static const bool is_granted = request_amx();
  return is_granted;
}

template <class Factor, class Sum>
void multiply_with_amx(const Context& context, const Matrix<const Factor>& a,
                       const Matrix<const Factor>& b, const Matrix<Sum>& result, Writing writing,
                       const float* start) {
  const Partition parts(context.threads, a.rows.count, a.columns.count, b.columns.count,
                        {kSide, kMostRows / kSide}, {kSide, kMostColumns / kSide});
  parts.run(context, [&](Span rows, Span columns) {
    multiply_part(
        a.some_rows(rows.first, rows.count), b.some_columns(columns.first, columns.count),
        result.some_rows(rows.first, rows.count).some_columns(columns.first, columns.count),
        writing, start == nullptr ? nullptr : start + columns.first);
  });
}

#else

namespace gradgate::cpu {

bool suits_amx(Target, std::int64_t, std::int64_t, std::int64_t) { return false; }

template <class Factor, class Sum>
void multiply_with_amx(const Context&, const Matrix<const Factor>&, const Matrix<const Factor>&,
                       const Matrix<Sum>&, Writing, const float*) {
  throw std::logic_error("only x86-64 has AMX");
}

#endif

template void multiply_with_amx(const Context&, const Matrix<const float>&,
                                const Matrix<const float>&, const Matrix<float>&, Writing,
                                const float*);
template void multiply_with_amx(const Context&, const Matrix<const Bf16>&,
                                const Matrix<const Bf16>&, const Matrix<Bf16>&, Writing,
                                const float*);

}  // namespace gradgate::cpu
