// Small programs, checked from text.
#pragma once

#include <doctest/doctest.h>

#include "front/module.h"
#include "host.h"

namespace tilec::test {

/// The first kernel of a file, which can import the others by name.
Kernel checked(const std::string& source, const Instance& instance = {},
               const std::map<std::string, std::string>& others = {});

/// What is wrong with it, or nothing.
std::string errors_of(const std::string& source, const Instance& instance = {},
                      const std::map<std::string, std::string>& others = {});

/// A kernel with tensors of several types, whose one block has the tile axis m, the whole axis n and these statements.
std::string around(const std::string& statements, const std::string& items = "");

/// A program with a `$` before the place that its first error points at, and a part of that error's text.
struct Mistake {
  std::string source, message;
};
void expect_errors(const std::vector<Mistake>& mistakes);

inline doctest::Contains has(const std::string& part) { return doctest::Contains(part.c_str()); }
std::string repeated(const std::string& part, int times);

}  // namespace tilec::test

/// Compares strings so that a failure shows both.
#define CHECK_HAS(whole, part) CHECK(doctest::String(std::string(whole).c_str()) == tilec::test::has(part))
