// A module's files, and the names that each can see.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "front/module.h"
#include "front/syntax.h"

namespace tilec {
namespace front {

struct Unit;

/// What a name at file level stands for.
struct Item {
  std::variant<const ConstantSyntax*, std::shared_ptr<const Function>, const EncodingSyntax*> syntax;
  const Unit* unit;
  Span where;
  std::optional<Span> rival;  // where another import defines the same name
};

struct Unit {
  std::shared_ptr<const SourceFile> source;
  FileSyntax syntax;
  std::map<std::string, Item> items;  // its own, and those that it imports
};

}  // namespace front

struct ParsedModule::Contents {
  struct Entry {
    const front::KernelSyntax* syntax;
    std::vector<const front::ScheduleSyntax*> schedules;  // in the order that they are tried
  };

  std::deque<front::Unit> units;  // the root first
  std::vector<Declaration> kernels;
  std::map<std::string, Entry> by_name;
  std::set<std::string> parameters, tunable_parameters;  // of any of the kernels
};

}  // namespace tilec
