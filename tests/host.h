// What tests of any folder need of the machine that they run on, and of plain text.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilec::test {

/// Goes, with all that it holds, when this does.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  /// Makes the folders on the way.
  void write(const std::string& name, const std::string& contents) const;

  const std::filesystem::path root;
};

/// The standard output of a shell's command, which ends in a line with its status if it fails.
std::string output_of(const std::string& command);

/// The .tile files at the top of samples/, in order.
std::vector<std::string> sample_files();

int count_of(const std::string& whole, const std::string& part);

}  // namespace tilec::test
