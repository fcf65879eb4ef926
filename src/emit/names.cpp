#include "emit/names.h"

#include <algorithm>

#include "emit/spelling.h"

namespace tilec {
namespace {

// Keywords of C and C++, what CUDA and HIP predefine, and the system headers' macros that do not look like macros.
constexpr std::string_view reserved_words = R"(
  alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
  concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do
  double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
  new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
  return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
  typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
  threadIdx blockIdx blockDim gridDim warpSize printf main linux unix errno stdin stdout stderr math_errhandling
  complex imaginary noreturn I L_tmpnam L_ctermid L_cuserid P_tmpdir sched_priority CUtensorMap
)";

bool is_reserved(std::string_view name) {
  static const auto words = [] {
    std::unordered_set<std::string_view> all;
    for (std::string_view rest = reserved_words; !rest.empty();) all.insert(next_identifier(rest));
    return all;
  }();
  return words.contains(name) || is_math_function(name);
}

/// Such as `EOF`, `INT_MAX`, `M_PIf` and `cudaStreamDefault`; but not `M`, `HQ` or `N_tiles`.
bool may_belong_to_a_header(std::string_view name) {
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto capitals = std::ranges::find_if(name, is_lower) - name.begin();
  const bool is_driver_name = name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z';
  return capitals >= 3 || is_driver_name || name.ends_with("_t") || name.starts_with("cuda") ||
         name.starts_with("hip") || name.starts_with("tilec_");
}

}  // namespace

std::string Names::fresh(const std::string& wanted) {
  std::string stem = as_identifier(wanted);
  const auto is_predefined = [&](const std::string& name) { return is_reserved(name) || library_->defines(name); };
  if (!stem.ends_with('_') && (is_predefined(stem) || may_belong_to_a_header(stem))) stem += '_';
  int number = ++namesakes_[stem];
  std::string name = stem;
  while (taken_.contains(name) || (outer_ != nullptr && outer_->taken_.contains(name)) || is_predefined(name)) {
    name = text("{}{}{}", stem, stem.ends_with('_') ? "" : "_", std::max(number++, 2));
  }
  taken_.insert(name);
  scopes_.back().names.push_back(name);
  scopes_.back().wishes.push_back(std::move(stem));
  return name;
}

void Names::bind(const void* identity, std::string spelling) {
  spellings_[identity].push_back(std::move(spelling));
  scopes_.back().identities.push_back(identity);
}

bool Names::knows(const void* identity) const {
  const auto found = spellings_.find(identity);
  return found != spellings_.end() && !found->second.empty();
}

const std::string& Names::spelling(const void* identity, const std::string& name) const {
  if (!knows(identity)) throw InternalError("'{}' is used where it is not declared", name);
  return spellings_.at(identity).back();
}

void Names::open() { scopes_.emplace_back(); }

void Names::close() {
  for (const std::string& name : scopes_.back().names) taken_.erase(name);
  for (const std::string& stem : scopes_.back().wishes) --namesakes_[stem];
  for (const void* identity : scopes_.back().identities) spellings_[identity].pop_back();
  scopes_.pop_back();
}

}  // namespace tilec
