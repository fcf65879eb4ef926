// What each symbol and tensor is called in the output: the author's name, unless that is taken or unsafe.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "emit/library.h"

namespace tilec {

class Names {
 public:
  explicit Names(Platform platform) : library_(&Library::of(platform)) {}
  /// Keeps clear of other names too, which must outlast it.
  explicit Names(const Names* outer) : library_(outer->library_), outer_(outer) {}

  /// A name that nothing in scope has.
  std::string fresh(const std::string& wanted);

  /// Gives a Symbol or a Tensor a fresh name.
  template <class Identity>
  std::string declare(const Identity& identity) {
    std::string name = fresh(identity->name);
    bind(identity.get(), name);
    return name;
  }

  /// Lets a Symbol or a Tensor stand for a postfix expression.
  void bind(const void* identity, std::string spelling);

  bool knows(const void* identity) const;

  template <class Identity>
  const std::string& of(const Identity& identity) const {
    return spelling(identity.get(), identity->name);
  }

  /// What is named or bound after `open` is forgotten at `close`.
  void open();
  void close();

 private:
  struct Scope {
    std::vector<std::string> names;
    std::vector<const void*> identities;
    std::vector<std::string> wishes;
  };

  const std::string& spelling(const void* identity, const std::string& name) const;

  const Library* library_;
  const Names* outer_ = nullptr;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> namesakes_;                       // how many in scope wanted each name
  std::unordered_map<const void*, std::vector<std::string>> spellings_;  // the innermost last
  std::vector<Scope> scopes_{1};
};

}  // namespace tilec
