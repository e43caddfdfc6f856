#include "tests/compiler/explain/support.h"

namespace hlod::why {
namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// In `body`, "@12" is a source location.
std::string module(std::string body, const std::string& callees = "") {
  body = "HloModule step.7\n" + callees + "ENTRY e {\n" + body + "\n}";
  for (size_t at; (at = body.find(" @")) != body.npos;) {
    size_t digits = 0;
    const int line = std::stoi(body.substr(at + 2), &digits);
    body.replace(at, digits + 2, from_line(line));
  }
  return body;
}

/// As JAX writes it: parameters and constants have no location, and sizes are written out.
std::string loss(int length = 128, const std::string& rate = "0.001") {
  return module(
      fmt::format(R"(
      Arg_0.1 = f32[32] parameter(0)
      batch.1 = f32[32,{0}] parameter(1)
      Arg_2.1 = f32[{0}] parameter(2)
      w = f32[32,{0}] broadcast(Arg_0.1), dimensions={{0}} @40
      h = f32[32,{0}] multiply(batch.1, w) @41
      tail = f32[32,{1}] slice(h), slice={{[0:32], [1:{0}]}} @42
      flat = f32[{2}] reshape(tail) @43
      ramp = f32[{2}] iota(), iota_dimension=0 @44
      both = f32[{2}] add(flat, ramp) @45
      zero = f32[] constant(0)
      total = f32[] reduce(both, zero), dimensions={{0}}, to_apply=sum @46
      count = f32[] constant({2})
      mean = f32[] divide(total, count) @46
      rate = f32[] constant({3})
      ROOT step = f32[] multiply(mean, rate) @88)",
                  length, length - 1, 32 * (length - 1), rate),
      "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n");
}

std::string loop(int trips) {
  return module(fmt::format(R"(
      zero = s32[] constant(0)
      rows = s32[{0}] broadcast(zero)
      start = (s32[], s32[{0}]) tuple(zero, rows)
      ROOT end = (s32[], s32[{0}]) while(start), condition=test, body=body @7)",
                            trips),
                fmt::format(R"(test {{
      state = (s32[], s32[{0}]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      n = s32[] constant({0})
      ROOT more = pred[] compare(i, n), direction=LT
    }}
    body {{
      state = (s32[], s32[{0}]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      rows = s32[{0}] get-tuple-element(state), index=1
      one = s32[] constant(1)
      next = s32[] add(i, one)
      ROOT after = (s32[], s32[{0}]) tuple(next, rows)
    }}
    )",
                            trips));
}

/// As torch_xla writes it when no barrier ends a step: each step brings a parameter.
std::string steps(int count) {
  std::string body = "w0 = f32[4] parameter(0)";
  for (int i = 1; i <= count; ++i) {
    body += fmt::format(R"(
      p{0} = f32[4] parameter({0})
      a{0} = f32[4] multiply(w{1}, p{0}) @10
      b{0} = f32[4] tanh(a{0}) @11
      c{0} = f32[4] negate(b{0}) @12
      w{0} = f32[4] add(w{1}, c{0}) @13)",
                        i, i - 1);
  }
  return module(body);
}

std::string lookup(int changed) {
  std::string values;
  for (int i = 0; i < 1000; ++i)
    values += fmt::format("{}{}", i % 100 ? "," : i ? "},{" : "", i == changed ? -1 : i);
  return module("t = s32[10,100] constant({{" + values + "}}) @3");
}

TEST_CASE("one size explains the shapes, bounds and divisors that follow from it") {
  const Explanation explanation = explanation_of({subject_of(loss())}, subject_of(loss(129)));
  REQUIRE(explanation.differences_size() == 1);
  const Difference& only = explanation.differences(0);
  CHECK(only.text() ==
        "parameter 1 was f32[32,128], now f32[32,129] (train.py:41); its name is 'batch'; "
        "1 more parameter changed likewise");
  CHECK(only.file() == "/home/ada/train.py");
  CHECK_THAT(only.remedy(), ContainsSubstring("bucket"));
  CHECK(explanation.consequences() == 7);
}

