#include "compiler/ir/ops.h"

#include <unordered_map>

#include "compiler/ir/shape_rules/rules.h"

namespace hlod::hlo {
namespace {

using namespace rules;
using S = ScalarOp;

constexpr int kN = OpInfo::kVariadic;
constexpr int kSymmetric = elementwise | commutative;
constexpr int kFormula = elementwise | formula;

// clang-format off
constexpr OpInfo kOps[] = {
    {Op::parameter,              "parameter",              0,  0,           parameter},
    {Op::constant,               "constant",               0,  0,           constant},
    {Op::tuple,                  "tuple",                  kN, 0,           tuple},
    {Op::get_tuple_element,      "get-tuple-element",      1,  0,           get_tuple_element},
    {Op::call,                   "call",                   kN, 0,           call},
    {Op::fusion,                 "fusion",                 kN, 0,           call},
    {Op::while_loop,             "while",                  1,  0,           while_loop},
    {Op::conditional,            "conditional",            kN, 0,           conditional},
    {Op::copy,                   "copy",                   1,  0,           identity},
    {Op::opt_barrier,            "opt-barrier",            1,  0,           identity},
    {Op::after_all,              "after-all",              kN, 0,           after_all},
    {Op::add_dependency,         "add-dependency",         2,  0,           identity},
    {Op::domain,                 "domain",                 1,  0,           identity},
    {Op::custom_call,            "custom-call",            kN, 0,           custom_call},
    {Op::get_dimension_size,     "get-dimension-size",     1,  0,           get_dimension_size},

    {Op::abs,                    "abs",                    1,  elementwise, real_of<kSigned | kInexact>, S::abs},
    {Op::negate,                 "negate",                 1,  elementwise, same<kNumber>,               S::negate},
    {Op::sign,                   "sign",                   1,  elementwise, same<kSigned | kInexact>,    S::sign},
    {Op::bit_not,                "not",                    1,  elementwise, same<kPred | kInteger>,      S::bit_not},
    {Op::popcnt,                 "popcnt",                 1,  elementwise, same<kInteger>,              S::popcount},
    {Op::count_leading_zeros,    "count-leading-zeros",    1,  elementwise, same<kInteger>,              S::count_leading_zeros},
    {Op::is_finite,              "is-finite",              1,  elementwise, is_finite,                   S::is_finite},
    {Op::floor,                  "floor",                  1,  elementwise, same<kFloat>,                S::floor},
    {Op::ceil,                   "ceil",                   1,  elementwise, same<kFloat>,                S::ceil},
    {Op::round_nearest_afz,      "round-nearest-afz",      1,  elementwise, same<kFloat>,                S::round_away},
    {Op::round_nearest_even,     "round-nearest-even",     1,  elementwise, same<kFloat>,                S::round_even},
    {Op::real,                   "real",                   1,  elementwise, real_of<kInexact>,           S::real},
    {Op::imag,                   "imag",                   1,  elementwise, real_of<kInexact>,           S::imag},
    {Op::sqrt,                   "sqrt",                   1,  elementwise, same<kInexact>,              S::sqrt},
    {Op::rsqrt,                  "rsqrt",                  1,  elementwise, same<kInexact>,              S::rsqrt},
    {Op::cbrt,                   "cbrt",                   1,  elementwise, same<kFloat>,                S::cbrt},
    {Op::exponential,            "exponential",            1,  elementwise, same<kInexact>,              S::exp},
    {Op::exponential_minus_one,  "exponential-minus-one",  1,  elementwise, same<kInexact>,              S::expm1},
    {Op::log,                    "log",                    1,  elementwise, same<kInexact>,              S::log},
    {Op::log_plus_one,           "log-plus-one",           1,  elementwise, same<kInexact>,              S::log1p},
    {Op::logistic,               "logistic",               1,  elementwise, same<kInexact>,              S::logistic},
    {Op::tanh,                   "tanh",                   1,  elementwise, same<kInexact>,              S::tanh},
    {Op::erf,                    "erf",                    1,  elementwise, same<kFloat>,                S::erf},
    {Op::sine,                   "sine",                   1,  elementwise, same<kInexact>,              S::sin},
    {Op::cosine,                 "cosine",                 1,  elementwise, same<kInexact>,              S::cos},
    {Op::tan,                    "tan",                    1,  elementwise, same<kInexact>,              S::tan},
    {Op::asin,                   "asin",                   1,  elementwise, same<kInexact>,              S::asin},
    {Op::acos,                   "acos",                   1,  elementwise, same<kInexact>,              S::acos},
    {Op::sinh,                   "sinh",                   1,  elementwise, same<kInexact>,              S::sinh},
    {Op::cosh,                   "cosh",                   1,  elementwise, same<kInexact>,              S::cosh},
    {Op::asinh,                  "asinh",                  1,  elementwise, same<kInexact>,              S::asinh},
    {Op::acosh,                  "acosh",                  1,  elementwise, same<kInexact>,              S::acosh},
    {Op::atanh,                  "atanh",                  1,  elementwise, same<kInexact>,              S::atanh},
    {Op::convert,                "convert",                1,  elementwise, convert,                     S::convert},
    {Op::bitcast_convert,        "bitcast-convert",        1,  0,           bitcast_convert},
    {Op::reduce_precision,       "reduce-precision",       1,  elementwise, reduce_precision},
    {Op::add,                    "add",                    2,  kSymmetric,  same<kAny>,                  S::add},
    {Op::subtract,               "subtract",               2,  elementwise, same<kNumber>,               S::subtract},
    {Op::multiply,               "multiply",               2,  kSymmetric,  same<kAny>,                  S::multiply},
    {Op::mulhi,                  "mulhi",                  2,  kFormula,    same<kInteger>},
    {Op::divide,                 "divide",                 2,  elementwise, same<kNumber>,               S::divide},
    {Op::remainder,              "remainder",              2,  elementwise, same<kInteger | kFloat>,     S::remainder},
    {Op::maximum,                "maximum",                2,  kSymmetric,  same<kOrdered>,              S::maximum},
    {Op::minimum,                "minimum",                2,  kSymmetric,  same<kOrdered>,              S::minimum},
    {Op::power,                  "power",                  2,  elementwise, same<kNumber>,               S::power},
    {Op::atan2,                  "atan2",                  2,  elementwise, same<kInexact>,              S::atan2},
    {Op::complex,                "complex",                2,  elementwise, complex,                     S::complex},
    {Op::bit_and,                "and",                    2,  kSymmetric,  same<kPred | kInteger>,      S::bit_and},
    {Op::bit_or,                 "or",                     2,  kSymmetric,  same<kPred | kInteger>,      S::bit_or},
    {Op::bit_xor,                "xor",                    2,  kSymmetric,  same<kPred | kInteger>,      S::bit_xor},
    {Op::shift_left,             "shift-left",             2,  elementwise, same<kInteger>,              S::shift_left},
    {Op::shift_right_logical,    "shift-right-logical",    2,  elementwise, same<kInteger>,              S::shift_right_logical},
    {Op::shift_right_arithmetic, "shift-right-arithmetic", 2,  elementwise, same<kInteger>,              S::shift_right_arithmetic},
    {Op::compare,                "compare",                2,  elementwise, compare},
    {Op::select,                 "select",                 3,  elementwise, select,                      S::select},
    {Op::clamp,                  "clamp",                  3,  elementwise, clamp},
    {Op::fma,                    "fma",                    3,  elementwise, same<kFloat>,                S::fused_multiply_add},
    {Op::map,                    "map",                    kN, 0,           map},

    {Op::exp2,                   "exp2",                   1,  kFormula,    same<kInexact>},
    {Op::log2,                   "log2",                   1,  kFormula,    same<kInexact>},
    {Op::atan,                   "atan",                   1,  kFormula,    same<kInexact>},
    {Op::square,                 "square",                 1,  kFormula,    same<kNumber>},
    {Op::erfc,                   "erfc",                   1,  kFormula,    same<kFloat>},
    {Op::erf_inv,                "erf-inv",                1,  kFormula,    same<kFloat>},
    {Op::bessel_i1e,             "bessel-i1e",             1,  kFormula,    same<kFloat>},
    {Op::lgamma,                 "lgamma",                 1,  kFormula,    same<kFloat>},
    {Op::digamma,                "digamma",                1,  kFormula,    same<kFloat>},
    {Op::polygamma,              "polygamma",              2,  kFormula,    same<kFloat>},
    {Op::zeta,                   "zeta",                   2,  kFormula,    same<kFloat>},
    {Op::next_after,             "next-after",             2,  kFormula,    same<kFloat>},

    {Op::iota,                   "iota",                   0,  0,           iota},
    {Op::broadcast,              "broadcast",              1,  view,        broadcast},
    {Op::reshape,                "reshape",                1,  view,        reshape},
    {Op::transpose,              "transpose",              1,  view,        transpose},
    {Op::slice,                  "slice",                  1,  view,        slice},
    {Op::reverse,                "reverse",                1,  view,        reverse},
    {Op::dynamic_slice,          "dynamic-slice",          kN, view,        dynamic_slice},
    {Op::gather,                 "gather",                 2,  view,        gather},
    {Op::concatenate,            "concatenate",            kN, 0,           concatenate},
    {Op::pad,                    "pad",                    2,  0,           pad},
    {Op::dynamic_update_slice,   "dynamic-update-slice",   kN, 0,           dynamic_update_slice},
    {Op::scatter,                "scatter",                kN, 0,           scatter},

    {Op::reduce,                 "reduce",                 kN, 0,           reduce},
    {Op::reduce_window,          "reduce-window",          kN, 0,           reduce_window},
    {Op::select_and_scatter,     "select-and-scatter",     3,  0,           select_and_scatter},
    {Op::dot,                    "dot",                    2,  0,           dot},
    {Op::ragged_dot,             "ragged-dot",             3,  0,           ragged_dot},
    {Op::convolution,            "convolution",            2,  0,           convolution},
    {Op::sort,                   "sort",                   kN, 0,           sort},
    {Op::topk,                   "topk",                   1,  0,           topk},
    {Op::batch_norm_inference,   "batch-norm-inference",   5,  0,           batch_norm_inference},
    {Op::batch_norm_training,    "batch-norm-training",    3,  0,           batch_norm_training},
    {Op::batch_norm_grad,        "batch-norm-grad",        5,  0,           batch_norm_grad},

    {Op::fft,                    "fft",                    1,  0,           fft},
    {Op::cholesky,               "cholesky",               1,  0,           cholesky},
    {Op::triangular_solve,       "triangular-solve",       2,  0,           triangular_solve},

    {Op::rng,                    "rng",                    2,  0,           rng},
    {Op::rng_bit_generator,      "rng-bit-generator",      1,  0,           rng_bit_generator},
    {Op::rng_get_and_update_state, "rng-get-and-update-state", 0,  0,           rng_get_and_update_state},
    {Op::stochastic_convert,     "stochastic-convert",     2,  0,           stochastic_convert},

    {Op::all_reduce,             "all-reduce",             kN, 0,           all_reduce},
    {Op::all_gather,             "all-gather",             kN, 0,           all_gather},
    {Op::reduce_scatter,         "reduce-scatter",         kN, 0,           reduce_scatter},
    {Op::all_to_all,             "all-to-all",             kN, 0,           all_to_all},
    {Op::collective_permute,     "collective-permute",     kN, 0,           collective_permute},
    {Op::collective_broadcast,   "collective-broadcast",   kN, 0,           collective_broadcast},
    {Op::replica_id,             "replica-id",             0,  0,           device_id},
    {Op::partition_id,           "partition-id",           0,  0,           device_id},

    {Op::foreign_call,           "custom-call",            kN, internal,    foreign_call},
    {Op::exchange,               "exchange",               1,  internal,    exchange},
    {Op::rng_state,              "rng-state",              0,  internal,    rng_state},
};
// clang-format on

}  // namespace

std::span<const OpInfo> all_ops() { return kOps; }

const OpInfo& info(Op op) { return kOps[static_cast<int>(op)]; }

std::optional<Op> op_named(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, Op> ops;
    for (const OpInfo& row : kOps) {
      if ((row.traits & internal) == 0) ops.emplace(row.name, row.op);
    }
    return ops;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hlod::hlo
