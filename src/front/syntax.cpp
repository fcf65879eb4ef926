// From ANTLR's parse tree to the syntax tree.
#include <algorithm>

#include "front/limits.h"
#include "front/reader.h"

namespace tilec::front {
namespace {

using antlr4::ParserRuleContext;
using antlr4::Token;
using Parser = grammar::TileParser;
using Kind = Expression::Kind;

constexpr std::string_view kLibrary =
#include "front/std.tile.inc"
    ;

Name name_in(const Name& name) { return name; }
Name name_in(const auto& declaration) { return declaration.name; }

class Builder {
 public:
  /// With a `position`, everything that is built lies there.
  explicit Builder(const std::shared_ptr<const SourceFile>& file, const Span* position = nullptr)
      : tokens_(file->text), reader_(tokens_, file), position_(position) {}

  /// Parses the text by one rule, and builds from the result.
  template <class Context, class Build>
  auto read(Context* (Parser::*rule)(), const Build& build) {
    Context* context = (reader_.*rule)();
    reader_.throw_reported();
    auto built = build(context);
    reader_.throw_reported();
    return built;
  }

  FileSyntax file(Parser::FileContext* context) {
    FileSyntax file;
    for (Parser::ItemContext* item : context->item()) {
      if (auto* it = item->kernel()) file.kernels.push_back(kernel(it));
      if (auto* it = item->function()) file.functions.push_back(function(it));
      if (auto* it = item->constant()) file.constants.push_back({name(it->name()), expression(it->expression())});
      if (auto* it = item->include()) file.imports.push_back({string(it->STRING()->getSymbol()), span(it)});
      if (auto* it = item->schedule()) file.schedules.push_back(schedule(it));
      if (auto* it = item->encoding()) {
        file.encodings.push_back({name(it->name()), parameters(it->parameters()), names(it->names()),
                                  expressions(it->list()->expressions())});
        refuse_duplicates(file.encodings.back().parameters, file.encodings.back().indices);
      }
    }
    refuse_duplicates(file.kernels);
    return file;
  }

  std::shared_ptr<const Function> function(Parser::FunctionContext* context) {
    Function function{name(context->name()), names(context->names())};
    for (auto* parameter : context->variable()) function.parameters.push_back(variable(parameter));
    if (context->results() != nullptr) {
      for (auto* result : context->results()->type()) function.results.push_back(type(result));
    }
    for (auto* annotation : context->annotation()) {
      const Name target = name(annotation->name());
      if (target.text != "cuda" && target.text != "hip") {
        reader_.report(Error(target.where, "'@{}' is not an annotation", target.text).help("there are @cuda and @hip"));
      }
      (target.text == "cuda" ? function.cuda : function.hip) = string(annotation->STRING()->getSymbol());
    }
    refuse_duplicates(function.axes, function.parameters);
    function.body = block(context->block());
    return std::make_shared<const Function>(std::move(function));
  }

  KnobSyntax knob(Parser::KnobContext* context) {
    const std::vector<Parser::NameContext*> words = context->name();
    KnobSyntax knob{.subject = words.size() == 2 ? name(words[0]).text : "",
                    .name = name(words.back()).text,
                    .value = expression(context->expression()),
                    .where = span(context)};
    if (context->INTEGER() != nullptr) knob.block = std::stoi(context->INTEGER()->getText().substr(0, 9));
    return knob;
  }

  Expression setting(Parser::SettingContext* context) {
    Expression head = expression(context->sum());
    if (context->open == nullptr) return head;
    std::vector<Expression> operands{std::move(head)};
    for (auto* argument : context->setting()) operands.push_back(setting(argument));
    return node(Kind::instance, "", span(context), std::move(operands));
  }

 private:
  Span span(const Token* first, const Token* last) const {
    return position_ != nullptr ? *position_ : reader_.span(first, last);
  }
  Span span(const ParserRuleContext* context) const { return span(context->getStart(), context->getStop()); }

  Name name(const Parser::NameContext* context) const { return {context->getStart()->getText(), span(context)}; }

  std::vector<Name> names(Parser::NamesContext* context) const {
    std::vector<Name> all;
    if (context == nullptr) return all;
    for (auto* one : context->name()) all.push_back(name(one));
    return all;
  }

  /// Reports each name that two members of the lists have.
  template <class... Lists>
  void refuse_duplicates(const Lists&... lists) {
    std::map<std::string, Span> seen;
    const auto add = [&](const auto& list) {
      for (const auto& member : list) {
        const auto [first, is_new] = seen.emplace(name_in(member).text, name_in(member).where);
        if (!is_new) reader_.report(defined_twice(name_in(member), first->second));
      }
    };
    (add(lists), ...);
  }

