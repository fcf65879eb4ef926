#pragma once
#include <string>
namespace tilec {
class Layout { public: std::string to_string() const { return ""; } };
struct Storage { int swizzle_bytes; };
}
