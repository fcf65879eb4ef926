#include "emit/standalone.h"

#include <algorithm>
#include <future>
#include <map>

#include "emit/device.h"
#include "emit/launcher.h"
#include "emit/spelling.h"

namespace tilec {
namespace {

constexpr std::string_view status_type = R"(#include <stdbool.h>
#include <stdint.h>

#ifndef TILEC_STATUS
#define TILEC_STATUS
typedef enum {
  TILEC_OK,
  TILEC_BAD_ARGUMENT,
  TILEC_NO_DEVICE,
  TILEC_UNSUPPORTED_DEVICE,  // the file holds no code for the current device
  TILEC_RUNTIME_ERROR,       // the vendor's runtime refused a call
  TILEC_CHECK_FAILED         // an earlier launch failed an index check or an assertion on the device
} tilec_code;
typedef struct {
  tilec_code code;
  char message[512];
} tilec_status;
#endif
)";

constexpr std::string_view header_guide = R"(//
// NAME_launch checks its arguments and queues the kernel on a stream of the current device, without waiting for it.
// A tensor is device memory, with its sizes and its strides in elements.
// NAME_failure tells, once the stream has been waited for, which check failed on the device if any did.
)";

/// What the header and the source both declare. Guards let a program include the headers of many files.
std::string shared_types(const std::vector<std::vector<Alternative>>& kernels) {
  std::set<size_t> ranks;
  for (const std::vector<Alternative>& alternatives : kernels) {
    for (const Argument& argument : alternatives.front().kernel.arguments) {
      if (argument.tensor) ranks.insert(argument.tensor->extents.size());
    }
  }
  std::string types(status_type);
  for (const size_t rank : ranks) {
    types += text(
        "\n#ifndef TILEC_TENSOR{0}\n#define TILEC_TENSOR{0}\ntypedef struct {{\n  const void* data;\n{1}}} "
        "tilec_tensor{0};\n#endif\n",
        rank, rank == 0 ? "" : text("  long long sizes[{0}], strides[{0}];\n", rank));
  }
  return types;
}

/// When the compiler is at work on the host's side, or on an architecture that can run the target's code and has none
/// that is made just for it.
std::string guard_of(const Target& target, const std::vector<const Alternative*>& all) {
  if (target.vendor == Vendor::amd) {
    return text("!defined(__HIP_DEVICE_COMPILE__) || defined(__{}__)", target.architecture);
  }
  if (target.architecture.ends_with('a')) {
    return text("!defined(__CUDA_ARCH__) || defined(__CUDA_ARCH_FEAT_SM{}_ALL)", target.generation);
  }
  std::set<int> served;
  for (const Alternative* other : all) {
    if (other->target->architecture.ends_with('a')) served.insert(other->target->generation);
  }
  std::string suits = text("__CUDA_ARCH__ >= {}0", target.generation);
  for (const int generation : served) suits += text(" && !defined(__CUDA_ARCH_FEAT_SM{}_ALL)", generation);
  return text("!defined(__CUDA_ARCH__) || ({})", suits);
}

void print_functions(const Alternative& alternative, const std::string& prefix, const std::string& guard,
                     DevicePrinter& device, Entries& entries) {
  const Target& target = *alternative.target;
  const bool is_general = alternative.conditions.empty();
  device.comment("");
  device.comment(
      text("---- {} for {}, on {} arguments", alternative.kernel.name, target.name, is_general ? "any" : "suitable"));
  for (const std::string_view line : lines_of(alternative.schedule)) device.comment(std::string(line));
  each_stmt(alternative.kernel.body, [&](const Stmt& stmt) {
    if (const auto* launch = stmt.as<Launch>()) {
      const std::string stem = text("{}{}_{}{}", prefix, launch->name, target.name, is_general ? "_general" : "");
      entries[launch] = device.add(*launch, target, stem, guard);
    }
  });
}

/// Machine code for each target, and for later cards the PTX of the latest target that they can run.
std::string flags_for(const std::vector<std::vector<Alternative>>& kernels) {
  std::map<std::pair<int, std::string>, Vendor> architectures;
  for (const std::vector<Alternative>& alternatives : kernels) {
    for (const Alternative& one : alternatives) {
      architectures[{one.target->generation, one.target->architecture}] = one.target->vendor;
    }
  }
  std::vector<std::string> flags;
  std::string for_later_cards;
  for (const auto& [key, vendor] : architectures) {
    const std::string& name = key.second;
    if (vendor == Vendor::amd) {
      flags.push_back("--offload-arch=" + name);
      continue;
    }
    const std::string ptx = replaced(name, "sm_", "compute_");
    flags.push_back(text("-gencode=arch={},code={}", ptx, name));
    if (!name.ends_with('a')) for_later_cards = text("-gencode=arch={0},code={0}", ptx);
  }
  if (!for_later_cards.empty()) flags.push_back(for_later_cards);
  return join(flags, " ");
}

