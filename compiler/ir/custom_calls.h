// The custom calls that hlod implements. A custom call is HLO's way to name an op that it lacks.
#pragma once

#include <span>
#include <string_view>

#include "compiler/ir/module.h"

namespace hlod::hlo {

/// What a custom call does. Several names may be of one kind.
// clang-format off
enum class CustomCallKind : uint8_t {
  identity, cholesky, lu, tridiagonal_solve, qr, householder_product, eigh, svd, top_k,
  resize_nearest, resize_nearest_grad, gelu, gelu_backward, softmax, softmax_backward, arg_max,
  attention, attention_backward, shard, assemble, host_call, host_effect,
};
// clang-format on

/// What a custom call's backend_config holds.
enum class Config : uint8_t { ignored, number, numbers, two_flags };

/// One row of the table of custom calls in custom_calls.cc.
struct CustomCall {
  std::string_view name;
  CustomCallKind kind;
  int arity;
  Config config;
  void (*shape_rule)(const Check&);
};

/// Returns the name of every custom call. An instruction's Attr::target is an index into this list.
std::span<const std::string_view> custom_call_names();
const CustomCall& custom_call_of(const Instruction& call);
/// Returns the value of Attr::target for the first custom call of this kind.
int64_t custom_call_number(CustomCallKind kind);

/// Parses a backend_config into the value of Attr::config. The result is empty if the text does not
/// have the expected form.
Ints parse_config(Config config, std::string_view text);

/// The configuration of a call of CustomCallKind::shard or CustomCallKind::assemble.
Tiling tiling_of(const Instruction& call);

bool is_host_call(const Instruction& instruction);
bool calls_host(const Module& module);

/// Returns, for each computation, the instructions that must run even if their results are unused.
/// Those are the calls to the host that have side effects, and the instructions that contain one.
std::vector<Ids> find_effects(const Module& module);

}  // namespace hlod::hlo
