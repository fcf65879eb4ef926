#include "cli/workspace.h"
#include "jit/device.h"

namespace tilec::test {
namespace {

using doctest::Contains;

constexpr const char* copy_kernel =
    "kernel copy<T = f32>(x: T[M, N]) -> (y: T[M, N]) {\n"
    "  parallel m in tiles(M), n in tiles(N) { y[m, n] = x[m, n]; }\n}\n";

template <class Element>
std::string bytes_of(const std::vector<Element>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element)};
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data, bool fortran = false) {
  std::string header =
      text("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", descr, fortran ? "True" : "False", shape);
  header.resize(117, ' ');
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + "\n" + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

TEST_CASE("a wrong command line exits with 2") {
  const Workspace folder;
  check_fails(folder, "", 2, "emit");
  check_fails(folder, "translate x.tile", 2, "translate");
  check_fails(folder, "run", 2, "FILE");
  check_fails(folder, "run samples/matmul.tile", 2, "pick one with -k: matmul, ");
  const std::string matmul = "run samples/matmul.tile -k matmul M=1 N=1 K=1 ";
  check_fails(folder, matmul + "--target sm_1", 2, "sm_90");
  check_fails(folder, matmul + "--device tpu", 2, "emulate:TARGET");
  check_fails(folder, matmul + "--device gpu:1", 2, "CUDA_VISIBLE_DEVICES");
  check_fails(folder, matmul + "--out c.npz", 2, "--out takes a folder");
  check_fails(folder, "run samples/matmul.tile -k matmul M=1,N=1e3", 2, "each size is a word of its own, in digits");
  check_fails(folder, matmul + "--dump nothing", 2, "there is no pass 'nothing'");
  check_fails(folder, matmul + "-D T", 2, "NAME=VALUE");
  check_fails(folder, matmul + "T=f16", 2, "-D T=f16");
  check_fails(folder, matmul + "M=2", 2, "'M' is given twice");
  check_fails(folder, matmul + "a=range:3", 2, "two integer bounds");
  check_fails(folder, matmul + "a=float32[1,1]", 2, "does not start with an element type");
  check_fails(folder, "compile samples/conv.tile -o conv.cu", 2, "'tilec emit' writes CUDA");
  CHECK(folder.succeed("--help") == Contains("bench"));
}

TEST_CASE("bad input exits with 1 and writes nothing") {
  const Workspace folder;
  folder.write("bad.tile", "kernel k(x: f32[N]) -> (y: f32[N]) {\n  parallel n in tiles(N) { y[n] = z; }\n}\n");
  folder.write("out.cu", "precious");
  check_fails(folder, "check bad.tile", 1, "bad.tile:2:35: error");
  check_fails(folder, "emit bad.tile -o out.cu --header out.h --target sm_80", 1, "bad.tile:2:35: error");
  check_fails(folder, "run bad.tile N=1 --out results", 1, "bad.tile:2:35: error");
  CHECK(folder.read("out.cu") == "precious");
  const std::string scheduled = "check samples/matmul.tile -k matmul --target sm_90 --set ";
  check_fails(folder, scheduled + "k.unroll=65", 1, "from 1 to 64");
  check_fails(folder, scheduled + "m.tile=65537", 1, "from 1 to 65536");
  check_fails(folder, "check absent.tile", 1, "cannot read absent.tile: No such file");
  check_fails(folder, "check samples", 1, "Is a directory");
  check_fails(folder, "run samples/matmul.tile -k matmull", 1, "name one of: matmul");
  check_fails(folder, "run samples/matmul.tile -k matmul M=4", 1, "needs a value for K, N");
  check_fails(folder, "run samples/matmul.tile -k matmul M=4 N=4 K=4 Q=4", 1, "no size or argument 'Q'");
  check_fails(folder, "run samples/matmul.tile -k matmul M=-4 N=4 K=4", 1, "'M' cannot be -4");
}

TEST_CASE("check looks under optional arguments, and into imports") {
  const Workspace folder;
  folder.write("k.tile", "kernel k(b: f32[]?) -> (y: f32[]) { parallel { y[] = 0; if b { y[] = b[0]; } } }");
  check_fails(folder, "check k.tile", 1, "k.tile:1:");
  folder.write("lib/gain.tile", "const GAIN = 3.0;");
  folder.write("k.tile", "import \"gain.tile\"; kernel k() -> (y: f32[]) { parallel { y[] = GAIN; } }");
  check_fails(folder, "check k.tile", 1, "gain.tile");
  CHECK(folder.succeed("run -I lib k.tile --device cpu") == "y: f32[] = [3]\n");
  for (const std::string& file : sample_files()) CHECK(folder.succeed("check " + file) == "");
}

TEST_CASE("run reads .npy files in any order of bytes and of elements") {
  const Workspace folder;
  folder.write("copy.tile", copy_kernel);
  const auto copied = [&](const std::string& file, const std::string& options = "") {
    folder.write("x.npy", file);
    folder.succeed("run copy.tile x=x.npy --device cpu --out deep/out " + options);
    return folder.read("deep/out/y.npy");
  };
  const std::string rows = npy("<i2", "(2, 3, )", bytes_of<int16_t>({1, 2, 3, 4, 5, 6}));
  CHECK(copied(rows) == rows);
  CHECK(copied(npy("<i2", "(2, 3)", bytes_of<int16_t>({1, 4, 2, 5, 3, 6}), true)) == rows);
  CHECK(copied(npy(">i2", "(2, 3)", bytes_of<int16_t>({0x100, 0x200, 0x300, 0x400, 0x500, 0x600}))) == rows);
  for (const char version : {'\2', '\3'}) {
    CHECK(copied(rows.substr(0, 6) + version + rows.substr(7, 3) + std::string(2, '\0') + rows.substr(10)) == rows);
  }
  CHECK(copied(npy("<i8", "(2, 3)", bytes_of<int64_t>({1, 2, 3, 4, 5, 6})), "-D T=i16") == rows);
  CHECK(copied(npy("<f8", "(1, 1)", bytes_of<double>({1.001})), "-D T=bf16") ==
        npy("<f4", "(1, 1, )", bytes_of<float>({1})));

  CHECK(copied(npy("<f8", "(2, 3)", bytes_of<double>({1, 2, 3, 4, 5, 6})), "-D T=i16") == rows);
  CHECK(copied(npy("<i8", "(1, 1)", bytes_of<int64_t>({-3})), "-D T=f32") ==
        npy("<f4", "(1, 1, )", bytes_of<float>({-3})));
  folder.write("x.npy", npy("<f8", "(1, 1)", bytes_of<double>({70'000})));
  check_fails(folder, "run copy.tile x=x.npy -D T=f16", 1, "'x' is f16, which cannot hold the 70000");

  const auto refused = [&](const std::string& file, const char* words) {
    folder.write("x.npy", file);
    check_fails(folder, "run copy.tile x=x.npy -D T=i16 --out never", 1, words);
  };
  refused(rows.substr(0, rows.size() - 1), "takes 12 bytes, and there are 11");
  refused(rows.substr(0, 40), "damaged header");
  refused("1,2,3\n", "not a .npy file");
  refused("PK\3\4 and so on", "a zip archive");
  refused(npy("<f8", "(1, 1)", bytes_of<double>({1.5})), "cannot hold the 1.5 at [0, 0]");
  refused(npy("<i2", "(1,)", "12"), "'x' must have 2 dimensions, but has the shape [1]");
  refused(npy("<c8", "(1, 1)", "12345678"), "'<c8'");
  refused(npy("<i2", "(99999999999, 99999999999)", ""), "no tensor can have the shape");
  refused(npy("<i8", "(1, 1)", bytes_of<int64_t>({70'000})), "cannot hold the 70000 at [0, 0]");
}

TEST_CASE("run reads and writes .safetensors") {
  const Workspace folder;
  folder.write("copy.tile", copy_kernel);
  const std::string data = bytes_of<uint16_t>({0x3f80, 0xc000});
  const std::string file =
      safetensors(R"({"__metadata__": {}, "x": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}})", data);
  folder.write("x.safetensors", file);
  CHECK(folder.succeed("run copy.tile --inputs x.safetensors --out y.safetensors --device cpu") ==
        "y: bf16[1, 2] = [1, -2]\n");
  CHECK(folder.read("y.safetensors") ==
        safetensors(R"({"y":{"data_offsets":[0,4],"dtype":"BF16","shape":[1,2]}}       )", data));
  folder.write("scalar.tile", "kernel k(x: f64) -> (y: bool[]) { parallel { y[] = x > 0; } }");
  folder.write("large.safetensors", safetensors(R"({"x": {"dtype": "U64", "shape": [], "data_offsets": [0, 8]}})",
                                                bytes_of<uint64_t>({UINT64_MAX})));
  CHECK(folder.succeed("run scalar.tile --inputs large.safetensors --device cpu") == "y: bool[] = [true]\n");
  check_fails(folder, "run copy.tile --inputs y.safetensors", 1, "has no input of 'copy'");
  folder.write("x.safetensors", file.substr(0, file.size() - 1));
  check_fails(folder, "run copy.tile --inputs x.safetensors", 1, "lies outside the file");
  folder.write("x.safetensors", safetensors("{\"x\": 1}", ""));
  check_fails(folder, "run copy.tile --inputs x.safetensors", 1, "damaged header");
}

TEST_CASE("run makes up what it is not given") {
  const Workspace folder;
  folder.write("k.tile", R"(kernel k<D = 1>(at: i32[N], bias: f32[D]?, gain: f32 = 1) -> (y: f32[N]) {
    parallel n in tiles(N) { y[n] = at[n] * gain; if bias { y[n] = D; } }
  })");
  const auto run = [&](const std::string& arguments) { return folder.succeed("run k.tile --device cpu " + arguments); };
  CHECK(run("N=2 at=range:7:8 gain=1.5") == "y: f32[2] = [10.5, 10.5]\n");
  CHECK(run("N=2 at=sorted:-3:N") == "y: f32[2] = [-3, 2]\n");
  CHECK(run("N=1 at=range:1:2 gain=9223372036854775808") == Contains("= [9.22"));
  CHECK(run("N=1 bias=on D=5") == "y: f32[1] = [5]\n");
  CHECK(run("N=9") == run("N=9 --seed 0"));
  CHECK(run("N=9") != run("N=9 --seed 1"));
}

TEST_CASE("bench counts the operations of the ranges that run") {
  const Workspace folder;
  // Per byte: two operations for each of 64 * 64 * 128 / 2 terms, over three matrices and an offset.
  folder.write("k.tile", R"(kernel k(a: f32[M, K], b: f32[K, N], end: i32[]) -> (c: f32[M, N]) {
    parallel m in tiles(M), n in tiles(N) { c[m, n] = dot[k in end[]](a[m, k], b[k, n]); }
  })");
  const std::string line = folder.succeed("bench k.tile M=64 N=64 K=128 end=range:64:65 --device cpu").c_str();
  const double operations = std::stod(line.substr(line.find("us, ") + 4));
  const double bytes = std::stod(line.substr(line.find("TFLOP/s, ") + 9));
  CHECK(operations / bytes == doctest::Approx(64.0 * 64 * 128 / (4 * (64 * 128 * 2 + 64 * 64 + 1))).epsilon(0.01));
}

TEST_SUITE("compiled") {
  TEST_CASE("emit writes the source, the header and the depfile, or none of them") {
    const Workspace folder;
    folder.write("my lib/empty.tile", "const UNUSED = 1;");
    folder.write("copy.tile", std::string("import \"my lib/empty.tile\";\n") + copy_kernel);
    check_fails(folder, "emit copy.tile --target sm_80 -o copy.cu --header absent/copy.h", 1,
                "cannot write absent/copy.h");
    check_fails(folder, "emit copy.tile --target sm_80 -o ./copy.tile", 1, "one of the source files");
    folder.succeed("emit copy.tile --target sm_80 -o copy.cu --header copy.h --depfile copy.d");
    CHECK(folder.listing() == "copy.cu copy.d copy.h copy.tile my lib");
    CHECK(folder.read("copy.d").starts_with("copy.cu: copy.tile "));
    CHECK(folder.read("copy.d").ends_with("my\\ lib/empty.tile\n"));
    check_fails(folder, "emit copy.tile --target sm_90 -o copy.cu --header /dev/full", 1, "No space left");
    folder.write("a\\ b", copy_kernel);
    folder.succeed("emit 'a\\ b' --target sm_80 -o a.cu --depfile a.d");
    CHECK(folder.read("a.d") == "a.cu: a\\\\\\ b\n");
    check_fails(folder, "emit copy.tile --target sm_80 -o 'a\\' --depfile a.d", 1, "ends in a backslash");
    CHECK(folder.succeed("emit copy.tile --target sm_80") == folder.read("copy.cu").c_str());
  }

  TEST_CASE("compile writes one binary for all kernels, and reports on each") {
    const Workspace folder;
    const doctest::String report = folder.succeed("compile samples/elementwise.tile --target sm_90 -o all.cubin");
    for (const char* words : {"add", "rope", " registers, 0 bytes spilled"}) CHECK(report == Contains(words));
    CHECK(folder.read("all.cubin").starts_with("\177ELF"));
    folder.succeed("compile samples/elementwise.tile -k add --target sm_80 -o add.ptx --source add.cu");
    CHECK(folder.read("add.ptx").find(".target sm_80") != std::string::npos);
    CHECK(folder.read("add.cu").find("__global__") != std::string::npos);
    CHECK(folder.succeed("compile samples/elementwise.tile -k add --target gfx942 -o add.hsaco") ==
          Contains("registers"));
  }

  TEST_CASE("dumps and times go to standard error") {
    const Workspace folder;
    const Outcome outcome =
        folder.tilec("run samples/elementwise.tile -k add N=9 --device emulate:sm_80 --dump all --time-passes");
    for (const char* words : {"parse ", "// ---- check", "// ---- lower", "// ---- print", " ms\n"}) {
      CHECK(outcome.diagnostics == Contains(words));
    }
    CHECK(outcome.output == Contains("z: f32[9]"));
  }

  TEST_CASE("--check says where a device and the interpreter differ") {
    const Workspace folder;
    folder.write("k.tile", R"tile(@cuda("x + __saturatef(x)") fn same(x: f32) -> f32 { return x; }
      kernel k() -> (y: f32[5]) { parallel n in tiles(5) { y[n] = n == 3 ? same(f32(n)) : 0; } })tile");
    check_fails(folder, "run k.tile --device emulate:sm_80 --check", 1, "1 of 5 elements differ");
    check_fails(folder, "run k.tile --device emulate:sm_80 --check", 1, "[3] is 4, not 3");
    CHECK(folder.succeed("run samples/rows.tile -k rms_norm M=5 N=70 --device emulate:sm_90 --check") ==
          Contains("agrees"));
  }

  TEST_CASE("run and bench use the GPU" * doctest::skip(jit::gpu_count() == 0)) {
    const Workspace folder;
    const std::string matmul = " samples/matmul.tile -k matmul M=200 N=264 K=136 --check";
    CHECK(folder.succeed("run" + matmul) == Contains("on gpu agrees"));
    CHECK(folder.succeed("bench --target sm_80" + matmul) == Contains("% of the roofline"));
    check_fails(folder, "run samples/elementwise.tile -k embedding V=4 D=8 N=8 ids=range:4:5", 1,
                "elementwise.tile:21:");
  }
}

}  // namespace
}  // namespace tilec::test
