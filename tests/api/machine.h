// A temporary folder with a kernel and a cache of its own, in which programs run against the stand-in driver.
#pragma once

#include <doctest/doctest.h>

#include "host.h"

namespace tilec::test {

/// What one process printed, with TILEC_LOG set.
struct Transcript {
  std::string text;

  int count(const std::string& words) const { return count_of(text, words); }
  /// The stand-in driver's line, which tells the binary by its hash.
  std::string launch() const;
  /// Where the binary came from: "compiled", "found on disk", "found in Redis" or, with no translation, "ready".
  std::string origin() const;
};

class Machine : public TemporaryFolder {
 public:
  Machine();

  /// Runs programs/client.cpp in several processes at once. Each must end normally.
  std::vector<Transcript> clients(int count, const std::string& arguments = "") const;
  Transcript client(const std::string& arguments = "") const { return clients(1, arguments).front(); }
  Transcript program(const std::string& name, const std::string& arguments) const {
    return run(1, name, arguments, 0).front();
  }
  Transcript tilec(const std::string& arguments, int status = 0) const;

  std::filesystem::path cache() const;
  std::vector<std::filesystem::path> entries() const;

  std::string variables;  // NAME=VALUE words for the programs
  std::string preamble;   // shell commands before them

 private:
  std::vector<Transcript> run(int count, const std::string& program, const std::string& arguments, int status) const;
};

/// Gives the machine a card that runs kernels, through the stand-in for HIP.
void install_amd_card(Machine& machine, const std::string& architecture);

/// The `launch()` of a client that has the kernel as it first is, and an empty cache.
const std::string& right_launch();

/// Checks that a client got the right binary in this way, and with this warning alone or with none.
void check_client(const Transcript& transcript, const std::string& origin, const std::string& warning = "");

}  // namespace tilec::test
