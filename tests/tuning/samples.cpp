#include "tuning/samples.h"

#include <algorithm>

#include "host.h"

namespace tilec::test {

const std::vector<jit::Function>& repeatable_samples() {
  static const std::vector<jit::Function> all = [] {
    const std::set<std::string> unordered{"group_by_expert", "scatter_tokens"};
    std::vector<jit::Function> functions;
    for (const std::string& file : sample_files()) {
      const jit::Module module = jit::Module::from_file(file);
      for (const Declaration& declared : module.kernels()) {
        if (!unordered.contains(declared.name)) functions.push_back(module.kernel(declared.name));
      }
    }
    return functions;
  }();
  return all;
}

jit::Recipe recipe_for(const jit::Function& function) {
  using Sizes = std::map<std::string, int64_t>;
  static const std::map<std::string, jit::Recipe> own{
      {"conv2d", {{{"B", 2}, {"H", 12}, {"W", 11}, {"C", 72}, {"F", 80}, {"R", 3}, {"S", 3}}}},
      {"embedding", {{{"V", 100}, {"N", 90}, {"D", 520}}}},
      {"grouped_matmul", {.sizes = {{"E", 3}}, .integers = {{"at", {0, 200, true}}}}},
      {"paged_decode", {.sizes = {{"P", 6}, {"W", 4}}, .integers = {{"pages", {0, 6}}, {"length", {100, 256}}}}},
      {"rope", {{{"P", 100}}}},
      {"latent_decode",
       {.sizes = {{"P", 6}, {"W", 4}},
        .given = {{"scale", 0.04}},
        .integers = {{"pages", {0, 6}}, {"length", {100, 256}}}}},
      {"top_k_routing", {{{"M", 200}, {"E", 48}}}},
      {"combine_tokens", {{{"R", 100}, {"M", 13}, {"K", 3}, {"D", 2100}}}},
      {"selective_scan", {{{"S", 30}, {"D", 300}}}},
      {"embedding_backward", {{{"V", 100}, {"N", 90}, {"D", 520}}}},
      {"transpose", {{{"M", 200}, {"N", 272}}}},
  };
  static const Sizes products{{"M", 200}, {"N", 272}, {"K", 416}}, rows{{"M", 13}, {"N", 9000}, {"V", 9001}};
  static const Sizes others{{"B", 2}, {"H", 2}, {"HK", 1}, {"S", 200}, {"L", 264}, {"seed", 5}, {"step", 3}};
  const std::string& name = function.declaration().name;
  jit::Recipe recipe = own.contains(name) ? own.at(name) : jit::Recipe();
  const std::vector<std::string> names = jit::size_names(jit::check_for(function, recipe, nullptr));
  const Sizes& usual = std::ranges::count(names, "K") > 0 ? products : rows;
  for (const std::string& size : names) {
    if (usual.contains(size)) recipe.sizes.emplace(size, usual.at(size));
    if (others.contains(size)) recipe.sizes.emplace(size, others.at(size));
  }
  return recipe;
}

}  // namespace tilec::test