  std::string string(const Token* token) {
    const std::string quoted = token->getText();
    std::string content;
    for (size_t i = 1; i + 1 < quoted.size(); ++i) {
      const bool is_escape = quoted[i] == '\\';
      const char c = quoted[is_escape ? ++i : i];
      if (is_escape && std::string_view("\\\"nt").find(c) == std::string_view::npos) {
        reader_.report(Error(span(token, token), "this string has an unknown escape").help(R"(there are \\ \" \n \t)"));
      }
      content += is_escape && c == 'n' ? '\n' : is_escape && c == 't' ? '\t' : c;
    }
    return content;
  }

  // ---- Expressions

  static Expression node(Kind kind, std::string text, Span where, std::vector<Expression> operands = {}) {
    int depth = 0;
    for (const Expression& operand : operands) depth = std::max(depth, operand.depth);
    if (depth >= kMaxExpressionDepth) {
      throw Error(where, "this expression is more than {} operators deep", kMaxExpressionDepth)
          .help("name some of its parts with 'let'");
    }
    return {kind, std::move(text), std::move(operands), std::move(where), depth + 1};
  }

  /// Unlike a braced list, this copies nothing.
  template <class... Operands>
  static std::vector<Expression> moved(Operands... operands) {
    std::vector<Expression> all;
    (all.push_back(std::move(operands)), ...);
    return all;
  }

  std::vector<Expression> expressions(Parser::ExpressionsContext* context, std::vector<Expression> all = {}) {
    if (context == nullptr) return all;
    for (auto* one : context->expression()) all.push_back(expression(one));
    return all;
  }

  /// Any rule from `expression` down to `unary`.
  Expression expression(antlr4::tree::ParseTree* tree) {
    auto* context = static_cast<ParserRuleContext*>(tree);
    while (context->children.size() == 1 && context->getRuleIndex() != Parser::RuleUnary) {
      context = static_cast<ParserRuleContext*>(context->children[0]);
    }
    const auto part = [&](size_t i) { return expression(context->children[i]); };
    switch (context->getRuleIndex()) {
      case Parser::RuleUnary: return unary(static_cast<Parser::UnaryContext*>(context));
      case Parser::RuleExpression: return node(Kind::range, "", span(context), moved(part(0), part(2)));
      case Parser::RuleChoice: return node(Kind::choice, "", span(context), moved(part(0), part(2), part(4)));
      default: return chain(context);
    }
  }

  /// Operators of one level, which group to the left.
  Expression chain(ParserRuleContext* context) {
    const std::vector<antlr4::tree::ParseTree*>& parts = context->children;
    const auto token = [&](size_t i) { return static_cast<antlr4::tree::TerminalNode*>(parts[i])->getSymbol(); };
    if (context->getRuleIndex() == Parser::RuleComparison && parts.size() > 3) {
      reader_.report(Error(span(token(3), token(3)), "comparisons do not chain").help("join two of them with '&&'"));
    }
    Expression left = expression(parts[0]);
    for (size_t i = 1; i < parts.size(); i += 2) {
      std::string spelling = token(i)->getText();
      if (spelling == ">" && context->getRuleIndex() == Parser::RuleShift) {
        spelling = ">>";
        ++i;
        if (token(i)->getStartIndex() != token(i - 1)->getStartIndex() + 1) {
          reader_.report(Error(span(token(i - 1), token(i)), "'>>' is written without a space"));
        }
      }
      const Span where = span(context->getStart(), static_cast<ParserRuleContext*>(parts[i + 1])->getStop());
      left = node(Kind::binary, spelling, where, moved(std::move(left), expression(parts[i + 1])));
    }
    return left;
  }

  Expression unary(Parser::UnaryContext* context) {
    const Token* first = context->primary()->getStart();
    const Token* last = context->primary()->getStop();
    Expression value = primary(context->primary());
    for (Parser::SuffixContext* suffix : context->suffix()) {
      last = suffix->getStop();
      const std::string open = suffix->open->getText();
      std::vector<Expression> operands = expressions(suffix->expressions(), moved(std::move(value)));
      for (auto* one : suffix->subscript()) operands.push_back(subscript(one));
      const Kind kind = open == "[" ? Kind::index : open == "(" ? Kind::call : Kind::member;
      value = node(kind, kind == Kind::member ? last->getText() : "", span(first, last), std::move(operands));
    }
    for (auto sign = context->signs.rbegin(); sign != context->signs.rend(); ++sign) {
      value = node(Kind::unary, (*sign)->getText(), span(*sign, last), moved(std::move(value)));
    }
    if (context->unary() == nullptr) return value;
    return node(Kind::binary, "??", span(context), moved(std::move(value), unary(context->unary())));
  }

