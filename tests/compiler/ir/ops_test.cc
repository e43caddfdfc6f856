#include <random>
#include <set>

#include "compiler/read/hlo_proto/writer.h"
#include "compiler/read/hlo_text/printer.h"
#include "tests/compiler/ir/support.h"

namespace hlod::hlo {
namespace {

constexpr std::string_view kPrelude = R"(HloModule test
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }
less { a = f32[] parameter(0)  b = f32[] parameter(1)  r = pred[] compare(a, b), direction=LT }
twice { a = f32[] parameter(0)  r = f32[] add(a, a) }
finite { a = f32[] parameter(0)  r = pred[] is-finite(a) }
pick { a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
       r = (f32[], s32[]) tuple(a, j) }
ENTRY main {
  s = f32[] parameter(0)           i = s32[] parameter(1)             p = pred[] parameter(2)
  v = f32[4] parameter(3)          n = s32[4] parameter(4)            z = c64[4] parameter(5)
  m = f32[4,6] parameter(6)        rows = s32[4,1] parameter(7)       t = (f32[], s32[4]) parameter(8)
  image = f32[2,8,8,4] parameter(9)  filter = f32[3,3,2,6] parameter(10)  pairs = f32[4,2] iota(), iota_dimension=0
  tok = token[] after-all()  square = f32[4,4] broadcast(s)  key = u64[2] constant({1, 2})  bits = u32[4] convert(n)
  ROOT it = )";

std::string ending_in(std::string_view instruction) {
  return std::string(kPrelude).append(instruction).append("\n}\n");
}

/// A valid instruction, and edits that break it.
struct Example {
  struct Break {
    std::string from, to, message;
  };
  std::string text;
  std::vector<Break> breaks;
};

// clang-format off
const std::vector<Example> kExamples = {
    {"f32[] parameter(11)", {{"11", "12", "numbered 0 to 11"}, {"11", "3", "once each"}}},
    {"s8[2] constant({1, -2})", {{"-2", "128", "not a value of type s8"}, {", -2", "", "1 items along dimension 0"}}},
    {"(f32[], s32[]) tuple(s, i)", {{"s, i", "i, s", "tuple of the operands' shapes"}}},
    {"s32[4] get-tuple-element(t), index=1", {{"=1", "=2", "no such element"}, {"=1", "=0", "should be f32[]"}, {"(t)", "(v)", "must be a tuple"}, {", index=1", "", "index is missing"}}},
    {"f32[] call(s), to_apply=twice", {{"twice", "sum", "should be (f32[]) -> f32[], but is (f32[], f32[]) -> f32[]"}, {", to_apply=twice", "", "to_apply is missing"}}},
    {"f32[] fusion(s, s), kind=kLoop, calls=sum", {{"sum", "less", "calls computation should be"}}},
    {"f32[] while(s), condition=finite, body=twice", {{"=finite", "=twice", "must return pred[]"}, {"=twice", "=finite", "body computation should be"}}},
    {"f32[] conditional(p, s, s), true_computation=twice, false_computation=twice", {{"p, s, s", "p, s", "one operand for each branch"}, {"p, s, s", "p, s, i", "branch 1 should be"}, {"(p,", "(s,", "should be s32[]"}}},
    {"f32[] conditional(i, s), branch_computations={twice}", {{"(i,", "(p,", "exactly two branches"}}},
    {"f32[4] copy(v)", {{"(v)", "(n)", "should be s32[4]"}}},
    {"(f32[], s32[4]) opt-barrier(t)", {{"(t)", "(t, t)", "takes 1 operand"}}},
    {"token[] after-all(tok, tok)", {{"tok)", "s)", "operand 1 should be token[]"}}},
    {"f32[4] add-dependency(v, tok)", {}},
    {"f32[4] domain(v), domain={kind=\"sharding\", entry={replicated}, exit={replicated}}", {}},
    {"f32[4] custom-call(v), custom_call_target=\"xla.sdy.FuncResultSharding\", api_version=API_VERSION_UNSPECIFIED", {{"(v)", "(m)", "should be f32[4,6]"}}},

    {"f32[4] abs(z)", {{"f32", "c64", "should be f32[4]"}}},
    {"f32[4] add(v, v)", {{"v)", "s)", "operand 1 should be f32[4]"}, {"(v", "(t", "must be an array"}}},
    {"f32[4] tanh(v)", {{"(v)", "(n)", "cannot have s32 elements"}}},
    {"s32[4] xor(n, n)", {{"n, n", "v, v", "cannot have f32 elements"}}},
    {"pred[4] is-finite(v)", {}},
    {"bf16[4] convert(n)", {{"[4]", "[5]", "should be bf16[4]"}, {"bf16[4]", "token[]", "must be an array"}}},
    {"u8[4,4] bitcast-convert(v)", {{"4,4", "16", "should be u8[4,4]"}, {"u8", "pred", "between pred"}, {"(v)", "(z)", "real and complex"}}},
    {"f64[4] bitcast-convert(pairs)", {{"pairs", "m", "exactly one element"}}},
    {"f32[4] reduce-precision(v), exponent_bits=5, mantissa_bits=0", {{"=5", "=0", "must be positive"}}},
    {"c64[4] complex(v, v)", {{"c64", "c128", "should be c64[4]"}}},
    {"pred[4] compare(v, v), direction=GE, type=TOTALORDER", {{"v, v", "z, z", "cannot have c64"}, {"GE", "GEQ", "unknown direction 'GEQ'"}}},
    {"f32[] select(p, s, s)", {{"(p", "(i", "should be pred[]"}, {"s)", "v)", "operand 2 should be"}}},
    {"f32[4] clamp(s, v, v)", {{"(s", "(m", "operand 0 should be f32[4]"}}},
    {"pred[4] map(v, v), dimensions={0}, to_apply=less", {{"v)", "m)", "operand 1 should be"}, {"v, v", "", "operand 0 is missing"}}},

    {"s32[2,3] iota(), iota_dimension=1", {{"=1", "=2", "names dimension 2 of an array of rank 2"}}},
    {"f32[6,5,4] broadcast(m), dimensions={2,0}", {{"2,0", "0,2", "should be f32[4,5,6]"}, {"2,0", "2,2", "twice"}, {"2,0", "2", "length 2"}}},
    {"f32[2,12] reshape(m)", {{"12", "13", "number of elements"}}},
    {"f32[6,4] transpose(m), dimensions={1,0}", {{"1,0", "1,-1", "dimension -1"}}},
    {"f32[2,2] slice(m), slice={[1:3], [0:6:4]}", {{"0:6", "0:7", "out of range"}, {":4]", ":0]", "must be positive"}, {"1:3", "3:1", "out of range"}}},
    {"f32[] slice(s), slice={}", {}},
    {"f32[4,6] reverse(m), dimensions={1}", {{"{1}", "{2}", "rank 2"}}},
    {"f32[2,6] dynamic-slice(m, i, i), dynamic_slice_sizes={2,6}", {{"{2,6}", "{2,7}", "does not fit"}, {"i, i", "i", "each dimension"}, {"i, i", "s, s", "cannot have f32"}}},
    {"f32[4,6] dynamic-update-slice(m, m, i, i)", {{"m, m", "m, v", "element type and rank"}, {"i, i", "i, n", "should be s32[]"}}},
    {"f32[4,12] concatenate(m, m), dimensions={1}", {{"{1}", "{0}", "should be f32[8,6]"}, {"m)", "v)", "differ in rank"}}},
    {"f32[10,4] pad(m, s), padding=1_2_1x-1_-1", {{"-1_-1", "-4_-4", "removes more"}, {"2_1", "2_-1", "cannot be negative"}, {"2_1", "2_281474976710656", "too large"}, {"=1_", "=9223372036854775807_", "out of range"}}},
    {"f32[] pad(s, s), padding=", {}},
    {"f32[4,3] gather(m, rows), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,3}",
     {{"{1,3}", "{2,3}", "slice size of 1"}, {"{1,3}", "{0,3}", "slice size of 1"}, {"{1,3}", "{1,7}", "does not fit"}, {"dim=1", "dim=3", "out of range"}, {"map={0}", "map={0,1}", "length 1"}, {"offset_dims={1}", "offset_dims={2}", "rank 2"}, {"slice_dims={0}", "slice_dims={1,0}", "rising order"}}},
    {"f32[4] gather(m, rows), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1, slice_sizes={1,1}",
     {{"map={1}", "map={0}", "cannot also be"}, {"indices_batching_dims={0}", "indices_batching_dims={1}", "index vector cannot"}}},
    {"f32[4,6] scatter(m, rows, m), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum",
     {{"inserted_window_dims={0}", "inserted_window_dims={1}", "does not fit"}, {"rows, m", "rows, v", "update's rank"}, {"rows, m", "rows", "an update for each"}, {"sum", "less", "to_apply"}}},
    {"f32[4,6] scatter(m, rows, v), update_window_dims={}, inserted_window_dims={1}, scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0}, index_vector_dim=1, to_apply=sum", {}},

    {"f32[6] reduce(m, s), dimensions={0}, to_apply=sum", {{"{0}", "{1}", "should be f32[4]"}, {"m, s", "m, i", "should be f32[]"}, {"m, s", "m", "initial value"}}},
    {"(f32[], s32[]) reduce(v, n, s, i), dimensions={0}, to_apply=pick", {{"v, n", "v, rows", "should be s32[4]"}}},
    {"f32[3,9] reduce-window(m, s), window={size=2x2 stride=2x1 pad=1_1x0_0 lhs_dilate=1x2 rhs_dilate=1x2}, to_apply=sum", {{"stride=2x1", "stride=2", "length 2"}, {"stride=2", "stride=0", "must be positive"}, {"size=2x2", "size=99999999x99999999", "window is too large"}}},
    {"f32[4] select-and-scatter(v, v, s), window={size=2 pad=0_1}, select=less, scatter=sum", {{" pad=0_1", "", "should be f32[3]"}, {"=less", "=sum", "select computation"}}},
    {"f64[4] dot(m, m), lhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_batch_dims={0}, rhs_contracting_dims={1}", {{"rhs_contracting_dims={1}", "rhs_contracting_dims={0}", "contracting dimensions differ"}, {"rhs_batch_dims={0}", "rhs_batch_dims={}", "length 1"}}},
    {"f32[2,6,3,8] convolution(image, filter), window={size=3x3 stride=2x1 pad=0_0x1_1 rhs_reversal=1x0}, dim_labels=b01f_01io->bf01, feature_group_count=2",
     {{"count=2", "count=1", "input's features"}, {"count=2", "count=0", "must be positive"}, {"size=3x3", "size=3x2", "kernel's size"}, {"bf01", "b01f", "should be f32[2,3,8,6]"}, {"bf01", "bf00", "some order of"}, {"count=2", "count=2, batch_group_count=2", "both"}}},
    {"f32[4,6] sort(m), dimensions={1}, is_stable=true, to_apply=less", {{"{1}", "{}", "length 1"}, {"less", "sum", "-> pred[]"}}},
    {"(f32[4,2], s32[4,2]) topk(m), k=2, largest=false", {{"k=2", "k=7", "last dimension"}}},
    {"(f32[1], s32[1]) topk(v), k=1", {}},
    {"f32[4,6] batch-norm-inference(m, v, v, v, v), epsilon=1e-05, feature_index=0", {{"index=0", "index=1", "should be f32[6]"}}},
    {"(f32[4,6], f32[4], f32[4]) batch-norm-training(m, v, v), epsilon=0.001, feature_index=0", {{"f32[4])", "f32[6])", "result should be"}}},
    {"(f32[4,6], f32[4], f32[4]) batch-norm-grad(m, v, v, v, m), epsilon=0, feature_index=0", {{"v, m", "v, v", "operand 4 should be"}}},

    {"s32[] get-dimension-size(m), dimensions={1}", {{"{1}", "{2}", "rank 2"}}},
    {"s32[4] mulhi(n, n)", {}},
    {"f32[4] zeta(v, v)", {{"v, v", "z, z", "cannot have c64"}}},
    {"f32[4] ragged-dot(m, m, n), lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}",
     {{"m, n", "m, v", "cannot have f32"}, {"m, n", "m, i", "cannot be a scalar"}, {"m, n", "m, rows", "should be s32[1]"}, {"group_dims={0}", "group_dims={1}", "batch or contracting"}, {"ragged_dims={0}", "ragged_dims={}", "length 1"}}},
    {"f32[4,4,4] ragged-dot(m, m, n), lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={1}", {{"ragged_dims={1}", "ragged_dims={1}, rhs_group_dims={0}", "length 0"}}},
    {"c64[4,4] fft(m), fft_type=RFFT, fft_length={4,6}", {{"{4,6}", "{4,7}", "operand 0 should be"}, {"{4,6}", "{}", "1 to 3"}, {"=RFFT", "=FFT", "cannot have f32"}}},
    {"f32[7] fft(z), fft_type=IRFFT, fft_length={7}", {{"{7}", "{8}", "should be c64[5]"}}},
    {"(f32[4], f32[4,4], f32[4,6]) custom-call(m), custom_call_target=\"hlod.Svd\"", {{"[4,6]", "[5,6]", "should be"}, {"(m)", "(v)", "rank of 2"}}},
    {"(f32[4,4], s32[]) custom-call(square), custom_call_target=\"hlod.Cholesky\"", {{"(square)", "(m)", "must be square"}}},
    {"(f32[4,6], s32[4], s32[]) custom-call(m), custom_call_target=\"hlod.Lu\"", {{"s32[4]", "s32[6]", "should be"}}},
    {"(f32[4], f32[4], f32[4], f32[4,6], s32[]) custom-call(v, v, v, m), custom_call_target=\"hlod.TridiagonalSolve\"", {{"v, m", "s, m", "should be f32[4]"}}},
    {"f32[4,4] cholesky(square)", {{"square", "m", "must be square"}}},
    {"f32[4,6] triangular-solve(square, m), left_side=true, lower=true, transpose_a=TRANSPOSE", {{"side=true", "side=false", "should be f32[4,4]"}}},
    {"f32[9] rng(s, s), distribution=rng_normal", {{"s, s", "i, i", "cannot have s32"}, {"s, s", "s, v", "should be f32[]"}}},
    {"(u64[2], u8[3]) rng-bit-generator(key), algorithm=rng_default", {{"key", "n", "state should be"}, {"u8", "pred", "integers or floats"}}},
    {"u64[2] rng-get-and-update-state(), delta=3", {}},
    {"s8[4] stochastic-convert(v, bits)", {{"bits", "n", "should be u32[4]"}, {"s8", "f16", "signed integers"}}},
    {"f32[4,6] custom-call(m), custom_call_target=\"AwsNeuronSoftmax\", backend_config=\"-1\"", {{"-1", "2", "not a dimension"}, {"-1", "x", "should be a number"}}},
    {"f32[2,3,5,4] custom-call(image), backend_config=\"\\\"01\\\"\", custom_call_target=\"ResizeNearest\"", {{"01", "0", "two flags"}, {"(image)", "(m)", "rank 4"}}},
    {"(f32[4], f32[]) custom-call(v, s), custom_call_target=\"xla.sdy.GlobalToLocalShape\"", {{"[4]", "[2]", "split across devices"}}},
    {"(f32[4,6], f32[4]) custom-call(m), custom_call_target=\"Qr\"", {{"f32[4])", "f32[6])", "result should be"}, {"(m)", "(m, m)", "Qr takes 1 operand"}}},

    {"(f32[4], f32[]) all-reduce(v, s), replica_groups={{0},{1,2}}, to_apply=sum", {{"v, s", "v", "one array for each"}, {"sum", "less", "to_apply"}}},
    {"f32[4,12] all-gather(m), replica_groups={{0,1}}, dimensions={1}", {{"0,1", "0,1,2", "group's size"}, {"{0,1}", "{0,1},{2}", "one size"}}},
    {"(f32[2,6], f32[2]) reduce-scatter(m, v), replica_groups={}, dimensions={0}, to_apply=sum", {{"f32[2])", "f32[1])", "group's size"}}},
    {"f32[4,6] all-to-all(m), channel_id=3, replica_groups={{0,1,2}}, dimensions={1}", {{"={1}", "={0}", "must divide"}}},
    {"(f32[4], f32[4]) all-to-all(v, v), replica_groups={{0,1}}", {{"0,1", "0,1,2", "each member"}}},
    {"f32[4] collective-permute(v), source_target_pairs={{0,1},{1,0}}", {{"{1,0}", "{1,1}", "target of only one"}, {"{1,0}", "{1}", "a pair needs"}}},
    {"f32[4] collective-broadcast(v), replica_groups={{1,0}}", {}},
    {"u32[] replica-id()", {{"u32", "s32", "should be u32[]"}}},
    {"u32[] partition-id()", {}},
};
// clang-format on

TEST_CASE("the table has one row for each op, in order") {
  for (size_t i = 0; i < all_ops().size(); ++i) {
    const OpInfo& row = all_ops()[i];
    CAPTURE(row.name);
    CHECK(row.op == static_cast<Op>(i));
    CHECK((op_named(row.name) == row.op) == !has(row.op, internal));
    if (row.scalar) CHECK((has(row.op, elementwise) && arity(*row.scalar) == row.arity));
    if (has(row.op, commutative)) CHECK(row.arity == 2);
  }
  CHECK(all_ops().back().op == Op::rng_state);
}

TEST_CASE("every shape rule beyond the scalar ops has an example") {
  std::set<Op> shown;
  for (const Example& example : kExamples)
    shown.insert(root(read_module(ending_in(example.text))).op);
  for (const OpInfo& row : all_ops()) {
    CAPTURE(row.name);
    CHECK((row.scalar || has(row.op, formula) || has(row.op, internal) || shown.contains(row.op)));
  }
}

TEST_CASE("an instruction survives being written as a proto and as text") {
  for (const Example& example : kExamples) {
    CAPTURE(example.text);
    const Module module = read_canonical(ending_in(example.text));
    for (const std::string& written : {write_proto(module), to_text(module)}) {
      const Module again = read_canonical(written);
      CHECK(root(again).attributes == root(module).attributes);
      CHECK(canonical_digest(again) == canonical_digest(module));
    }
  }
}

TEST_CASE("a broken instruction is refused with its name, its line and the cause") {
  for (const Example& example : kExamples) {
    for (const auto& [from, to, message] : example.breaks) {
      std::string text = example.text;
      text.replace(text.find(from), from.size(), to);
      CAPTURE(text);
      CHECK_THAT(refusal(ending_in(text)),
                 ContainsSubstring("'it' (line 14)") && ContainsSubstring(message));
    }
  }
}

TEST_CASE("a damaged module is refused, or is one that can be written again") {
  std::mt19937 random(1);
  for (const Example& example : kExamples) {
    const std::string text = ending_in(example.text);
    for (const std::string& whole : {text, write_proto(read_canonical(text))}) {
      for (int trial = 0; trial < 100; ++trial) {
        std::string bytes = whole;
        bytes[bytes.size() - 1 - random() % 100] ^= static_cast<char>(1 << random() % 8);
        if (refusal(bytes) != "accepted") continue;
        CAPTURE(example.text, trial);
        CHECK(digest(write_proto(read_module(bytes))) == digest(bytes));
      }
    }
  }
}

}  // namespace
}  // namespace hlod::hlo
