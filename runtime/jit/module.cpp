#include "jit/module.h"

#include <atomic>
#include <filesystem>
#include <mutex>

#include "front/limits.h"
#include "jit/archive.h"
#include "jit/system.h"

namespace tilec::jit {
namespace {

/// What parsing tells of a module.
struct Outline {
  decltype(Sources::imports) imports;
  std::vector<Declaration> kernels;
};

std::optional<SourceFile> find_import(const std::string& name, const std::string& from,
                                      const std::vector<std::string>& include_directories) {
  std::vector<std::filesystem::path> folders{std::filesystem::path(from).parent_path()};
  folders.insert(folders.end(), include_directories.begin(), include_directories.end());
  for (const std::filesystem::path& folder : folders) {
    std::error_code absent;
    const std::string path = std::filesystem::canonical(folder / name, absent);
    if (absent) continue;
    // One file has one path, however it is reached; the root keeps the one that it was given.
    return SourceFile{std::filesystem::equivalent(path, from, absent) ? from : path, read_source(path).text};
  }
  return std::nullopt;
}

/// The saved outline, if each of its imports would still give the same file.
std::optional<Outline> saved_outline(const Key& key, const std::vector<std::string>& include_directories) {
  std::optional<std::string> saved = find_entry(key);
  if (!saved) return std::nullopt;
  auto outline = from_bytes<Outline>(*std::move(saved));
  for (const auto& [wanted, then] : outline.imports) {
    const std::optional<SourceFile> now = find_import(wanted.first, wanted.second, include_directories);
    if (!now || now->path != then.path || now->text != then.text) return std::nullopt;
  }
  return outline;
}

}  // namespace

SourceFile read_source(const std::string& path) { return {path, read_file(path, 0, front::kMaxSourceBytes + 1)}; }

struct Module::Contents {
  SourceFile root;
  std::vector<SourceFile> schedules;
  Outline outline;
  std::optional<Key> outline_key, key;
  std::atomic<bool> is_saved = false;
  std::mutex parsing;
  std::optional<ParsedModule> parsed;
  std::once_flag indexing;
  std::map<std::string, const Declaration*> by_name;
};

Module::Module(SourceFile root, const std::vector<std::string>& include_directories, std::vector<SourceFile> schedules)
    : contents_(std::make_shared<Contents>()) {
  Contents& all = *contents_;
  all.root = std::move(root);
  all.schedules = std::move(schedules);
  static const std::string build = build_id(reinterpret_cast<const void*>(&find_import));
  if (!build.empty()) all.outline_key = key_of(build, all.root, all.schedules, include_directories);

  if (auto outline = all.outline_key ? saved_outline(*all.outline_key, include_directories) : std::nullopt) {
    all.outline = *std::move(outline);
    all.is_saved = true;
  } else {
    const auto importer = [&](const std::string& name, const std::string& from) {
      std::optional<SourceFile> file = find_import(name, from, include_directories);
      if (file) file = all.outline.imports.try_emplace({name, from}, *file).first->second;
      return file;
    };
    all.outline.kernels = all.parsed.emplace(all.root, importer, all.schedules).kernels();
  }
  if (all.outline_key) all.key = key_of(*all.outline_key, all.outline.imports);
}

Module::Module(Sources sources) : contents_(std::make_shared<Contents>()) {
  contents_->root = std::move(sources.root);
  contents_->schedules = std::move(sources.schedules);
  contents_->outline.imports = std::move(sources.imports);
  contents_->outline.kernels = parsed().kernels();
}

Sources Module::sources() const { return {contents_->root, contents_->schedules, contents_->outline.imports}; }

Module Module::from_file(const std::string& path, const std::vector<std::string>& include_directories,
                         const std::vector<std::string>& schedule_files) {
  std::vector<SourceFile> schedules;
  schedules.reserve(schedule_files.size());
  for (const std::string& file : schedule_files) schedules.push_back(read_source(file));
  return {read_source(path), include_directories, std::move(schedules)};
}

Module Module::from_source(std::string source, const std::vector<std::string>& include_directories) {
  return {{"<source>", std::move(source)}, include_directories, {}};
}

const std::vector<Declaration>& Module::kernels() const { return contents_->outline.kernels; }
const std::optional<Key>& Module::key() const { return contents_->key; }

const ParsedModule& Module::parsed() const {
  Contents& all = *contents_;
  const std::scoped_lock lock(all.parsing);
  if (all.parsed) return *all.parsed;
  const auto importer = [&](const std::string& name, const std::string& from) {
    const auto found = all.outline.imports.find({name, from});
    return found == all.outline.imports.end() ? std::nullopt : std::optional(found->second);
  };
  return all.parsed.emplace(all.root, importer, all.schedules);
}

const Declaration& Module::declaration(const std::string& name) const {
  if (name.empty() && kernels().size() == 1) return kernels().front();
  auto& by_name = contents_->by_name;
  std::call_once(contents_->indexing, [&] {
    for (const Declaration& kernel : kernels()) by_name[kernel.name] = &kernel;
  });
  if (const auto found = by_name.find(name); found != by_name.end()) return *found->second;
  std::vector<std::string> names;
  for (const Declaration& kernel : kernels()) names.push_back(kernel.name);
  const std::string& path = contents_->root.path;
  if (names.empty()) throw Error({}, "{} has no kernel", path);
  throw(name.empty() ? Error({}, "{} has several kernels", path) : Error({}, "{} has no kernel '{}'", path, name))
      .help("name one of: {}", join(names));
}

void Module::remember() const {
  Contents& all = *contents_;
  if (all.outline_key && !all.is_saved.exchange(true)) save_entry(*all.outline_key, to_bytes(all.outline));
}

}  // namespace tilec::jit