TEST_CASE("a size does not explain away a constant that changed with it") {
  CHECK_THAT(
      differences(loss(), loss(256, "0.002")),
      StartsWith("parameter 1") && EndsWith("\nconstant at train.py:88 was 0.001, now 0.002"));
}

TEST_CASE("each kind of edit is told in the user's terms") {
  const auto [from, to, told] = GENERATE(table<std::string, std::string, std::string>({
      {"0.001", "0.00099", "constant at train.py:88 was 0.001, now 0.00099"},
      {"constant(0)", "constant(-0)", "constant at train.py:46 was 0, now -0"},
      {"multiply(mean, rate)", "multiply(mean, count)",
       "constant at train.py:88 was 0.001, now 4064"},
      {"[1:128]", "[0:127]", "slice at train.py:42 was {[0:32], [1:128]}, now {[0:32], [0:127]}"},
      {"add(flat", "subtract(flat", "op at train.py:45 was add, now subtract"},
      {"add(a, b)", "maximum(a, b)", "op at train.py:46 was add, now maximum"},
      {"add(flat, ramp)", "add(ramp, flat)",
       "operand 0 of add f32[4064] at train.py:45 was reshape f32[4064] (train.py:43), now iota "
       "f32[4064] (train.py:44)\n"
       "operand 1 of add f32[4064] at train.py:45 was iota f32[4064] (train.py:44), now reshape "
       "f32[4064] (train.py:43)"},
      {"rate = f32[] constant(0.001)", "rate = f32[] parameter(3)",
       "parameter 3 was added (train.py:88)"},
      {"f32", "f64",
       "parameter 0 was f32[32], now f64[32] (train.py:40); 2 more parameters changed likewise"},
  }));
  CHECK(differences(loss(), replaced(loss(), from, to)) == told);
}

TEST_CASE("a loop's bound explains the arrays that it sizes") {
  CHECK(differences(loop(7), loop(12)) == "the bound of the loop at train.py:7 was 7, now 12");
}

TEST_CASE("a size that no parameter has is named where it first appears") {
  const auto ramp = [](int n) {
    return module(
        fmt::format("a = f32[{0}] iota(), iota_dimension=0 @5\nb = f32[{0}] sine(a) @6", n));
  };
  CHECK(differences(ramp(10), ramp(11)) == "iota at train.py:5 was f32[10], now f32[11]");
}

TEST_CASE("an element of a large constant is named, given the modules") {
  Subject was = subject_of(lookup(-1));
  const Subject now = subject_of(lookup(307));
  CHECK(differences(was, now) ==
        "constant at train.py:3 differs in 1 of its 1000 elements: [3,7] was 307, now -1");
  was.clear_module();
  CHECK(differences(was, now) == "constant at train.py:3 has other values in its s32[10,100]");
}

TEST_CASE("text without metadata is told by its own lines and names") {
  const std::string text = module("x = (f32[2], s32[3]) parameter(0)\nlr = f32[] constant(1)");
  CHECK(differences(text, replaced(text, "(1)", "(2)")) == "constant 'lr' at line 4 was 1, now 2");
  CHECK(differences(text, replaced(text, "[3]", "[4]")) ==
        "parameter 0[1] was s32[3], now s32[4] (line 3); its name is 'x'");
}

TEST_CASE("a path into JAX's arguments is spelled with dots") {
  const std::string text = module("p__Dense_0____kernel__.1 = f32[2] parameter(0)");
  CHECK_THAT(differences(text, replaced(text, "[2]", "[3]")), EndsWith("'p.Dense_0.kernel'"));
}

TEST_CASE("options and releases are named") {
  const Subject now = subject_of(loss(), {.target = CpuTarget{Isa::avx2}});
  CHECK(differences(subject_of(loss(), {Level::eager, CpuTarget{Isa::portable}, 2}), now) ==
        "level was eager, now 2\ntarget was cpu:portable, now cpu:avx2\nreplicas was 2, now 1");
  Note note = read_note(now.note()).value();
  note.mutable_sketch()->set_compiler("0.0.9 (12345678)");
  Subject old = now;
  old.set_note(note.SerializeAsString());
  CHECK_THAT(differences(old, now), StartsWith("compiler was 0.0.9 (12345678), now "));
}

