// Compiles and runs hand-built trees.
#pragma once

#include "jit/device.h"
#include "trees.h"

namespace tilec::trees {

/// The emulator for each vendor, and the GPU if there is one.
std::vector<jit::Device*> devices();

/// Launches the kernel's one function, whose parameters point to copies of the buffers, and copies them back.
void run(jit::Device& device, const Kernel& kernel, int blocks, const std::vector<std::vector<uint64_t>*>& buffers,
         const PrintOptions& options = {});

/// With each vendor's run-time compiler that is installed, and without a warning.
void check_compiles(const Kernel& kernel, const std::vector<std::string>& targets, const PrintOptions& options = {});

}  // namespace tilec::trees
