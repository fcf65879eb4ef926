// A Redis server, through hiredis.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tilec::jit {

/// Every method throws a std::runtime_error that gives the cause, and never the user or the password.
class Redis {
 public:
  /// `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`
  explicit Redis(std::string_view url);

  /// `HOST:PORT`
  std::string address() const;

  /// Connects, sends one command, and returns its reply unless that is nil. Gives up after a second in all.
  std::optional<std::string> ask(const std::vector<std::string>& command) const;

 private:
  std::optional<std::string> converse(const std::vector<std::string>& command) const;

  std::string host_;
  int port_ = 6379;
  std::vector<std::vector<std::string>> greetings_;  // the commands that come first
};

}  // namespace tilec::jit
