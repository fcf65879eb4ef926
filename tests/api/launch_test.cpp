// The public header, with no GPU.
#include <dlpack/dlpack.h>
#include <tilec/tilec.h>

#include <utility>

#include "api/machine.h"
#include "tree/text.h"

namespace tilec::test {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;

const Function& matmul() {
  static const Function function = Module::from_file("samples/matmul.tile").kernel("matmul");
  return function;
}

TEST_CASE("host tensors run on the interpreter, as views or as DLTensors") {
  const std::vector<float> a{1, 2, 3, 4, 5, 6};
  std::vector<float> c(4);
  const TensorView rows(a.data(), Type::f32, {2, 3}, host);
  matmul().launch(
      {rows, TensorView(a.data(), Type::f32, {3, 2}, host, {1, 3}), TensorView(c.data(), Type::f32, {2, 2}, host)});
  CHECK(c == std::vector<float>{14, 32, 32, 77});

  std::vector<float> b{-1, 1, 0, 0, 1, 0, 0};
  std::array<int64_t, 2> shape{3, 2};
  DLTensor tensor{b.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)};
  const std::vector<Value> arguments{rows, tensor, TensorView(c.data(), Type::f32, {2, 2}, host)};
  matmul().launch(arguments);
  CHECK(c == std::vector<float>{1, 2, 4, 5});
  tensor.dtype.code = kDLComplex;
  CHECK_THROWS_WITH_AS(matmul().launch(arguments), Contains("'b' holds no element type"), Failure);
  tensor.dtype = {kDLFloat, 32, 4};
  CHECK_THROWS_WITH_AS(matmul().launch(arguments), Contains("32 bits in 4 lanes"), Failure);
}

TEST_CASE("numbers, defaults, optional tensors and options reach the kernel") {
  const Module module = Module::from_source(R"(
    kernel sum_up<GAIN = 1>(a: i32, extra: f32[]?, b: f32 = 0.5) -> (y: f32[]) {
      parallel { var v = a + b; if extra { v += extra[]; } y[] = v * GAIN; } })");
  const float extra = 100;
  float y = 0;
  const TensorView out(&y, Type::f32, {}, host);
  module.kernel().launch({2, {}, {}, out});
  CHECK(y == 2.5);
  module.kernel("sum_up", {.defines = {{"GAIN", "2"}}}).launch({0, TensorView(&extra, Type::f32, {}, host), 1.5F, out});
  CHECK(y == 203);
}

TEST_CASE("an unsigned number keeps its value") {
  const Module module = Module::from_source("kernel k<T = f32>(x: T) -> (y: f64[]) { parallel { y[] = f64(x); } }");
  double y = 0;
  const std::vector<Value> arguments{uint64_t{1} << 63, TensorView(&y, Type::f64, {}, host)};
  for (const char* type : {"f32", "u64"}) {
    module.kernel("k", {.defines = {{"T", type}}}).launch(arguments);
    CHECK(std::exchange(y, 0) == 0x1p63);
  }
  CHECK_THROWS_WITH(module.kernel("k", {.defines = {{"T", "i64"}}}).launch(arguments),
                    Contains("'x' is i64, which cannot hold 9223372036854775808"));
}

