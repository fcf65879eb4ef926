// Pinned knobs, complete schedules, and the size of a space. Nothing here is run.
#include <algorithm>

#include "host.h"
#include "jit/candidates.h"
#include "jit/compiler.h"
#include "jit/run.h"
#include "jit/system.h"
#include "support/check.h"

namespace tilec::test {
namespace {

using Sizes = std::map<std::string, int64_t>;

Variant variant_of(const Function& plain, const Sizes& sizes, const std::string& schedule,
                   const std::string& name = "sm_90") {
  const Target& target = target_named(name);
  const Kernel checked = jit::check_for(plain, {sizes}, &target);
  return translate(
      checked, target,
      {parse_knobs(lines_of(settings_in(schedule))), jit::typical_sample(plain, checked, {sizes}, target)});
}

/// The device's code, and how the host launches it.
std::string code_of(const Variant& variant, const std::string& target) {
  std::string code = print_device(variant.kernel, target_named(target), {}).text;
  for (const Stmt& stmt : variant.kernel.body)
    code += stmt.as<Launch>() ? to_string(stmt.as<Launch>()->blocks) : to_string(Block{stmt});
  return code;
}

TEST_CASE("the schedule that the compiler reports gives the same code when it is pinned") {
  // Large; few and long, which is split; long enough for a cluster; short; and not aligned.
  const std::vector<Sizes> shapes{{},
                                  {{"M", 8}, {"N", 4096}, {"K", 16384}, {"V", 500000}},
                                  {{"M", 3}, {"N", 1 << 21}, {"K", 128}},
                                  {{"M", 600}, {"N", 100000}, {"K", 1024}},
                                  {{"M", 100000}, {"N", 24}, {"K", 256}},
                                  {{"M", 1}, {"N", 65536}, {"K", 64}, {"V", 65536}},
                                  {{"M", 1001}, {"N", 1003}, {"K", 1005}}};
  int splits = 0;
  for (const std::string& file : sample_files()) {
    const jit::Module module = jit::Module::from_file(file);
    for (const Declaration& declared : module.kernels()) {
      const Function function = module.kernel(declared.name);
      const Kernel checked = jit::check_for(function, {}, nullptr);
      const std::vector<std::string> names = jit::size_names(checked);
      const bool is_free =
          std::ranges::count(names, "M") != 0 &&
          std::ranges::none_of(checked.body, [](const Stmt& stmt) { return stmt.as<Check>() != nullptr; });
      for (Sizes sizes : std::span(shapes).first(is_free ? shapes.size() : 1)) {
        std::erase_if(sizes, [&](const auto& size) { return std::ranges::count(names, size.first) == 0; });
        for (const std::string target : {"sm_90", "sm_80", "gfx942"}) {
          const Variant untuned = variant_of(function, sizes, "", target);
          INFO(declared.name, " for ", target, " with M = ", sizes.contains("M") ? sizes.at("M") : 0, ":\n",
               untuned.schedule);
          const Variant pinned = variant_of(function, sizes, untuned.schedule, target);
          CHECK(pinned.schedule == untuned.schedule);
          CHECK((code_of(pinned, target) == code_of(untuned, target)));
          CHECK(join(pinned.warnings) == "");
          splits += untuned.schedule.find(".span") != std::string::npos ? 1 : 0;
        }
      }
    }
  }
  CHECK(splits > 5);
}

TEST_CASE("a split's schedule names no tile of an axis that only its last launch must hold") {
  // The first launch may loop over a namesake: the author's, or the copy that a nested sweep is given.
  for (const char* scale : {"1", "sum[a in B](w[m, 0, a])", "sum[a, b](v / (1 + sum[a](v * v)))"}) {
    const Function both = kernel(text(R"(
      kernel both(x: f32[M, N], w: f32[M, A, B]) -> (y: f32[M, N], z: f32[M, A, B]) {{
        parallel m in tiles(M) {{
          axis a in A, b in B, n in N;
          let v = w[m, a, b];
          let scale = {};
          z[m, a, b] = v[a = a ^ 1];
          y[m, n] = x[m, n] - max[n](x[m, n] * scale);
        }}
      }})",
                                      scale));
    const Sizes sizes{{"M", 3}, {"N", 700000}, {"A", 44}, {"B", 20}};
    const Variant untuned = variant_of(both, sizes, "");
    REQUIRE(settings_in(untuned.schedule).contains("n.span"));
    CHECK((code_of(variant_of(both, sizes, untuned.schedule), "sm_90") == code_of(untuned, "sm_90")));
  }
}

TEST_CASE("a pinned knob is honoured, or refused with the reason and what would work") {
  const Function matmul = sample("matmul", "matmul"), grouped = sample("matmul", "grouped_matmul");
  const Function add = sample("elementwise", "add"), transpose = sample("elementwise", "transpose");
  const Function softmax = sample("rows", "row_softmax"), attention = sample("attention", "attention");
  struct Case {
    Function function;
    std::string schedule, refusal = {};
  };
  const std::vector<Case> cases{
      {matmul,
       "m.tile = 192; n.tile = 80; k.tile = 32; k.stages = 7; k.unroll = 2; warps = 4; order = [n, m]; group = 3"},
      {matmul,
       "m.tile = 128; n.tile = 256; m.cluster = 2; c.via = direct; c.evict = first; a.swizzle = 64; overlap = false"},
      {matmul, "k.split = 3; specialize = false; persistent = true; a.via = async; b.via = direct"},
      {matmul, "k.span = 1024"},
      {matmul, "a.evict = last; b.evict = normal"},
      {softmax, "n.place = shared; n.tile = 512; n.cluster = 2; m.tile = 2"},
      {softmax, "n.place = registers; warps = 32"},
      {attention, "keep = false"},
      {sample("elementwise", "swiglu"), "flatten = true; n.tile = 8192"},
      {matmul, "m.tile = 128; n.tile = 256; k.tile = 64; k.stages = 7", "room for 4 stages"},
      {matmul, "warps = 6", "try 4"},
      {matmul, "k.cluster = 3", "try 2"},
      {matmul, "a.swizzle = 100", "try 64"},
      {matmul, "k.cluster = 2; persistent = true", "'persistent = false'"},
      {matmul, "m.cluster = 2; persistent = false", "'m.cluster = 1'"},
      {matmul, "a.via = direct; b.via = direct; k.stages = 4", "'k.stages = 2'"},
      {matmul, "c.evict = first", "'c.evict' is refused"},
      {matmul, "c.via = async", "'c.via = direct'"},
      {grouped, "persistent = false", "'persistent = true'"},
      {grouped, "order = [n, e, m]", "'order = [e, n, m]'"},
      {add, "specialize = true", "'specialize = false'"},
      {add, "group = 8", "'group = 1'"},
      {add, "x.via = tma", "'x.via = direct'"},
      {add, "x.swizzle = 64", "does not pass through shared memory"},
      {add, "overlap = true", "'overlap = false'"},
      {transpose, "flatten = true", "'flatten = false'"},
      {softmax, "n.place = registers; n.tile = 64", "in registers all at once"},
      {attention, "d.unroll = 2", "in registers all at once"},
  };
  for (const auto& [function, schedule, refusal] : cases) {
    INFO(schedule);
    std::string said;
    try {
      const Variant variant = variant_of(function, {}, schedule);
      said = join(variant.warnings);
      Settings made = settings_in(variant.schedule);
      for (const auto& [knob, value] : refusal.empty() ? settings_in(schedule) : Settings()) CHECK(made[knob] == value);
    } catch (const Error& error) {
      said = error.what();
    }
    CHECK_MESSAGE((refusal.empty() ? said.empty() : said.find(refusal) != std::string::npos), said);
  }
}

TEST_CASE("a split product that has no room to stage its results still reports lines that can be pinned") {
  const Function matmul = sample("matmul", "matmul");
  const Variant first =
      variant_of(matmul, {}, "k.split = 2; k.stages = 8; k.tile = 64; m.tile = 128; n.tile = 96; warps = 8");
  CHECK((code_of(variant_of(matmul, {}, first.schedule), "sm_90") == code_of(first, "sm_90")));
}

TEST_CASE("the lines that are reported name only what the source does") {
  std::vector<std::string> sources{R"(
    kernel count(x: i32[N]) -> (y: i32[256]) {
      parallel {
        temp bins: i32[256] = 0;
        for n in tiles(N) { atomic_add(bins[x[n] & 255], 1); }
        axis i in 256;
        y[i] = bins[i];
      }
    })"};
  for (const std::string& file : sample_files()) sources.push_back(jit::read_file(file));
  for (const std::string& source : sources) {
    const jit::Module module = jit::Module::from_source(source, {"samples"});
    std::string schedules;
    for (const Declaration& declared : module.kernels())
      schedules +=
          text("schedule {} {{ {} }}", declared.name, variant_of(module.kernel(declared.name), {}, "").schedule);
    const jit::Module scheduled = jit::Module::from_source(source + schedules, {"samples"});
    for (const Declaration& declared : module.kernels())
      CHECK_NOTHROW(jit::check_for(scheduled.kernel(declared.name), {}, nullptr));
  }
}

TEST_CASE("a wide product compiles when many warps leave each thread few registers at first") {
  const Variant variant = variant_of(sample("matmul", "matmul"), {}, "m.tile = 144; n.tile = 256; warps = 16");
  const Target& target = target_named("sm_90");
  CHECK(jit::compile(print_device(variant.kernel, target, {}).text, target).resources.at(0).registers <= 96);
}

TEST_CASE("a product has more than 500 legal schedules, and the best that is known by hand is one") {
  const auto matrix = [](uintptr_t number) {
    return jit::TensorView::dense(reinterpret_cast<void*>(number << 40), Scalar::bf16, {4096, 4096});
  };
  const jit::Candidates candidates(sample("matmul", "matmul"), jit::device_named("emulate:sm_90"),
                                   {{matrix(1), matrix(2), matrix(3)}});
  const Settings known = settings_in(
      "m.tile = 128; n.tile = 256; k.tile = 64; k.stages = 4; m.cluster = 2; warps = 8;"
      "specialize = true; persistent = true; group = 8; k.split = 1; a.via = tma; b.via = tma");
  CHECK(candidates.at(candidates.space().nearest(known)).value().settings == known);

  Evolution drawing(candidates.space().sizes(), {}, Strategy::random, 0);
  std::set<Settings> legal;
  for (int draw = 0; draw < 2000 && legal.size() <= 500; ++draw) {
    if (const auto candidate = candidates.at(drawing.propose().value().point)) legal.insert(candidate->settings);
  }
  CHECK(legal.size() > 500);
}

}  // namespace
}  // namespace tilec::test