std::string respelled_for_hip(std::string code) {
  code = replaced(code, "cudaDevAttrMultiProcessorCount", "hipDeviceAttributeMultiprocessorCount");
  code = replaced(code, "cudaDevAttrMaxSharedMemoryPerBlockOptin", "hipDeviceAttributeMaxSharedMemoryPerBlock");
  code = replaced(code, "cudaDevAttr", "hipDeviceAttribute");
  code = replaced(code, "cudaDeviceAttr", "hipDeviceAttribute_t");
  code = replaced(code, "cudaPointerAttributes", "hipPointerAttribute_t");
  code = replaced(code, "cudaErrorNoKernelImageForDevice", "hipErrorNoBinaryForGpu");
  return replaced(code, "cuda", "hip");
}

}  // namespace

Standalone print_standalone(const std::vector<std::vector<Alternative>>& kernels, const StandaloneOptions& options) {
  const Vendor vendor = kernels.empty() ? Vendor::nvidia : kernels.front().at(0).target->vendor;
  DevicePrinter device(vendor, options.print);
  Entries entries;
  std::vector<std::vector<const Alternative*>> in_order;
  for (const std::vector<Alternative>& alternatives : kernels) {
    std::vector<const Alternative*> preferred;
    for (const Alternative& alternative : alternatives) {
      if (alternative.target->vendor != vendor) {
        throw Error({}, "one file cannot hold code for both {} and {}", kernels[0][0].target->name,
                    alternative.target->name)
            .help("emit one file for each vendor");
      }
      preferred.push_back(&alternative);
    }
    std::ranges::stable_sort(preferred, std::greater(), [](const Alternative* one) { return one->target->generation; });
    for (const Alternative* alternative : preferred) {
      print_functions(*alternative, options.prefix, guard_of(*alternative->target, preferred), device, entries);
    }
    in_order.push_back(std::move(preferred));
  }
  std::future<std::string> device_source = std::async(std::launch::async, &DevicePrinter::source, &device);
  LauncherPrinter launcher(options, entries);
  for (const std::vector<const Alternative*>& preferred : in_order) launcher.add(preferred);

  const bool is_hip = vendor == Vendor::amd;
  const std::string support = Library::of(Platform::host).needed_by(launcher.definitions());
  const std::string types = shared_types(kernels);
  const std::string banner = "// Generated by tilec. Edit the .tile file instead.\n";
  const std::string not_at_run_time = text("\n#ifndef {}\n", is_hip ? "__HIPCC_RTC__" : "__CUDACC_RTC__");

  const std::string flags = flags_for(kernels) + (!options.print.line_info ? ""
                                                  : is_hip                 ? " -gline-tables-only"
                                                                           : " -lineinfo");

  std::string source =
      text("{}// Compile it with: {} {}\n{}", banner, is_hip ? "hipcc" : "nvcc", flags, not_at_run_time);
  source += is_hip ? "#include <hip/hip_runtime.h>\n" : "#include <cuda.h>\n#include <cuda_runtime.h>\n";
  source += "#include <math.h>\n#include <stdarg.h>\n#include <stdio.h>\n#include <string.h>\n#endif\n\n";
  source.append(device_source.get()).append(not_at_run_time).append(types);
  source +=
      "\n#pragma GCC diagnostic ignored \"-Wunused-variable\"\n"
      "#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n"
      "\nnamespace tilec_host {\nnamespace {\n";
  source += replaced(is_hip ? respelled_for_hip(support) : support, "#pragma unroll\n", "");
  source += text("\n}}  // namespace\n{}\n}}  // namespace tilec_host\n#endif\n", launcher.definitions());

  return {std::move(source),
          text("{}{}#pragma once\n\n{}\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n{}\n"
               "#ifdef __cplusplus\n}}\n#endif\n",
               banner, header_guide, types, launcher.declarations()),
          flags};
}

}  // namespace tilec
