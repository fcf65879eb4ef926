// Which variants `tilec emit` puts in a file, and what it writes for a build system.
#include "cli/workspace.h"

namespace tilec::test {
namespace {

/// Whether each part is there, and ends its appearances before the next begins its own.
bool has_in_order(const std::string& source, const std::vector<std::string>& parts) {
  size_t last = 0;
  for (const std::string& part : parts) {
    if (count_of(source, part) == 0 || source.find(part) < last) return false;
    last = source.rfind(part);
  }
  return true;
}

std::string emitted(const Workspace& folder, const std::string& arguments) {
  return folder.succeed("emit " + arguments).c_str();
}

constexpr const char* scheduled_source = R"(
kernel copy<T = f32>(x: T[N], extra: T[N]?) -> (y: T[N]) { parallel n in tiles(N) { y[n] = x[n]; } }
schedule copy when N < 2000 { n.tile = 256; warps = 2; }
schedule copy { n.tile = 2048; }
)";

TEST_CASE("each target gets a variant for each shape that needs one, for dense tensors and for any") {
  const Workspace folder;
  folder.write("copy.tile", scheduled_source);
  const std::string source =
      emitted(folder, "copy.tile --target sm_80,sm_90 --shape N=1024 --shape 'N = 1536' --shape N=1048576");
  for (const std::string target : {"sm_80", "sm_90"}) {
    CHECK(count_of(source, "for " + target + ", on suitable") == 2);
    CHECK(count_of(source, "for " + target + ", on any") == 1);
  }
  // sm_90a has code of its own, so sm_80's is not compiled for it too.
  CHECK(count_of(source, "(__CUDA_ARCH__ >= 800 && !defined(__CUDA_ARCH_FEAT_SM90_ALL))") == 3);
  const std::string launcher = source.substr(source.find("tilec_status copy_launch("));
  CHECK(has_in_order(launcher.substr(0, launcher.find("copy_sm_90_kernel_2,")), {"< 2000", "copy_sm_90_kernel,"}));
  CHECK(has_in_order(
      launcher, {"copy_sm_90_kernel,", "copy_sm_90_kernel_2,", "copy_sm_90_general_kernel,", "copy_sm_80_kernel,"}));

  // A shape that is less aligned keeps a variant of its own.
  const std::string gated = "samples/matmul.tile -k gated_mlp --target sm_80 M=4096";
  CHECK(count_of(emitted(folder, gated + " --shape M=4095,N=4097,K=4099"), "on suitable") == 2);
}

TEST_CASE("a product gets variants for few rows, for transposed weights and for odd widths") {
  const Workspace folder;
  const std::string kernel = "samples/matmul.tile -k matmul --target sm_90 ";
  const std::string source = emitted(folder, kernel);
  const auto tiled = [&](int rows) { return count_of(source, "// m.tile = " + std::to_string(rows) + ";"); };
  CHECK(tiled(64) >= 2);
  CHECK(count_of(source, "k.cluster = ") >= 2);
  CHECK(count_of(source, "b.strides[0] == 1") > 0);
  CHECK(count_of(source, "b.strides[0] == 1") == count_of(source, "b.strides[1] == 1"));
  CHECK(count_of(source, "(c.strides[0] & 7) == 0") == count_of(source, "on suitable") - 2);
  CHECK(count_of(emitted(folder, kernel + "M=4096"), "on suitable") == 2);

  // Sizes that a kernel forbids get no variant, and only the device can count the runs of a loaded range.
  folder.write("tall.tile", R"(
    kernel tall(x: f16[M, K], w: f16[N, K]) -> (y: f16[M, N]) {
      require M >= 4096 && N % 2 == 0;
      parallel m in tiles(M), n in tiles(N) { y[m, n] = dot[k in K](x[m, k], w[n, k]); }
    })");
  CHECK(count_of(emitted(folder, "tall.tile --target sm_90"), "on suitable") == 1);
  CHECK(count_of(emitted(folder, "samples/matmul.tile -k grouped_matmul --target sm_90"), "on suitable") == 2);
}

TEST_CASE("a wide product of few rows streams its weights, where memory is what bounds it") {
  const Workspace folder;
  const std::string source = emitted(folder, "samples/matmul.tile -k linear --target sm_90");
  const std::string first = source.substr(0, source.find("// x.via = "));
  CHECK(has_in_order(first, {"// n.tile = 64;", "// k.split = 1;", "// w.evict = first;"}));
  CHECK(count_of(source, "y.sizes[0] <= 64") == 1);
  CHECK(count_of(emitted(folder, "samples/quantized.tile -k int4_matmul --target sm_80"), "y.sizes[0] <= 64") == 0);
}

TEST_CASE("maps, and products of more than matrices, get a variant for few elements") {
  const Workspace folder;
  const std::string source = emitted(folder, "samples/elementwise.tile -k swiglu --target sm_90");
  CHECK(count_of(source, "on suitable") == 2);
  CHECK(count_of(source, "y.sizes[0] * y.sizes[1] <= 524288") == 1);

  // Few queries may still have many keys.
  const std::string attention = emitted(folder, "samples/attention.tile -k attention --target sm_90");
  CHECK(count_of(attention, "on suitable") == 2);
  CHECK(has_in_order(attention, {"// m.tile = 128;", "k.sizes[3] <= 524288"}));
  CHECK(attention.find("// m.tile = 64;") < attention.find("// m.tile = 128;"));
}

TEST_CASE("a few long reductions get a variant that splits them") {
  const Workspace folder;
  const std::string kernel = "samples/rows.tile -k cross_entropy --target sm_90 ";
  const std::string source = emitted(folder, kernel);
  CHECK(has_in_order(source, {"// v.span = ", "// v.split = 1;", "loss.sizes[0] <= 64"}));
  CHECK(count_of(source, "(logits.sizes[0] & ") == 0);
  CHECK(count_of(emitted(folder, kernel + "V=512"), "loss.sizes[0] <= 64") == 0);
}

TEST_CASE("no variant relies on how round its sample was") {
  const Workspace folder;
  folder.write("total.tile", R"(
    kernel total(x: f32[N]) -> (y: f32[N]) { parallel { axis n in N; y[n] = x[n] / sum[n](x[n]); } })");
  CHECK(count_of(emitted(folder, "total.tile --target sm_90"), ", 1ll) & 3) == 0") == 0);
  CHECK(count_of(emitted(folder, "samples/rows.tile -k row_softmax --target sm_90"), "& 2047) == 0") == 0);
}

TEST_CASE("each variant has the parameters that the schedule for its sizes pins") {
  const Workspace folder;
  const std::string schedules = R"(
    schedule marked when N < 100 { P = 4; }
    schedule marked when N < 10000 { P = 8; })";
  folder.write("marked.tile", R"(
    kernel marked<P in [1, 4, 8]>(x: f32[N]) -> (y: f32[N]) { parallel n in tiles(N) { y[n] = x[n] + P * 1111; } })" +
                                  schedules);
  const std::string source = emitted(folder, "marked.tile --target sm_80 --shape N=64 --shape N=4096");
  CHECK(has_in_order(source, {"4444.0f", "8888.0f", "on any"}));
  CHECK(has_in_order(source.substr(0, source.find("on any")), {"8888.0f", "1111.0f"}));
  folder.succeed("compile marked.tile --target sm_80 N=4096 --source marked.cu");
  CHECK(count_of(folder.read("marked.cu"), "8888.0f") > 0);

  folder.write("shaped.tile", R"(
    kernel marked<P in [1, 4, 8]>(x: f32[N]) -> (y: f32[P]) { parallel p in P { y[p] = x[p]; } })" +
                                  schedules);
  check_fails(folder, "emit shaped.tile --target sm_80 --shape N=64", 1, "cannot take both 'y: f32[4], written' and");
  folder.succeed("emit shaped.tile --target sm_80 --shape N=64 -D P=4");
}

