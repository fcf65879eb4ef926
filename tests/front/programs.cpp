#include "programs.h"

#include <algorithm>

namespace tilec::test {

Kernel checked(const std::string& source, const Instance& instance, const std::map<std::string, std::string>& others) {
  const ParsedModule module({"a.tile", source}, [&](const std::string& name, const std::string& /*from*/) {
    if (name == "a.tile") return std::optional(SourceFile{name, source});
    return others.contains(name) ? std::optional(SourceFile{name, others.at(name)}) : std::nullopt;
  });
  return module.check(module.kernels().at(0).name, instance);
}

std::string errors_of(const std::string& source, const Instance& instance,
                      const std::map<std::string, std::string>& others) {
  try {
    checked(source, instance, others);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string around(const std::string& statements, const std::string& items) {
  return items +
         "\nkernel k(x: f32[M, N], h: bf16[M, N], i: i32[M, N], u: u32[M], b: u8[M], bias: f32[N]?)\n"
         "    -> (y: f32[M, N], z: f32[M], j: i32[M, N], g: bf16[M, N]) {\n"
         "  parallel m in tiles(M) {\n    axis n in N;\n    " +
         statements + "\n  }\n}\n";
}

void expect_errors(const std::vector<Mistake>& mistakes) {
  for (const Mistake& mistake : mistakes) {
    CAPTURE(mistake.source);
    const std::string before = mistake.source.substr(0, mistake.source.find('$'));
    const std::string errors = errors_of(before + mistake.source.substr(before.size() + 1));
    const size_t column = before.size() - before.rfind('\n');
    CHECK_HAS(errors, text("a.tile:{}:{}: error: ", std::count(before.begin(), before.end(), '\n') + 1, column));
    CHECK_HAS(errors, mistake.message);
    CHECK_MESSAGE(count_of(errors, "error: ") == 1, errors);
  }
}

std::string repeated(const std::string& part, int times) {
  std::string whole;
  for (int i = 0; i < times; ++i) whole += part;
  return whole;
}

}  // namespace tilec::test
