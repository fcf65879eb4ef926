// A temporary folder in which to run the program.
#pragma once

#include <doctest/doctest.h>

#include "host.h"

namespace tilec::test {

struct Outcome {
  int status;
  doctest::String output, diagnostics;
};

class Workspace {
 public:
  /// Starts with a link to samples/.
  Workspace();

  /// The arguments are split as a shell splits them.
  Outcome tilec(const std::string& arguments) const;
  /// Returns the output of a run that must succeed.
  doctest::String succeed(const std::string& arguments) const;

  std::string path(const std::string& name) const { return outer_.root / "folder" / name; }
  void write(const std::string& name, const std::string& contents) const { outer_.write(path(name), contents); }
  std::string read(const std::string& name) const;
  /// The names at the top of the folder, in order, but for the link.
  std::string listing() const;

 private:
  TemporaryFolder outer_;  // holds the folder, and what the program prints
};

/// The command must end with the status, say the words, and make no file.
void check_fails(const Workspace& folder, const std::string& arguments, int status, const char* words);

}  // namespace tilec::test