TEST_CASE("a graph that grows has one cause at every step") {
  const v1::Recompile early = recompile(subject_of(steps(1)), subject_of(steps(2)));
  const v1::Recompile late = recompile(subject_of(steps(40)), subject_of(steps(41)));
  CHECK(early.reason() ==
        "the graph grew from 6 to 11 instructions by repeating itself, most of all at train.py:10; "
        "it has 1 more parameter");
  CHECK(differences(steps(3), steps(1)) ==
        "the graph shrank from 16 to 6 instructions by repeating itself less, most of all at "
        "train.py:10; it has 2 fewer parameters");
  CHECK_THAT(early.remedy(), ContainsSubstring("mark_step"));
  CHECK(early.program() == "step");
  CHECK(!early.cause().empty());
  CHECK(early.cause() == late.cause());
}

TEST_CASE("a cause is the same whatever the values, and differs by reason") {
  const auto cause = [](const std::string& was, const std::string& now) {
    return recompile(subject_of(was), subject_of(now)).cause();
  };
  CHECK(cause(loss(128), loss(129)) == cause(loss(300), loss(77)));
  CHECK(cause(loss(9, "1"), loss(9, "2")) == cause(loss(9, "3"), loss(9, "4")));
  CHECK(cause(loss(128), loss(129)) != cause(loss(9, "1"), loss(9, "2")));
  CHECK(!cause(loss(128), loss(129)).empty());

  SECTION("and there is none for what is no symptom") {
    const auto one_op = [](int n) {
      return module(fmt::format("x = f32[{0}] parameter(0)\ny = f32[{0}] add(x, x)", n));
    };
    CHECK(cause(one_op(5), one_op(7)).empty());
    CHECK(cause(loss(128), loss(256)).empty());
    CHECK(cause(loss(), replaced(loss(), "add(flat", "subtract(flat")).empty());
    CHECK(cause(loss(), replaced(loss(129), "step.7", "other")).empty());
    CHECK(recompile(subject_of(loss(), {Level::eager}), subject_of(loss())).cause().empty());
  }
}

TEST_CASE("unrelated graphs of one name are not compared") {
  CHECK(differences(steps(3), loss()) == "nothing similar");
  CHECK(differences(loss(), loop(3)) == "nothing similar");
  CHECK(recompile(subject_of(steps(3)), subject_of(loss())).reason().empty());
}

TEST_CASE("the entry that takes the fewest words wins") {
  const Subject near = subject_of(loss(128, "0.5"));
  CHECK(
      explanation_of({subject_of(loss(64, "0.5")), near, subject_of(steps(2))}, subject_of(loss()))
          .earlier_key() == near.key());
}

TEST_CASE("users' names and paths reach no terminal as they are") {
  const std::string text = replaced(loss(), "train.py", "a\x1b[2J\xff.py");
  CHECK(differences(text, replaced(text, "0.001", "1")) ==
        R"(constant at a\x1b[2J\xff.py:88 was 0.001, now 1)");
}

TEST_CASE("a damaged note never fails a compile") {
  const Subject was = subject_of(loop(7)), now = subject_of(loop(9));
  REQUIRE(!read_note(was.note())->is_compressed());
  int explained = 0;
  for (size_t at = 0; at < was.note().size(); ++at) {
    for (const char flip : {0x01, 0x04, 0x40}) {
      Subject damaged = was;
      (*damaged.mutable_note())[at] ^= flip;
      explained += !recompile(damaged, now).reason().empty();
    }
  }
  CHECK(explained > 0);
  CHECK(explained < 3 * was.note().size());
}

TEST_CASE("a chain too deep for any stack is compared") {
  std::string chain = "v0 = f32[2] parameter(0)";
  for (int i = 1; i < 200'000; ++i) chain += fmt::format("\nv{} = f32[2] tanh(v{})", i, i - 1);
  CHECK(differences(module(chain), module(replaced(chain, "tanh(v1000)", "sine(v1000)"))) ==
        "op at line 1004 was tanh, now sine");
}

}  // namespace
}  // namespace hlod::why
