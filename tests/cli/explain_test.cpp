// What `tilec explain` says holds a kernel back, and that following its advice helps.
#include "cli/workspace.h"
#include "tree/text.h"

namespace tilec::test {
namespace {

using doctest::Contains;

constexpr const char* nothing_found = "Nothing that tilec looks for holds it back";

doctest::String explained(const std::string& source, const std::string& arguments = "") {
  const Workspace folder;
  folder.write("k.tile", source);
  return folder.succeed("explain k.tile --target sm_90 " + arguments);
}

std::string matmul(const std::string& type, const std::string& a = "a[m, k]", const std::string& b = "b[k, n]") {
  return "kernel k(a: " + type + "[M, K], b: " + type +
         "[K, N]) -> (c: f32[M, N]) {\n  parallel m in tiles(M), n in tiles(N) { c[m, n] = dot[k in K](" + a + ", " +
         b + "); }\n}";
}

std::string elementwise(const std::string& load) {
  return "kernel k(x: f32[M, L]) -> (y: f32[M, 1024]) { parallel m in M, n in tiles(1024) { y[m, n] = " + load +
         "; } }";
}

TEST_CASE("the author of a misaligned product is told which size to change") {
  const doctest::String report = explained(matmul("bf16"), "M=4096 N=4096 K=4099");
  CHECK(report == Contains("k.tile:1:10: note: the rows of 'a' are 8198 bytes apart, which is not a multiple of 16"));
  CHECK(report == Contains("make K a multiple of 64, or pass a view of rows that are padded to 8320 bytes"));
  CHECK(report != Contains("the rows of 'b'"));
  CHECK(report == Contains("note: with aligned rows, "));
  CHECK(explained(matmul("bf16"), "M=4096 N=4097 K=4096") == Contains("the rows of 'c' are 16388 bytes apart"));
  CHECK(explained(matmul("bf16"), "M=4095 N=4096 K=4160") == Contains(nothing_found));
  CHECK(explained(matmul("bf16"), "M=4096 N=4096 K=4104") == Contains("not a multiple of 128, so its tiles straddle"));
}

TEST_CASE("the report says what bounds a launch, and a runner-up is a schedule that compiles") {
  CHECK(explained(elementwise("x[m, n]"), "M=65536") == Contains("bound by memory's bandwidth"));
  const std::string report = explained(matmul("bf16"), "M=4096 N=4096 K=4096").c_str();
  CHECK(report.find("bound by arithmetic on the matrix units") != std::string::npos);
  CHECK(report.find("137.44 GFLOP") != std::string::npos);
  const size_t start = report.find(" us  ", report.find("a runner-up")) + 3;
  const std::string changes = report.substr(start, report.find('\n', start) - start);
  CHECK(explained(matmul("bf16") + "schedule k {" + changes + "}") == Contains("schedule k"));
}

TEST_CASE("the author of an f32 product is led to the matrix units") {
  const doctest::String report = explained(matmul("f32"));
  CHECK(report == Contains("k.tile:2:53: note: this product runs without the matrix units: its operands are f32"));
  CHECK(report == Contains("declare the tensors as tf32"));
  CHECK(explained(matmul("tf32"), "'b=f32[1024,1024].T'") == Contains(nothing_found));
  CHECK(explained(matmul("tf32")) == Contains("takes tf32 only if it is contiguous along 'k'"));
  const std::string narrowing = matmul("f32", "bf16(a[m, k])", "bf16(b[k, n])");
  CHECK(explained(narrowing, "M=1024 N=1024") == Contains("'a' passes through registers"));
  CHECK(explained(narrowing, "M=4096 N=4096") == Contains("Scratch in global memory: a: bf16"));
}

TEST_CASE("a product is told why it misses the fastest instruction or copy") {
  CHECK(explained(matmul("bf16"), "--set m.tile=32 --set n.tile=32") ==
        Contains("this product uses mma, which is slower than wgmma"));
  CHECK(explained(matmul("bf16", "a[m * m % M, k]")) == Contains("TMA cannot follow its indices"));
}

TEST_CASE("a narrow access is traced to its index") {
  CHECK(explained(elementwise("x[m, n]")) == Contains(nothing_found));
  CHECK(explained(elementwise("x[n, 0]"), "L=1") == Contains(nothing_found));
  CHECK(explained(elementwise("x[m, 3 * n]")) == Contains("which this index does not step through by ones"));
  CHECK(explained(elementwise("x[m, n + m]")) == Contains("are not known to start on 16 bytes"));
  CHECK(explained(elementwise("x[m, n + 4 * m]")) == Contains(nothing_found));
}

TEST_CASE("idle cores, spills and printing are pointed out") {
  CHECK(explained(matmul("bf16"),
                  "M=128 N=256 K=65536 --set m.tile=128 --set n.tile=128 --set k.split=1 --set k.cluster=1") ==
        Contains("gives work to 2 of the 132 cores"));
  CHECK(explained(elementwise("x[m, n]; print(\"n\", n)")) == Contains("'print' stalls"));
  CHECK(explained("kernel k(x: f32[M, 8192]) -> (y: f32[8192]) { parallel { axis n in 8192;\n"
                  "  var v: f32[n] = 1; for m in M { v = v * x[m, n] + 1; } y[n] = v; } }",
                  "--set warps=1") == Contains("spill to memory"));
}

TEST_CASE("the pictures show who holds each element, and each piece's bank") {
  const Workspace folder;
  folder.write("<a & \"b\">.tile", matmul("bf16"));
  folder.succeed("explain '<a & \"b\">.tile' --target sm_80 --svg new/folder --set k.tile=64");
  const auto row = [&](const std::string& file, int skipped, int count) {
    const std::string svg = folder.read("new/folder/" + file);
    CHECK(svg.find(".tile") == std::string::npos);
    std::string labels;
    size_t at = svg.rfind("The ");
    for (int cell = 0; cell < skipped + count; ++cell) {
      at = svg.find("middle\">", svg.find("<rect", at)) + 8;
      if (cell >= skipped) labels += svg.substr(at, svg.find('<', at) - at) + " ";
    }
    return labels;
  };
  // The second row of an m16n8 result, and of a 128-byte swizzle.
  CHECK(row("k-L1.svg", 32, 8) == "4:0 4:1 5:0 5:1 6:0 6:1 7:0 7:1 ");
  CHECK(row("k-a_tile.svg", 8, 8) == "4 0 12 8 20 16 28 24 ");
}

TEST_CASE("every sample can be explained") {
  const Workspace folder;
  for (const std::string& file : sample_files()) {
    for (const std::string target : {"sm_90", "gfx942"}) {
      CHECK(folder.succeed(text("explain {} --target {}", file, target)) == Contains("Launch"));
    }
  }
}

}  // namespace
}  // namespace tilec::test
