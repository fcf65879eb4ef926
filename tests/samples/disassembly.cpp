#include "samples/disassembly.h"

#include <map>
#include <sstream>

#include "host.h"

namespace tilec::test {
namespace {

std::string listing_of(const std::string& image, Vendor vendor) {
  const TemporaryFolder folder;
  folder.write("binary", image);
  const std::string tool = vendor == Vendor::amd ? text("'{}' -d --symbolize-operands --no-leading-addr", TILEC_OBJDUMP)
                                                 : text("'{}' -c", TILEC_NVDISASM);
  return output_of(text("{} '{}/binary'", tool, folder.root.string()));
}

/// The first name in the line that starts with the prefix and goes on in digits.
std::string label_in(const std::string& line, const std::string& prefix) {
  const size_t start = line.find(prefix);
  if (start == std::string::npos) return "";
  return line.substr(start + 1, line.find_first_not_of("0123456789", start + prefix.size()) - start - 1);
}

}  // namespace

std::vector<MachineLoop> loops_of(const jit::Binary& binary, Vendor vendor) {
  const bool is_amd = vendor == Vendor::amd;
  std::vector<MachineLoop> loops;
  std::vector<std::string> instructions;
  std::map<std::string, std::ptrdiff_t> labels;
  std::istringstream lines(listing_of(binary.image, vendor));
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with(':')) {
      const std::string label = label_in(line, is_amd ? "<L" : ".L_x_");
      if (label.empty()) labels.clear();  // a new function
      labels[label] = std::ssize(instructions);
      continue;
    }
    instructions.push_back(line);
    const std::string target = label_in(line, is_amd ? " L" : ".L_x_");
    if (!target.empty() && labels.contains(target) && line.find(is_amd ? "branch" : "BRA") != std::string::npos)
      loops.emplace_back(instructions.begin() + labels.at(target), instructions.end());
  }
  return loops;
}

}  // namespace tilec::test
