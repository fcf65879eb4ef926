// The syntax tree: a file as it was written, with no meaning attached yet.
#pragma once

#include <functional>
#include <optional>

#include "tree/error.h"

namespace tilec::front {

struct Name {
  std::string text;
  Span where;
};

struct Expression {
  enum class Kind : unsigned char {
    integer,   // text
    real,      // text
    string,    // text, with its escapes resolved
    name,      // text
    tuple,     // (operands...)
    list,      // [operands...]
    unary,     // text operand
    binary,    // operand text operand
    choice,    // operand ? operand : operand
    range,     // operand..operand
    index,     // operand[operands...]
    call,      // operand(operands...)
    member,    // operand.text
    binding,   // text in operand
    rename,    // text = operand
    instance,  // operand<operands...>
  };
  Kind kind;
  std::string text;
  std::vector<Expression> operands;
  Span where;
  int depth = 1;

  bool is_operator(const char* spelling) const { return kind == Kind::binary && text == spelling; }
};

/// `f32`, `T[M, N]` or `f32[m, n]`.
struct TypeSyntax {
  Name element;
  std::optional<std::vector<Expression>> shape;
};

struct Variable {
  Name name;
  std::optional<TypeSyntax> type;
};

struct Function;

struct Statement {
  enum class Kind : unsigned char {
    let,         // variables = operand
    var,         // likewise
    axis,        // operands are bindings
    temp,        // variable, and an operand if it has a fill
    parallel,    // operands are bindings; body
    for_loop,    // likewise
    while_loop,  // operand, body
    break_loop,
    return_value,  // an operand, or none
    require,       // operand; text is its source
    conditional,   // operand, body, otherwise
    function,
    assign,  // two operands; text is the `+` of `+=`, or empty
    effect,  // operand
  };
  Kind kind;
  Span where;
  std::string text;
  std::vector<Variable> variables;
  bool unpacks = false;  // the variables stand in parentheses
  std::vector<Expression> operands;
  std::vector<Statement> body, otherwise;
  std::shared_ptr<const Function> function;
  int number = 0;  // of a `parallel` block in its kernel
};

/// Whether the test holds for one of them, or for one inside them.
bool any_statement(const std::vector<Statement>& statements, const std::function<bool(const Statement&)>& test);

struct Function {
  Name name;
  std::vector<Name> axes;
  std::vector<Variable> parameters;
  std::vector<TypeSyntax> results;
  std::string cuda, hip;
  std::vector<Statement> body;
};

/// A compile-time parameter. The first value is the default.
struct ParameterSyntax {
  Name name;
  std::vector<Expression> values;
  bool is_tunable;
};

struct SlotSyntax {
  Name name;
  TypeSyntax type;
  bool is_output, is_inout, is_optional;
  std::optional<Expression> encoding, pad, value;
};

struct KernelSyntax {
  Name name;
  std::string documentation;
  std::vector<ParameterSyntax> parameters;
  std::vector<SlotSyntax> slots;  // inputs, then outputs
  std::vector<Statement> body;
  int blocks = 0;  // how many `parallel` blocks are written in it
};

struct ConstantSyntax {
  Name name;
  Expression value;
};

struct EncodingSyntax {
  Name name;
  std::vector<ParameterSyntax> parameters;
  std::vector<Name> indices;
  std::vector<Expression> entries;
};

struct KnobSyntax {
  std::optional<int> block;
  std::string subject, name;
  Expression value;
  Span where;
};

struct ScheduleSyntax {
  Name kernel;
  std::string target;
  std::optional<Expression> when;
  std::vector<KnobSyntax> knobs;
};

struct FileSyntax {
  std::vector<Name> imports;
  std::vector<ConstantSyntax> constants;
  std::vector<std::shared_ptr<const Function>> functions;
  std::vector<EncodingSyntax> encodings;
  std::vector<KernelSyntax> kernels;
  std::vector<ScheduleSyntax> schedules;
};

Error defined_twice(const Name& name, const Span& first);

/// Refuses what is not UTF-8 text, drops a byte-order mark and makes every line end in a plain newline.
std::shared_ptr<const SourceFile> clean_source(SourceFile file);

// Each of these throws all of its syntax errors as one.
FileSyntax parse_file(const std::shared_ptr<const SourceFile>& file);
Expression parse_defined_value(const std::string& name, const std::string& value);
KnobSyntax parse_set_line(const std::string& line);

/// The standard library's function of that name, or null. Every position in it is `call`, so that errors and
/// generated code point at the author's own text.
std::shared_ptr<const Function> library_function(const std::string& name, const Span& call);
std::vector<std::string> library_names();

}  // namespace tilec::front
