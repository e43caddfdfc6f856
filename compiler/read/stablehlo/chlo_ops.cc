// Ops of the CHLO dialect, which frameworks use for what StableHLO has no single op for.

#include "compiler/read/stablehlo/rows.h"

namespace hlod::stablehlo {

std::optional<Ids> import_known_composite(OpImport& composite) {
  const std::string_view name = composite.text("name");
  if (!name.starts_with("chlo.")) return std::nullopt;
  return composite.import_as(name, composite.dictionary("composite_attributes"));
}

std::span<const Row> chlo_rows() {
  constexpr auto top_k = [](OpImport& in) {
    return *in.import_as("mhlo.topk", in.op().attributes);
  };
  constexpr auto square = [](OpImport& in) {
    return Ids{in.apply(Op::multiply, {in.operand(0), in.operand(0)})};
  };
  // clang-format off
  static const Row rows[] = {
      {"chlo.acos",   import_directly, Op::acos},
      {"chlo.acosh",  import_directly, Op::acosh},
      {"chlo.asin",   import_directly, Op::asin},
      {"chlo.asinh",  import_directly, Op::asinh},
      {"chlo.atanh",  import_directly, Op::atanh},
      {"chlo.cosh",   import_directly, Op::cosh},
      {"chlo.erf",    import_directly, Op::erf},
      {"chlo.mulhi",  import_directly, Op::mulhi},
      {"chlo.sinh",   import_directly, Op::sinh},
      {"chlo.tan",    import_directly, Op::tan},
      {"chlo.square", square},
      {"chlo.top_k",  top_k},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
