// Writes random, well-typed programs.
//
// Every float is a whole number with a known bound, small enough that sums are exact in any order. Nothing observes
// the runs of an unsized tile axis: it is reduced only into an accumulator or an atomic, and is never scanned, sorted
// or reindexed.
#pragma once

#include <random>
#include <set>

#include "random/program.h"

namespace tilec::test {

/// A variable of a range: a scalar index or an axis.
struct Index {
  enum class Kind : uint8_t { scalar, unsized, sized, whole };
  std::string name;
  Kind kind;
  Size size;                // its range lies within `0..size`
  bool is_partial = false;  // and may be less than all of that
  bool is_parallel = false;
  bool is_implied = false;  // by a later variable, whose ranges do not overlap

  bool is_axis() const { return kind != Kind::scalar; }
  bool is_unsized() const { return kind == Kind::unsized; }
  bool has_fixed_runs() const { return kind == Kind::sized || kind == Kind::whole; }
  bool fits_on_chip() const { return kind != Kind::whole || size.value <= 64; }
  bool operator==(const Index& other) const { return name == other.name; }
};
using Indices = std::vector<Index>;

Indices operator+(Indices a, const Indices& b);  // the union
Indices operator-(Indices a, const Indices& b);
Indices those(Indices indices, const std::function<bool(const Index&)>& test);
std::string names(const Indices& indices);

/// An expression that needs no parentheses around it.
struct Term {
  std::string code;
  Scalar type;
  double bound;  // of its magnitude
};

class Generator {
 public:
  /// Sizes are at most `1 / shortening` of what they would be.
  Generator(uint64_t seed, int shortening, bool is_brief);
  Program run();
  /// How many elements the program loads, over all runs and trips.
  double loaded() const { return loaded_; }

 private:
  static constexpr double unbounded = 1e30;
  static constexpr double exact_limit = 1 << 22;
  static constexpr double variable_limit = 256;

  struct Named {
    Term term;
    Indices axes;
    bool is_assignable = false;
  };

  struct Scope {
    Indices ranges;  // of the `parallel` block and the loops around
    Indices wholes;
    Indices mask;
    std::vector<Named> values;
    bool always_runs = true, may_break = false;
    int depth = 1;
  };

  struct Stored {
    ProgramTensor tensor;
    double bound;
  };

  // ---- Choices
  int below(size_t count) { return static_cast<int>(random_() % count); }
  bool chance(int percent) { return below(100) < percent; }
  template <class T>
  T one_of(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }
  template <class T>
  T one_of(const std::vector<T>& options) {
    return options[below(options.size())];
  }
  Indices shuffled(Indices indices);
  Indices some_of(const Indices& indices, int percent);
  std::string fresh(const char* prefix) { return prefix + std::to_string(names_made_++); }
  Size pick_size(int64_t most);
  /// How long a further axis may be, for a value of these axes to stay cheap.
  int64_t room(const Indices& axes) const;
  Scalar wide_type();
  Scalar any_type();
  ProgramTensor& add_tensor(Role role, Scalar type, std::vector<Size> shape);
  template <class T>
  void pin(const std::string& subject, const char* knob, int percent, std::initializer_list<T> values) {
    if (chance(percent)) add_setting(subject, text("{}.{}", subject, knob), text("{}", one_of(values)));
  }
  void add_setting(const std::string& subject, const std::string& knob, const std::string& value);
  void pin_whole_axis(const Index& axis);
  void pin_tensor(const std::string& name, int percent);
  void pin_block(const Indices& levels);

  // ---- What is settled at compile time (parameters.cpp). Each is written out, or now and then as a parameter.
  std::string parameter(const std::string& value, const std::string& wrong);
  void add_parameter(const std::string& name, const std::string& value, const std::string& wrong);
  std::string type_name(Scalar type);
  std::string integer(int64_t value);
  Term constant(Scalar type);
  void constant_branch();

  // ---- Terms (terms.cpp). Each has at most the axes asked for, and a load has them all.
  Term term(Scalar type, const Indices& axes, int depth);
  Term full_term(Scalar type, const Indices& axes, int depth);
  Term leaf(Scalar type, const Indices& axes);
  Term host_scalar(Scalar type);
  Term load(Scalar type, const Indices& axes);
  Term load_large(Scalar type, const Indices& axes);
  Term reload(const Indices& axes);
  Term arithmetic(Scalar type, const Indices& axes, int depth);
  Term unary(Scalar type, const Indices& axes, int depth);
  Term math(const Term& operand);
  Term call(const Term& operand, const Indices& axes);
  std::string condition(const Indices& axes, int depth);
  Term limited(const Term& value, double bound);
  Term converted(Scalar type, Term value);

  // ---- Terms along axes (along_axes.cpp)
  /// An axis to reduce, and how it is written in brackets.
  std::pair<Index, std::string> reduced_axis(const Indices& axes, int64_t most);
  Term reduction(const Indices& axes, int depth);
  Term product(const Indices& axes, int depth);
  Term product_over(const Indices& depth_axes, const std::string& brackets, const Indices& axes, int depth,
                    bool is_accumulated = false);
  Term dequantized(Scalar type, const Indices& axes);
  Term rearrangement(const Indices& axes, int depth);

  // ---- Blocks (blocks.cpp)
  void host_statements();
  void parallel_block();
  std::string whole_axis(int64_t most);
  Index tile_axis(const char* prefix, int64_t most, int sized_percent, std::string& range);

  // ---- Statements (statements.cpp)
  void line(const std::string& code);
  void nested(const std::string& head, const std::function<void()>& body, const char* tail = "}");
  void statements(int count);
  void statement();
  Indices value_axes();
  void define(const Term& value, const Indices& axes);
  void declare_variable();
  void assign();
  void store(const Term& value, const Indices& value_axes);
  void atomic();
  void branch();
  void loop();
  void inner_loop(const Index& outer);
  void long_row();
  void use_temp();
  void use_optional();
  void use_tuple();
  void use_closure();
  void check();

  // ---- Loops that add up (accumulations.cpp)
  void accumulate();
  void attend(const Indices& axes);

  std::mt19937_64 random_;
  bool is_aligned_, favours_products_, has_parameters_;
  int written_percent_;  // of the settings
  Program program_;
  Scope scope_;
  std::vector<Stored> readable_, being_written_;
  std::set<std::string> written_knobs_;
  int shortening_;
  bool is_brief_;
  double loaded_ = 0;
  int block_ = 0, blocks_ = 1, names_made_ = 0;
};

}  // namespace tilec::test
