// The pretty form of each op, in a small language like MLIR's own `assemblyFormat`. A format is a
// list of words with one space between them:
//
//     %              one operand
//     %*             any number of operands, with commas between them
//     $name:syntax   the attribute `name`, written as a row of dialect_attributes.cc says
//     with-a-hyphen  a directive, which is a function in op_directives.cc
//     (? ... )?      an optional group, which is present if the literals at its start are
//     anything else  a literal: punctuation or a keyword
//
// An op that has no pretty form, such as stablehlo.gather, needs no row.

#include <unordered_map>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/text/op_parser.h"

namespace hlod::mlir::text {
namespace {

struct FormatRow {
  std::string_view dialect, mnemonics, format;
};

// clang-format off
constexpr FormatRow kFormats[] = {
    {"builtin", "module", "(? @ $sym_name:name )? keyword-attr-dict plain-region"},
    {"func", "func",      "function-definition"},
    {"func", "call",      "$callee:symbol ( %* ) attr-dict : function-type"},
    {"func", "return",    "attr-dict %* (? : operand-types )?"},
    {"arith", "constant", "constant-value"},

    // MHLO's ops are written like StableHLO's of the same name.
    {"stablehlo",
     "abs cbrt ceil convert cosine count_leading_zeros exp2 exponential exponential_minus_one floor imag "
     "is_finite log log2 log_plus_one logistic negate not popcnt real round_nearest_afz "
     "round_nearest_even rsqrt sign sine sqrt tan tanh uniform_dequantize uniform_quantize",
     "% attr-dict : same-type"},
    {"stablehlo",
     "add and atan2 divide maximum minimum multiply or power remainder shift_left "
     "shift_right_arithmetic shift_right_logical subtract xor",
     "% , % attr-dict : same-type"},
    {"stablehlo",
     "bitcast_convert dynamic_pad dynamic_reshape dynamic_update_slice real_dynamic_slice reshape",
     "%* attr-dict : function-type"},
    {"stablehlo", "create_token partition_id replica_id", "attr-dict : same-type"},
    {"stablehlo", "after_all clamp fma",      "%* attr-dict : same-type"},
    {"stablehlo", "broadcast",                "% , sizes = $broadcast_sizes:integers attr-dict : function-type"},
    {"stablehlo", "broadcast_in_dim",         "% , dims = $broadcast_dimensions:integers attr-dict : function-type"},
    {"stablehlo", "cholesky",                 "% (? , lower = $lower:boolean )? attr-dict : same-type"},
    {"stablehlo", "compare",                  "$comparison_direction:enum , % , % (? , $compare_type:enum )? attr-dict : function-type"},
    {"stablehlo", "complex",                  "% , % attr-dict : complex-type"},
    {"stablehlo", "composite",                "$name:string %* region-list attr-dict : function-type"},
    {"stablehlo", "concatenate",              "%* , dim = $dimension:integer attr-dict : function-type"},
    {"stablehlo", "constant",                 "constant-value"},
    {"stablehlo", "convolution",              "( % , % ) dim_numbers = $dimension_numbers:conv_labels , window = convolution-window attr-dict : function-type"},
    {"stablehlo", "custom_call",              "$call_target_name:symbol ( %* ) attr-dict : function-type"},
    {"stablehlo", "dot",                      "% , % (? , precision = $precision_config:enums )? attr-dict : function-type"},
    {"stablehlo", "dot_general",              "% , % , (? batching_dims = $lhs_batching_dimensions:integers x $rhs_batching_dimensions:integers , )? "
                                              "contracting_dims = $lhs_contracting_dimensions:integers x $rhs_contracting_dimensions:integers "
                                              "(? , precision = $precision_config:enums )? (? , algorithm = $algorithm:hlo.dot_algorithm )? attr-dict : function-type"},
    {"stablehlo", "dynamic_broadcast_in_dim", "% , % , dims = $broadcast_dimensions:integers attr-dict : function-type"},
    {"stablehlo", "dynamic_iota",             "% , dim = $iota_dimension:integer attr-dict : function-type"},
    {"stablehlo", "dynamic_slice",            "%* , sizes = $slice_sizes:integers attr-dict : function-type"},
    {"stablehlo", "einsum unary_einsum",      "%* , config = $einsum_config:string attr-dict : function-type"},
    {"stablehlo", "fft",                      "% , type = $fft_type:enum , length = $fft_length:integers attr-dict : function-type"},
    {"stablehlo", "get_dimension_size",       "% , dim = $dimension:integer attr-dict : function-type"},
    {"stablehlo", "get_tuple_element",        "% [ $index:integer ] attr-dict : function-type"},
    {"stablehlo", "iota",                     "dim = $iota_dimension:integer attr-dict : same-type"},
    {"stablehlo", "optimization_barrier",     "attr-dict pairwise-operands"},
    {"stablehlo", "pad",                      "% , % , low = $edge_padding_low:integers , high = $edge_padding_high:integers , "
                                              "interior = $interior_padding:integers attr-dict : function-type"},
    {"stablehlo", "reduce",                   "reduce-body"},
    {"stablehlo", "reduce_precision",         "% , format = exponent-mantissa attr-dict : same-type"},
    {"stablehlo", "return",                   "%* attr-dict (? : operand-types )?"},
    {"stablehlo", "reverse",                  "% , dims = $dimensions:integers attr-dict : same-type"},
    {"stablehlo", "rng",                      "% , % , % , distribution = $rng_distribution:enum attr-dict : function-type"},
    {"stablehlo", "rng_bit_generator",        "% , algorithm = $rng_algorithm:enum attr-dict : function-type"},
    {"stablehlo", "select",                   "% , % , % attr-dict : select-type"},
    {"stablehlo", "set_dimension_size",       "% , % , dim = $dimension:integer attr-dict : function-type"},
    {"stablehlo", "slice",                    "% slice-ranges attr-dict : function-type"},
    {"stablehlo", "transpose",                "% , dims = $permutation:integers attr-dict : function-type"},
    {"stablehlo", "tuple",                    "%* attr-dict : tuple-type"},
    {"stablehlo", "while",                    "while-body"},

    {"mhlo", "acos acosh add_dependency asin asinh atanh bitcast copy cosh erf mulhi sinh", "%* attr-dict : same-type"},
    {"mhlo", "topk", "( % , k = $k:integer (? , largest = $largest:boolean )? ) attr-dict : arrow-type"},
    {"mhlo", "xla.rng_get_and_update_state", "attr-dict rng-state-type"},

    {"chlo",
     "_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv "
     "erfc is_inf is_neg_inf is_pos_inf lgamma mulhi next_after polygamma sinh square tan zeta",
     "%* attr-dict : arrow-type"},
    {"chlo",
     "broadcast_add broadcast_and broadcast_atan2 broadcast_compare broadcast_complex "
     "broadcast_divide broadcast_maximum broadcast_minimum broadcast_multiply broadcast_next_after "
     "broadcast_or broadcast_polygamma broadcast_power broadcast_remainder broadcast_select "
     "broadcast_shift_left broadcast_shift_right_arithmetic broadcast_shift_right_logical "
     "broadcast_subtract broadcast_xor broadcast_zeta",
     "%* attr-dict : function-type"},
    {"chlo", "constant", "constant-value"},
    {"chlo", "scan",     "scan-body"},
    {"chlo", "top_k",    "( % , k = $k:integer (? , is_stable = $is_stable:boolean )? ) attr-dict : arrow-type"},

    {"sdy", "mesh",                        "$sym_name:symbol = $mesh:sdy.mesh attr-dict"},
    {"sdy", "constant",                    "constant-value"},
    {"sdy", "return",                      "attr-dict %* (? : operand-types )?"},
    {"sdy", "reshard sharding_constraint", "% $sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "sharding_group",              "% group_id = $group_id:integer attr-dict : operand-types"},
    {"sdy", "data_flow_edge",              "% (? sharding = $sharding:sdy.sharding )? attr-dict : same-type"},
    {"sdy", "func_data_flow_edge",         "% attr-dict : same-type"},
    {"sdy", "propagation_barrier",         "% allowed_direction = $allowed_direction:sdy_direction attr-dict : same-type"},
    {"sdy", "manual_computation",          "( %* ) in_shardings = $in_shardings:shardings out_shardings = $out_shardings:shardings "
                                           "manual_axes = $manual_axes:sdy.manual_axes region-with-arguments attr-dict : function-type"},
    {"sdy", "named_computation",           "< $name:string > ( %* ) (? in_shardings = $in_shardings:shardings )? "
                                           "(? out_shardings = $out_shardings:shardings )? region-with-arguments attr-dict : function-type"},
    {"sdy", "all_gather",                  "$gathering_axes:sdy.list_of_axis_ref_lists % out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "all_slice",                   "$slicing_axes:sdy.list_of_axis_ref_lists % out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "all_to_all",                  "$params:sdy.all_to_all_param_list % out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "all_reduce",                  "reduction-op $reduction_axes:sdy.axis_ref_list % out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "reduce_scatter",              "reduction-op $reduce_scatter_axes:sdy.list_of_axis_ref_lists % out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "collective_permute",          "% out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "sharded_to_unreduced",        "$axes:sdy.list_of_axis_ref_lists % out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
    {"sdy", "replicated_to_unreduced",     "$axes:sdy.axis_ref_list % out_sharding = $out_sharding:sdy.sharding attr-dict : same-type"},
};
// clang-format on

/// One word of a format, with its names looked up.
struct Step {
  enum class Kind : uint8_t { literal, operand, operands, attribute, directive, group };

  Kind kind = Kind::literal;
  std::string_view text = {};  ///< The literal, or the attribute's name.
  const AttributeSyntax* syntax = nullptr;
  Directive directive = nullptr;
  std::vector<Step> group = {};
};
using Format = std::vector<Step>;

/// Consumes `words` up to their end, or the end of the group that they are in.
Format compile_format(std::string_view& words) {
  using enum Step::Kind;
  Format format;
  while (!words.empty()) {
    const std::string_view word = take_word(words);
    if (word == ")?") break;
    Step step{literal, word};
    if (word == "(?") {
      step = {.kind = group, .group = compile_format(words)};
    } else if (word.starts_with('%')) {
      step.kind = word == "%" ? operand : operands;
    } else if (const size_t colon = word.find(':'); word.starts_with('$')) {
      step = {attribute, word.substr(1, colon - 1), find_attribute_syntax(word.substr(colon + 1))};
    } else if (word.find('-') != word.npos) {
      step = {.kind = directive, .directive = find_directive(word)};
    }
    if ((step.kind == attribute && !step.syntax) || (step.kind == directive && !step.directive)) {
      fail(Fault::internal, "an op's format has the unknown word {}", word);
    }
    format.push_back(std::move(step));
  }
  return format;
}

/// The rows of kFormats, indexed by the names that ops have in text.
class FormatTable {
 public:
  struct Entry {
    std::string_view name;  ///< The op's full name.
    const Format* format;
  };

  FormatTable() {
    for (auto [dialect, mnemonics, words] : kFormats) {
      const Format* format = &formats_.emplace_back(compile_format(words));
      while (!mnemonics.empty()) {
        const std::string_view mnemonic = take_word(mnemonics);
        const Entry entry = add(dialect, mnemonic, format);
        if (dialect == "stablehlo") add("mhlo", mnemonic, format);
        // These two dialects are the default ones, so their names may be left out.
        if (dialect == "builtin" || dialect == "func") entries_.emplace(mnemonic, entry);
      }
    }
  }

  const Entry* find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
  }

 private:
  Entry add(std::string_view dialect, std::string_view mnemonic, const Format* format) {
    const std::string_view name = names_.emplace_back(fmt::format("{}.{}", dialect, mnemonic));
    return entries_[name] = {name, format};
  }

  std::deque<Format> formats_;
  std::deque<std::string> names_;
  std::unordered_map<std::string_view, Entry> entries_;
};

bool is_present(Scanner ahead, const Format& group) {
  for (const Step& step : group) {
    if (step.kind != Step::Kind::literal) break;
    if (!ahead.eat(step.text)) return false;
  }
  return true;
}

void parse_format(OpParser& parser, OperationState& op, const Format& format) {
  for (const Step& step : format) {
    switch (step.kind) {
      case Step::Kind::literal: parser.scanner.expect(step.text); break;
      case Step::Kind::operand: parser.parse_operand(op); break;
      case Step::Kind::operands: parser.parse_operands(op); break;
      case Step::Kind::directive: step.directive(parser, op); break;
      case Step::Kind::attribute:
        add_flattened(parser, op.attributes, {step.text, parse_attribute(parser, *step.syntax)});
        break;
      case Step::Kind::group:
        if (is_present(parser.scanner, step.group)) parse_format(parser, op, step.group);
        break;
    }
  }
}

}  // namespace

void parse_pretty_operation(OpParser& parser, OperationState& op) {
  static const FormatTable table;
  const Place place = parser.scanner.place();
  const std::string_view name = parser.scanner.keyword("an op");
  const FormatTable::Entry* entry = table.find(name);
  if (!entry) {
    refuse_at(place,
              "hlod does not know the op {}, or it has only a generic form. hlod reads the "
              "dialects stablehlo, chlo, func and sdy",
              hlo::in_quotes(name));
  }
  op.name = entry->name;
  parse_format(parser, op, *entry->format);
}

}  // namespace hlod::mlir::text