  Expression subscript(Parser::SubscriptContext* context) {
    Expression value = expression(context->expression());
    if (context->relation == nullptr) return value;
    const Kind kind = context->relation->getText() == "in" ? Kind::binding : Kind::rename;
    return node(kind, name(context->name()).text, span(context), moved(std::move(value)));
  }

  Expression primary(Parser::PrimaryContext* context) {
    const Token* first = context->getStart();
    if (first->getType() == Parser::INTEGER) return node(Kind::integer, first->getText(), span(context));
    if (first->getType() == Parser::REAL) return node(Kind::real, first->getText(), span(context));
    if (first->getType() == Parser::STRING) return node(Kind::string, string(first), span(context));
    if (context->name() != nullptr) return node(Kind::name, first->getText(), span(context));
    if (auto* list = context->list()) return node(Kind::list, "", span(context), expressions(list->expressions()));
    if (context->expressions()->children.size() == 1) return expression(context->expressions()->children[0]);
    return node(Kind::tuple, "", span(context), expressions(context->expressions()));
  }

  // ---- Statements

  TypeSyntax type(Parser::TypeContext* context) {
    TypeSyntax type{name(context->name())};
    if (context->list() != nullptr) type.shape = expressions(context->list()->expressions());
    return type;
  }

  Variable variable(Parser::VariableContext* context) {
    Variable variable{name(context->name())};
    if (context->type() != nullptr) variable.type = type(context->type());
    return variable;
  }

  std::vector<Statement> block(Parser::BlockContext* context) {
    std::vector<Statement> statements;
    if (context == nullptr) return statements;
    for (auto* one : context->statement()) statements.push_back(statement(one));
    return statements;
  }

  Statement conditional(Parser::ConditionalContext* context) {
    Statement statement{Statement::Kind::conditional, span(context->getStart(), context->expression()->getStop())};
    statement.operands.push_back(expression(context->expression()));
    statement.body = block(context->block(0));
    statement.otherwise = block(context->block(1));
    if (context->conditional() != nullptr) statement.otherwise.push_back(conditional(context->conditional()));
    return statement;
  }

  /// A context's tokens on one line, without its comments.
  std::string source_of(const ParserRuleContext* context) {
    std::string source;
    const Token* previous = nullptr;
    for (const Token* token :
         tokens_.stream.getTokens(context->getStart()->getTokenIndex(), context->getStop()->getTokenIndex())) {
      if (token->getType() == Parser::COMMENT) continue;
      if (previous != nullptr && previous->getStopIndex() + 1 != token->getStartIndex()) source += ' ';
      source += token->getText();
      previous = token;
    }
    return source;
  }

  Statement statement(Parser::StatementContext* context) {
    using enum Statement::Kind;
    static const std::map<std::string, Statement::Kind> kinds{
        {"let", let},          {"var", var},           {"axis", axis},
        {"temp", temp},        {"parallel", parallel}, {"for", for_loop},
        {"while", while_loop}, {"break", break_loop},  {"return", return_value},
        {"require", require}};
    if (context->conditional() != nullptr) return this->conditional(context->conditional());
    Statement statement{context->keyword != nullptr ? kinds.at(context->keyword->getText()) : effect, span(context)};
    if (context->function() != nullptr) {
      statement.kind = function;
      statement.function = this->function(context->function());
    }
    if (context->assignment() != nullptr) {
      statement.kind = assign;
      statement.text = context->assignment()->getText();
      statement.text.pop_back();
    }
    if (statement.kind == require) statement.text = source_of(context->expression(0));
    if (statement.kind == parallel) statement.number = ++blocks_;
    if (context->variable() != nullptr) statement.variables.push_back(variable(context->variable()));
    for (Name& one : names(context->names())) statement.variables.push_back({std::move(one)});
    statement.unpacks = context->names() != nullptr;
    for (auto* operand : context->expression()) statement.operands.push_back(expression(operand));
    if (context->bindings() != nullptr) {
      for (auto* binding : context->bindings()->binding()) {
        statement.operands.push_back(
            node(Kind::binding, name(binding->name()).text, span(binding), moved(expression(binding->expression()))));
      }
    }
    statement.body = block(context->block());
    return statement;
  }

  // ---- Items