TEST_CASE("a wrong shape is refused") {
  const Workspace folder;
  folder.write("copy.tile", scheduled_source);
  check_fails(folder, "emit copy.tile --shape Q=1", 1, "no size or argument 'Q'");
  check_fails(folder, "emit copy.tile --shape N=-1", 1, "cannot be -1");
  check_fails(folder, "emit copy.tile --shape N=big", 2, "is not an integer");
  check_fails(folder, "emit copy.tile --shape N=1,N=2", 2, "given twice");
  check_fails(folder, "emit copy.tile --shape N", 2, "NAME=VALUE");
  check_fails(folder, "emit copy.tile --shape T=1", 2, "-D T=1");
}

TEST_CASE("rows that a launch would keep on chip get the schedule that it would choose") {
  const Workspace folder;
  const std::string kernel = "samples/rows.tile -k row_softmax --target sm_90 ";
  const std::string source = emitted(folder, kernel);
  for (const char* sizes : {"M=4096 N=1024", "M=4096 N=4096", "M=4096 N=5120"}) {
    // With its sizes given, the first variant is the run-time one.
    const std::string exact = emitted(folder, kernel + sizes);
    const size_t start = exact.find("on suitable");
    CHECK_MESSAGE(count_of(source, exact.substr(start, exact.find("#if", start) - start)) > 0, sizes);
  }
  CHECK(count_of(emitted(folder, kernel + "N=4096"), "on suitable") == 2);
}

TEST_CASE("the flags give each target machine code, and later cards PTX") {
  const Workspace folder;
  folder.write("copy.tile", scheduled_source);
  folder.succeed("emit copy.tile --target sm_90,portable --flags flags");
  CHECK(folder.read("flags") ==
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a "
        "-gencode=arch=compute_80,code=compute_80\n");
  folder.succeed("emit copy.tile --target gfx942 --flags flags");
  CHECK(folder.read("flags") == "--offload-arch=gfx942\n");
}

TEST_CASE("names that the file lacks can be listed instead of refused") {
  const Workspace folder;
  folder.write("copy.tile", scheduled_source);
  folder.succeed(
      "emit copy.tile --target sm_80 --unused names --header copy.h -k copy -k other -D T=f16 -D D=128 "
      "--shape N=64,S=1 L=2 extra=on bias=on");
  CHECK(folder.read("names") == "D\nL\nS\nbias\nother\n");
  CHECK(count_of(folder.read("copy.h"), "extra: f16[N]") == 1);
  check_fails(folder, "emit copy.tile --unused names -k other", 1, "none of the kernels other");
}

}  // namespace
}  // namespace tilec::test
