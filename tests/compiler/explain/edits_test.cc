// Whatever single edit is made to a random program, it is named, and nothing else is.

#include <random>

#include "tests/compiler/explain/support.h"

namespace hlod::why {
namespace {

/// A statement's line of source is its position plus one.
struct Statement {
  std::string op;
  std::vector<int> operands;
  int value = 0;  ///< A constant's. A parameter's number is its position.
};

struct Program {
  std::vector<Statement> statements;
  std::vector<int> results;
  int length = 5;

  std::string text() const {
    const std::string shape = fmt::format("f32[{}]", length);
    const auto list = [](const std::vector<int>& ids) {
      std::string names;
      for (const int id : ids) names += fmt::format("{}p{}", names.empty() ? "" : ", ", id);
      return names;
    };
    std::string body, shapes;
    // An inserted statement is last, and is written just before its user.
    const auto write = [&](int id) {
      const auto& [op, operands, value] = statements[id];
      if (op == "constant") {
        body += fmt::format("c{0} = f32[] constant({1}){2}\np{0} = {3} broadcast(c{0})\n", id,
                            value, from_line(id + 1), shape);
      } else {
        body +=
            fmt::format("p{} = {} {}({}){}\n", id, shape, op,
                        op == "parameter" ? std::to_string(id) : list(operands), from_line(id + 1));
      }
    };
    std::vector<bool> written(statements.size());
    for (int id = 0; id < std::ssize(statements); ++id) {
      for (const int operand : statements[id].operands) {
        if (!written[operand]) write(operand);
        written[operand] = true;
      }
      if (!written[id]) write(id);
      written[id] = true;
    }
    for (size_t i = 0; i < results.size(); ++i) shapes += (i == 0 ? "" : ", ") + shape;
    return fmt::format("HloModule m\nENTRY e {{\n{}ROOT r = ({}) tuple({})\n}}", body, shapes,
                       list(results));
  }
};

class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  int below(size_t limit) { return static_cast<int>(engine_() % limit); }

  std::string op(size_t arity) {
    const std::vector<std::string> unary = {"tanh", "negate", "sine", "abs"};
    const std::vector<std::string> binary = {"add", "multiply", "subtract", "maximum"};
    return (arity == 1 ? unary : binary)[below(4)];
  }

  /// Every statement is live.
  Program program() {
    Program program{std::vector<Statement>(1 + below(4), {"parameter"})};
    std::vector<Statement>& statements = program.statements;
    std::vector<bool> is_used(400);
    for (const int size = 12 + below(120); std::ssize(statements) < size;) {
      const auto earlier = [&] {
        return std::ssize(statements) - 1 - below(std::min<size_t>(statements.size(), 9));
      };
      int first = earlier();
      while (statements[first].op == "constant") --first;
      Statement next{"", {first}};
      if (const int form = below(4); form == 0) {
        statements.push_back({"constant", {}, 100 + static_cast<int>(statements.size())});
        next.operands.push_back(statements.size() - 1);
      } else if (form == 1) {
        int second = earlier();
        while (statements[second].op == "constant") --second;
        next.operands.push_back(second);
      }
      next.op = op(next.operands.size());
      for (const int operand : next.operands) is_used[operand] = true;
      statements.push_back(next);
    }
    for (int id = 0; id < std::ssize(statements); ++id) {
      if (!is_used[id]) program.results.push_back(id);
    }
    return program;
  }

  /// A statement for which `fits` holds, or -1.
  template <class Fits>
  int statement(const Program& program, Fits fits) {
    std::vector<int> ids;
    for (int id = 0; id < std::ssize(program.statements); ++id) {
      if (fits(program.statements[id])) ids.push_back(id);
    }
    return ids.empty() ? -1 : ids[below(ids.size())];
  }

 private:
  std::mt19937 engine_;
};

TEST_CASE("a random single edit is named") {
  const int seed = GENERATE(range(0, 150));
  CAPTURE(seed);
  Dice dice(seed);
  const Program was = dice.program();
  const Subject original = subject_of(was.text());
  const auto told = [&](const Program& now) {
    return differences(original, subject_of(now.text()));
  };
  const auto computes = [](const Statement& statement) { return !statement.operands.empty(); };

  Program resized = was;
  resized.length = 6 + dice.below(50);
  CHECK_THAT(
      told(resized),
      StartsWith(fmt::format("parameter 0 was f32[5], now f32[{}] (train.py:1)", resized.length)) &&
          !ContainsSubstring("\n"));

  if (const int id = dice.statement(was, [](auto& s) { return s.op == "constant"; }); id >= 0) {
    Program now = was;
    now.statements[id].value = 7;
    CHECK(told(now) ==
          fmt::format("constant at train.py:{} was {}, now 7", id + 1, was.statements[id].value));
  }

  Program swapped = was;
  const int id = dice.statement(was, computes);
  Statement& statement = swapped.statements[id];
  while (statement.op == was.statements[id].op) statement.op = dice.op(statement.operands.size());
  CHECK(told(swapped) == fmt::format("op at train.py:{} was {}, now {}", id + 1,
                                     was.statements[id].op, statement.op));

  Program longer = was;
  int& operand = longer.statements[dice.statement(was, computes)].operands[0];
  const Statement inserted{dice.op(1), {std::exchange(operand, was.statements.size())}};
  longer.statements.push_back(inserted);
  const int line = longer.statements.size();
  CHECK(told(longer) == fmt::format("{} f32[5] was added (train.py:{})", inserted.op, line));
  CHECK(differences(subject_of(longer.text()), original) ==
        fmt::format("{} f32[5] was removed (train.py:{})", inserted.op, line));
}

}  // namespace
}  // namespace hlod::why
