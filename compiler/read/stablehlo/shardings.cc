// Shardy's ops, as they act on one partition.

#include "compiler/read/stablehlo/constants.h"
#include "compiler/read/stablehlo/rows.h"

namespace hlod::stablehlo {

void import_signature(Importer&, const mlir::Operation&, hlo::Computation&) {}

std::span<const Row> sharding_rows() {
  constexpr auto nothing = [](OpImport&) { return Ids{}; };
  constexpr auto region = [](OpImport& in) { return in.inline_region(0, in.operands()); };
  // clang-format off
  static const Row rows[] = {
      {"sdy.constant",            import_constant},
      {"sdy.sharding_group",      nothing},
      {"sdy.sharding_constraint", import_identity},
      {"sdy.reshard",             import_identity},
      {"sdy.propagation_barrier", import_identity},
      {"sdy.data_flow_edge",      import_identity},
      {"sdy.manual_computation",  region},
      {"sdy.named_computation",   region},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
