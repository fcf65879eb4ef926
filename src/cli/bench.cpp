// `tilec bench`
#include <algorithm>
#include <cmath>
#include <thread>

#include "cli/job.h"
#include "cli/work.h"
#include "jit/system.h"

namespace tilec::cli {
namespace {

/// The most operations of a dot that one multiprocessor can do in a cycle, summing in 32 bits.
double operations_per_cycle(int generation, Scalar type) {
  if (type == Scalar::f64) return 256;
  if (widened(type) == type) return generation == 80 ? 128 : 256;  // not on the matrix units
  const int sixteen_bit = generation == 80 ? 2048 : generation == 90 ? 4096 : generation / 10 == 10 ? 8192 : 1024;
  return sixteen_bit * 16.0 / std::max(bits_of(type), 8);
}

/// Short bursts with rests between them, since a GPU under sustained load lowers its clock.
double median_seconds(const std::function<void()>& launch, jit::Device& device) {
  constexpr size_t bursts = 15;
  constexpr double burst_seconds = 4e-3;
  constexpr double patience_seconds = 3;
  constexpr std::chrono::milliseconds rest(25);
  const auto burst = [&](double count) {
    const jit::Stopwatch watch;
    for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) launch();
    device.synchronize(nullptr);
    return watch.seconds() / count;
  };
  const jit::Stopwatch total;
  std::vector<double> times{burst(1)};
  while (times.size() < bursts && total.seconds() < patience_seconds) {
    std::this_thread::sleep_for(rest);
    times.push_back(burst(std::ceil(burst_seconds / times.back())));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

void bench(Job& job) {
  const Subject subject = job.subject();
  const jit::Function& function = subject.function;
  jit::Device& device = job.device();
  const jit::HostArguments arguments = arguments_for(job, subject);
  const jit::Staged staged(function, device, arguments);
  const auto launch = [&] { function.launch(device, staged.values()); };
  launch();
  device.synchronize(nullptr);
  if (job.request.check) compare_with_interpreter(job, function, arguments, staged.results());

  const double seconds = median_seconds(launch, device);
  const Work work =
      work_of(function.checked(device, staged.values()), function.bind(device, staged.values()), arguments);
  double operations = 0;
  for (const auto& [type, count] : work.operations) operations += count;
  std::string line = text("{} on {}: {:.1f} us", function.declaration().name, device.name(), seconds * 1e6);
  if (operations > 0) line += text(", {:.4g} TFLOP/s", operations / seconds / 1e12);
  line += text(", {:.3g} TB/s", work.bytes / seconds / 1e12);

  if (const auto rates = device.rates()) {
    double computing = 0;
    for (const auto& [type, count] : work.operations) {
      computing += count / (operations_per_cycle(rates->generation, type) * device.cores() * rates->cycles_per_second);
    }
    const double moving = work.bytes / rates->bytes_per_second;
    line += text(", {:.0f}% of the roofline, which {} sets", 100 * std::max(computing, moving) / seconds,
                 computing > moving ? "arithmetic" : "memory");
  }
  print(line + "\n");
}

}  // namespace tilec::cli
