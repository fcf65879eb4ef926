// `tilec fmt`, reproducers, and what becomes of the author's own text.
#include <filesystem>

#include "cli/workspace.h"

namespace tilec::test {
namespace {

using doctest::Contains;
namespace fs = std::filesystem;

std::string reproducer_of(const Outcome& outcome) {
  REQUIRE_MESSAGE(outcome.status == 3, outcome.diagnostics);
  const std::string diagnostics = outcome.diagnostics.c_str();
  const size_t start = diagnostics.rfind("../tilec-");
  return diagnostics.substr(start, diagnostics.find('\'', start) - start);
}

TEST_CASE("fmt rewrites the files that it can read, through links, and keeps their permissions") {
  const Workspace folder;
  folder.write("private.tile", "import  \"absent.tile\";");
  folder.write("bad.tile", "const  A");
  fs::permissions(folder.path("private.tile"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("private.tile", folder.path("link.tile"));
  CHECK(folder.tilec("fmt --check link.tile").diagnostics == Contains("link.tile is not formatted"));
  CHECK(folder.succeed("fmt --stdout link.tile") == "import \"absent.tile\";\n");
  CHECK(folder.read("private.tile") == "import  \"absent.tile\";");

  CHECK(folder.tilec("fmt bad.tile link.tile").status == 1);
  CHECK(folder.read("bad.tile") == "const  A");
  CHECK(folder.read("private.tile") == "import \"absent.tile\";\n");
  CHECK(fs::is_symlink(folder.path("link.tile")));
  CHECK(fs::status(folder.path("private.tile")).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(folder.listing() == "bad.tile link.tile private.tile");
  folder.succeed("fmt --check link.tile");
}

TEST_CASE("an internal error exits with 3 and saves one file that repeats it") {
  const Workspace folder;
  // The fault needs the import's own GAIN, the schedule file's pin, and the type that the tensor file gives.
  folder.write("lib/f.tile", R"tile(const GAIN = 2; @cuda("undeclared(x)") fn f(x: f32) -> f32 { return x; }
    fn g(x) { if GAIN == 2 { return f(x); } return x; })tile");
  folder.write("k.tile", R"(import "f.tile"; const GAIN = 1;
    kernel k<T = f32, P in [1, 2]>(x: T[N]) -> (y: T[N]) {
      parallel n in tiles(N) { if T == f64 && P == 2 { y[n] = g(x[n]); } else { y[n] = 0; } }
    }
    schedule k { P = 1; })");
  folder.write("tuned.tile", "schedule k { P = 2; }");
  folder.succeed("run k.tile -I lib -D T=f64 N=5 --device cpu --out data");
  const std::string saved = reproducer_of(
      folder.tilec("compile k.tile x=data/y.npy -I lib --schedule tuned.tile --target sm_80 --source k.cu"));
  for (const char* name : {"lib", "data", "k.tile", "tuned.tile", "k.cu"}) fs::remove_all(folder.path(name));

  const Outcome again = folder.tilec("replay " + saved + " --dump check");
  CHECK(again.status == 3);
  CHECK(again.diagnostics == Contains("\"undeclared\" is undefined"));
  CHECK(again.diagnostics == Contains("// ---- check"));
  CHECK(folder.listing().empty());
}

TEST_CASE("a crash exits with 3 and saves a reproducer too") {
  const Workspace folder;
  folder.write("k.tile", R"tile(@cuda("((float (*)(float))8)(x)") fn f(x: f32) -> f32 { return x; }
    kernel k(x: f32[N]) -> (y: f32[N]) { parallel n in tiles(N) { y[n] = f(x[n]); } })tile");
  const Outcome again = folder.tilec("replay " + reproducer_of(folder.tilec("run k.tile N=5 --device emulate:sm_90")));
  CHECK(again.status == 3);
  CHECK(again.diagnostics == Contains("tilec crashed: Segmentation fault"));
}

TEST_CASE("a reproducer writes no file, and a damaged one is refused") {
  const Workspace folder;
  const auto replay = [&](const std::string& arguments) {
    folder.write("r.json", R"({"sources": {"root": {"path": "r.json", "text": "kernel  k() { }"},
                               "schedules": [], "imports": []}, "arguments": )" +
                               arguments + "}");
    const Outcome outcome = folder.tilec("replay r.json");
    CHECK(folder.listing() == "r.json");
    return outcome;
  };
  CHECK(replay(R"(["emit", "--target", "sm_80", "-o", "a", "--header", "b", "--unused", "c"])").status == 0);
  CHECK(replay(R"(["fmt"])").output == "kernel k() { }\n");
  CHECK(replay(R"(["cache", "clear"])").status == 2);
  CHECK(replay(R"(["replay"])").status == 2);
  CHECK(replay("[]").status == 2);
  CHECK(replay("7").diagnostics == Contains("r.json is not a reproducer"));
}

TEST_CASE("with --line-info, compiled code points at the .tile file's lines") {
  const Workspace folder;
  folder.write(
      "k.tile",
      "kernel k(x: f32[N]) -> (y: f32[N]) {\n  parallel n in tiles(N) {\n\n\n\n\n\n    y[n] = x[n] * 3;\n  }\n}");
  folder.succeed("compile k.tile --target sm_80 --line-info -o k.ptx");
  const std::string ptx = folder.read("k.ptx");
  const size_t name = ptx.find("k.tile\"");
  REQUIRE(name != std::string::npos);
  const int file = std::stoi(ptx.substr(ptx.rfind(".file", name) + 5));
  CHECK(ptx.substr(ptx.rfind(".loc", ptx.find("mul.f32")), 9) == ".loc\t" + std::to_string(file) + " 8 ");
  folder.succeed("compile k.tile --target gfx942 --line-info -o k.hsaco");
  CHECK(folder.read("k.hsaco").find("k.tile") != std::string::npos);
  CHECK(folder.succeed("emit k.tile --target sm_80 --line-info") == Contains(" -lineinfo\n"));
  CHECK(folder.succeed("emit k.tile --target sm_80") != Contains("#line"));
}

TEST_CASE("the author's names, comments, messages and paths stay text") {
  const Workspace folder;
  const std::string path = "数据 */%s \"$(touch x)\" #1\\.tile";
  folder.write(path, R"(/// */ #error "%n" \
kernel class(int: f32[EOF], float: i32 = 0) -> (NULL: f32[EOF]) {
  parallel threadIdx in tiles(EOF) {  // */ \
    let asm = int[threadIdx];
    print("%s \"*/\" \\", float);
    assert(float == 0, "100%n \"wrong\" */ \\");
    NULL[threadIdx] = asm * 0 + 2;
  }
})");
  const std::string file = " '" + path + "' ";
  const doctest::String printed = folder.succeed("run" + file + "EOF=1 --device emulate:sm_80 --line-info");
  CHECK(printed == Contains("%s \"*/\" \\ 0\n"));
  CHECK(printed == Contains("NULL: f32[1] = [2]"));
  const Outcome failed = folder.tilec("run" + file + "EOF=1 float=1 --device emulate:sm_80");
  CHECK(failed.diagnostics == Contains((path + ":6:5: error: ").c_str()));
  CHECK(failed.diagnostics == Contains("100%n \"wrong\" */ \\"));
  folder.succeed("compile" + file + "--target sm_90 --line-info");
  folder.succeed("emit" + file + "--target sm_90 -o k.cu --header k.h --depfile k.d");
  CHECK(folder.read("k.d") == "k.cu: 数据\\ */%s\\ \"$$(touch\\ x)\"\\ \\#1\\.tile\n");
  CHECK(folder.read("k.h").find("*/ #error \"%n\" \\ //\n") != std::string::npos);
  CHECK(folder.listing() == "k.cu k.d k.h 数据 *");
}

TEST_CASE("an endless file is refused at the limit") {
  const Workspace folder;
  CHECK(folder.tilec("check /dev/zero").diagnostics == Contains("the limit is 1048576 bytes"));
}

}  // namespace
}  // namespace tilec::test
