#include "target/rates.h"

#include <map>

namespace tilec {

/// The row for sm_90 is fitted to an H100. The others follow from the vendors' figures, scaled as that one came out.
const Rates& rates_of(const Target& target) {
  // clang-format off
  static const std::map<int, Rates> table{
      //     16-bit f64 lanes shared fetch store cache  memory cache size latency launch
      {80,   {1380,  80, 120, 180,  80, 25,  5500, 1800,  40e6, 700, 2200}},  // A100
      {86,   { 870,   3, 200, 220,  80, 25,  2200,  640,   6e6, 700, 2200}},  // A40
      {89,   { 640,   5, 300, 320, 110, 35,  5000,  920,  72e6, 700, 2200}},  // RTX 4090
      {90,   {3770, 220, 231, 239, 364, 26.4, 17500, 2970,  50e6, 443, 1950}},
      {100,  {2000, 120, 227, 247, 200, 32, 16000, 7000, 126e6, 700, 1560}},  // B200, through mma.sync
      {120,  { 620,   5, 300, 320, 110, 35,  8000, 1650,  96e6, 700, 1560}},  // RTX 5090
      {910,  { 780, 190, 100, 200,  90, 25,  4000, 1400,   8e6, 900, 3000}},  // MI210
      {942,  {1600, 200, 120, 240, 100, 30, 20000, 4400, 256e6, 900, 3000}},  // MI300X
      {1100, {1150,   9, 300, 560, 150, 50,  5000,  860,  96e6, 900, 3000}},  // RX 7900 XTX
      {1201, {2700,  11, 350, 660, 170, 50,  5000,  580,  64e6, 900, 3000}},  // RX 9070 XT
  };
  // clang-format on
  return table.at(target.generation);
}

}  // namespace tilec