TEST_CASE("every Type is the language's type of that name") {
  const Function copy = Module::from_file("samples/elementwise.tile").kernel("add");
  const std::array names{"bool",   "i8",     "u8",         "i16",        "u16",    "i32", "u32",  "i64", "u64",
                         "f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "f8e8m0", "f16", "bf16", "f32"};
  const TensorView x(nullptr, Type::f64, {0}, host);
  for (size_t i = 0; i < names.size(); ++i) {
    CHECK_THROWS_WITH(copy.launch({x, x, TensorView(nullptr, static_cast<Type>(i), {0}, host)}),
                      Contains(text("must hold f64, but holds {}\n", names[i]).c_str()));
  }
}

TEST_CASE("a failure names the argument and both values") {
  std::vector<float> memory(64);
  const auto matrix = [&](int start, int64_t rows, Type type = Type::f32, int device = host) {
    return TensorView(&memory[start], type, {rows, 3}, device);
  };
  const auto failure = [&](const TensorView& b, const TensorView& c) -> doctest::String {
    try {
      matmul().launch({matrix(0, 3), b, c});
    } catch (const Failure& failure) {
      return failure.what();
    }
    return "none";
  };
  const TensorView b = matrix(16, 3);
  const TensorView c = matrix(32, 3);
  for (const char* word : {"'b'", " 5", " 3"}) CHECK(failure(matrix(16, 5), c) == Contains(word));
  for (const char* word : {"'b'", "f16", "f32"}) CHECK(failure(matrix(16, 3, Type::f16), c) == Contains(word));
  CHECK(failure(b, matrix(32, 3, Type::f32, 1)) == Contains("'c' must be on the host, but is on GPU 1"));
  for (const std::string& word :
       {text("'c' is written, but overlaps 'b'"), text("{}", b.data), text("{}", matrix(18, 3).data)}) {
    CHECK(failure(b, matrix(18, 3)) == Contains(word.c_str()));
  }
  CHECK_THROWS_WITH_AS(Module::from_source("kernel"), Contains("<source>:1:"), Failure);
  CHECK_THROWS_WITH_AS(Module::from_file("absent.tile"), Contains("cannot read absent.tile"), Failure);
  CHECK_THROWS_WITH_AS(TensorView(nullptr, Type::f32, {2, 2}, host, {1}), Contains("2 dimensions, but 1"), Failure);
}

TEST_CASE("a launch goes to the tensors' GPU and the caller's stream, and leaves the current GPU as it was") {
  const Machine machine;
  for (const std::string gpu : {"0", "1"}) {
    const Transcript transcript = machine.client("gpu " + gpu);
    CHECK(transcript.launch().ends_with("GPU " + gpu + ", stream 7"));
    CHECK(transcript.count("GPU 0 is current") == 1);
  }
  CHECK(machine.client("gpu 2").count("there is no GPU 2") == 1);
}

TEST_CASE("NVRTC is found in a toolkit, a conda prefix or a wheel, and another build of it compiles anew") {
  // An old driver makes tilec look for NVRTC 12, and a link of that name puts the one at hand in any place.
  Machine machine;
  machine.variables = "OLD_DRIVER=1";
  const Transcript without = machine.client();
  if (without.count("launch: ") > 0) {
    MESSAGE("skipped: this machine has NVRTC 12 installed for everyone");
    return;
  }
  CHECK(without.count("cannot load NVRTC 12") == 1);
  CHECK(without.count("set CUDA_HOME to a CUDA toolkit, or run 'pip install nvidia-cuda-nvrtc-cu12'") == 1);

  const fs::path installed = TILEC_DEPENDENCY_PREFIX "/lib";
  const auto install = [&](const std::string& folder, const std::string& library) {
    const fs::path place = machine.root / folder;
    fs::remove_all(place);
    fs::create_directories(place);
    fs::create_symlink(installed / library, place / "libnvrtc.so.12");
    for (const fs::path& file : fs::directory_iterator(installed)) {
      if (file.filename().string().starts_with("libnvrtc-builtins")) fs::create_symlink(file, place / file.filename());
    }
  };
  std::string origin = "compiled";
  for (const auto& [variable, folder] :
       {std::pair{"CUDA_HOME=toolkit", "toolkit/lib64"},
        {"CONDA_PREFIX=conda", "conda/lib"},
        {"VIRTUAL_ENV=venv", "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"}}) {
    machine.variables = text("OLD_DRIVER=1 {}", variable);
    install(folder, "libnvrtc.so.13");
    check_client(machine.client(), std::exchange(origin, "found on disk"));
    check_client(machine.client(), "ready");
  }
  install("venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib", "libnvrtc.alt.so.13");
  CHECK(machine.client().origin() == "compiled");
}

}  // namespace
}  // namespace tilec::test