  std::vector<ParameterSyntax> parameters(Parser::ParametersContext* context) {
    std::vector<ParameterSyntax> all;
    if (context == nullptr) return all;
    for (auto* parameter : context->parameter()) {
      auto* choices = parameter->list();
      all.push_back({name(parameter->name()),
                     choices != nullptr ? expressions(choices->expressions()) : moved(setting(parameter->setting())),
                     choices != nullptr});
      if (all.back().values.empty()) reader_.report(Error(span(choices), "a parameter needs at least one value"));
    }
    return all;
  }

  /// The `///` lines that stand right above a token.
  std::string documentation(const Token* token) {
    std::vector<std::string> lines;
    for (size_t i = token->getTokenIndex(); i-- > 0;) {
      const std::string comment = tokens_.stream.get(i)->getText();
      if (!comment.starts_with("///") || tokens_.stream.get(i)->getLine() + lines.size() + 1 != token->getLine()) break;
      lines.push_back(comment.substr(comment.starts_with("/// ") ? 4 : 3));
    }
    return join({lines.rbegin(), lines.rend()}, "\n");
  }

  KernelSyntax kernel(Parser::KernelContext* context) {
    KernelSyntax kernel{name(context->name()), documentation(context->getStart()), parameters(context->parameters())};
    for (auto* slots : context->slots()) {
      for (auto* written : slots->slot()) {
        SlotSyntax slot{name(written->name()), type(written->type()), slots == context->outputs,
                        written->inout != nullptr, written->optional != nullptr};
        if (written->setting() != nullptr) slot.encoding = setting(written->setting());
        if (written->pad != nullptr) slot.pad = expression(written->pad);
        if (written->expression() != nullptr) slot.value = expression(written->expression());
        kernel.slots.push_back(std::move(slot));
      }
    }
    refuse_duplicates(kernel.parameters, kernel.slots);
    blocks_ = 0;
    kernel.body = block(context->block());
    kernel.blocks = blocks_;
    return kernel;
  }

  ScheduleSyntax schedule(Parser::ScheduleContext* context) {
    ScheduleSyntax schedule{name(context->subject), context->target != nullptr ? name(context->target).text : ""};
    if (context->expression() != nullptr) schedule.when = expression(context->expression());
    for (auto* line : context->scheduleLine()) schedule.knobs.push_back(knob(line->knob()));
    return schedule;
  }

  Reader::Tokens tokens_;
  Reader reader_;
  const Span* position_;
  int blocks_ = 0;
};

/// The text of each function of the library, which is a paragraph.
const std::map<std::string, std::string_view>& library_texts() {
  static const auto texts = [] {
    constexpr std::string_view keyword = "\nfn ";
    std::map<std::string, std::string_view> found;
    for (size_t start = kLibrary.find("\n\n"); start != std::string_view::npos;) {
      const size_t next = kLibrary.find("\n\n", start + 1);
      const std::string_view paragraph = kLibrary.substr(start, next - start);
      const std::string_view head = paragraph.substr(paragraph.find(keyword) + keyword.size());
      found.emplace(head.substr(0, head.find_first_of("[(")), paragraph);
      start = next;
    }
    return found;
  }();
  return texts;
}

}  // namespace

bool any_statement(const std::vector<Statement>& statements, const std::function<bool(const Statement&)>& test) {
  return std::any_of(statements.begin(), statements.end(), [&](const Statement& statement) {
    return test(statement) || any_statement(statement.body, test) || any_statement(statement.otherwise, test);
  });
}

Error defined_twice(const Name& name, const Span& first) {
  return Error(name.where, "'{}' is defined twice", name.text).note(first, "it is also defined here");
}

FileSyntax parse_file(const std::shared_ptr<const SourceFile>& file) {
  Builder builder(file);
  return builder.read(&Parser::file, [&](auto* context) { return builder.file(context); });
}

Expression parse_defined_value(const std::string& name, const std::string& value) {
  Builder builder(clean_source({"-D " + name, value}));
  return builder.read(&Parser::definedValue, [&](auto* context) { return builder.setting(context->setting()); });
}

KnobSyntax parse_set_line(const std::string& line) {
  Builder builder(clean_source({"--set", line}));
  return builder.read(&Parser::setLine, [&](auto* context) { return builder.knob(context->knob()); });
}

std::shared_ptr<const Function> library_function(const std::string& name, const Span& call) {
  const auto found = library_texts().find(name);
  if (found == library_texts().end()) return nullptr;
  Builder builder(std::make_shared<const SourceFile>(SourceFile{"std.tile", std::string(found->second)}), &call);
  return builder.read(&Parser::function, [&](auto* context) { return builder.function(context); });
}

std::vector<std::string> library_names() {
  std::vector<std::string> names;
  for (const auto& [name, source] : library_texts()) names.push_back(name);
  return names;
}

}  // namespace tilec::front
