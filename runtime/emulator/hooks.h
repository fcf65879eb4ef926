// The emulator's functions that a compiled kernel calls: for each access, asm statement and failed check.
#pragma once

#include <string>

#include "emulator/machine.h"
#include "emulator/rewrite.h"

namespace tilec::emulator {

/// C++ that defines each function as a jump through the table `emu_hooks`.
std::string hook_definitions();
void fill_hook_table(void** table);

/// Runs a kernel whose asm statements are these.
Statistics run_hooked(LaunchRequest request, const std::vector<AsmStatement>& statements);

}  // namespace tilec::emulator
