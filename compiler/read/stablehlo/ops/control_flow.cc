// Calls, loops, branches, tuples and tokens.

#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/rows.h"

namespace hlod::stablehlo {
namespace {

/// HLO passes one tuple to each computation of a loop or branch. It holds the operands that a
/// loop changes, and then each value that a region captures.
class State {
 public:
  /// The regions take one argument for each item of `changes`. An operand that never changes is
  /// captured like any other value, so that a constant stays one inside the loop.
  State(OpImport& in, std::vector<bool> changes) : in_(in), changes_(std::move(changes)) {
    for (size_t i = 0; i < changes_.size(); ++i) {
      if (changes_[i]) members_.push_back(in.operand(i));
    }
  }

  /// Imports a region. Its captures join the state.
  Body open(size_t region) {
    Importer& importer = in_.importer();
    Body body = importer.open_body();
    Emitter emit = emitter(body);
    // The state's shape is known only after the last region, so close() replaces this one.
    const Id whole = importer.add_argument(body, in_.tuple_shape({}), in_.origin());
    Ids arguments;
    for (size_t i = 0, carried = 0; i < changes_.size(); ++i) {
      arguments.push_back(changes_[i] ? member(emit, whole, carried++)
                                      : importer.value(body, in_.op().operands[i]));
    }
    body.results = importer.inline_region(body, in_.region(region), arguments, in_.origin());

    for (const auto [value, inside] : body.captures) {
      const auto [place, is_new] = places_.try_emplace(value, members_.size());
      if (is_new) members_.push_back(importer.value(in_.body(), value));
      hlo::Instruction& capture = emit.instruction(inside);
      capture.op = Op::get_tuple_element;
      capture.operands = {whole};
      capture.attributes.set(Attr::index, {static_cast<int64_t>(place->second)});
    }
    return body;
  }

  /// Makes a loop's body return the next state, in which the captures are unchanged.
  void return_state(Body& body) {
    Emitter emit = emitter(body);
    Ids next;
    for (size_t i = 0; i < changes_.size(); ++i) {
      if (changes_[i]) next.push_back(body.results[i]);
    }
    while (next.size() < members_.size())
      next.push_back(member(emit, body.arguments[0], next.size()));
    body.results = {emit.tuple(std::move(next))};
  }

  /// The state outside the op. No region may be opened after this.
  Id tuple() { return in_.tuple(members_); }

  ComputationId close(Body body, Id tuple) {
    body.computation.instructions[body.arguments[0]].shape = &in_.shape(tuple);
    return in_.importer().finish(std::move(body), in_.origin());
  }

 private:
  Emitter emitter(Body& body) const { return {in_.builder(), body.computation, in_.origin()}; }

  Id member(Emitter& emit, Id whole, size_t index) const {
    return emit.add(Op::get_tuple_element, &in_.shape(members_[index]), {whole},
                    {{Attr::index, {static_cast<int64_t>(index)}}});
  }

  OpImport& in_;
  std::vector<bool> changes_;
  Ids members_;
  std::unordered_map<mlir::Value, size_t> places_;
};

/// For each operand of a loop, whether its body returns anything but that same argument.
std::vector<bool> find_changes(const OpImport& loop) {
  const mlir::Region& body = loop.region(1);
  const size_t count = loop.operands().size();
  if (body.operation_count == 0 || body.operations().back().operands.size() != count) {
    refuse("its body should return one value for each operand");
  }
  // A loop's shardings are listed by operand, so its state must then have them all, in order.
  if (loop.builder().reads_shardings() &&
      (loop.find("sdy.sharding") || loop.find("mhlo.sharding"))) {
    return std::vector<bool>(count, true);
  }
  std::vector<bool> changes;
  for (const mlir::Value returned : body.operations().back().operands) {
    changes.push_back(returned != body.arguments[static_cast<int32_t>(changes.size())]);
  }
  return changes;
}

Ids import_while(OpImport& in) {
  const std::vector<bool> changes = find_changes(in);
  State state(in, changes);
  Body condition = state.open(0);
  Body body = state.open(1);
  state.return_state(body);
  const Id start = state.tuple();
  const Id loop =
      in.add(Op::while_loop, &in.shape(start), {start}, {},
             {state.close(std::move(condition), start), state.close(std::move(body), start)});
  Ids results = in.operands();
  for (size_t i = 0, carried = 0; i < results.size(); ++i) {
    if (changes[i]) results[i] = in.member(loop, carried++);
  }
  return results;
}

/// Serves both `if` and `case`, which differ only in their selector's type.
Ids import_branches(OpImport& in) {
  in.expect_operands(1);
  Ids operands = in.operands();
  std::vector<ComputationId> branches;
  for (size_t i = 0; i < in.op().regions.size(); ++i) {
    State state(in, {});
    Body branch = state.open(i);
    branches.push_back(state.close(std::move(branch), operands.emplace_back(state.tuple())));
  }
  return in.results(
      in.add(Op::conditional, in.result_shape(), std::move(operands), {}, std::move(branches)));
}

Ids call_function(OpImport& in, std::string_view attribute) {
  const ComputationId callee = in.importer().function(in.text(attribute));
  return in.results(in.add(Op::call, in.result_shape(), in.operands(), {}, {callee}));
}

Ids import_call(OpImport& in) { return call_function(in, "callee"); }

Ids import_composite(OpImport& in) {
  if (std::optional<Ids> results = import_known_composite(in)) return std::move(*results);
  return call_function(in, "decomposition");
}

Ids import_inline(OpImport& in) { return in.inline_region(0, in.operands()); }

/// An asynchronous op runs where it starts. One future may hold several values.
Ids import_async_start(OpImport& in) {
  // The region either declares the operands as its arguments, or uses them directly.
  Ids values = in.inline_region(0, in.region(0).arguments.size == 0 ? Ids{} : in.operands());
  return std::ssize(values) == in.result_count() ? values : Ids{in.tuple(std::move(values))};
}

/// MHLO's form names a function, and its type is a bundle of the operands, results and more.
Ids import_async_call(OpImport& in) {
  const std::string_view name = in.text("called_computation");
  const AttributeReader callee(in.importer().symbol(name).attributes);
  std::vector<const Shape*> results;
  for (const mlir::Type* type :
       callee.attribute("function_type", mlir::Attribute::Kind::type).type->results) {
    results.push_back(in.importer().shape(*type, in.origin()));
  }
  const Shape* shape = results.size() == 1 ? results[0] : in.builder().tuple(results);
  return {in.add(Op::call, shape, in.operands(), {}, {in.importer().function(name)})};
}

Ids import_async_done(OpImport& in) {
  return std::ssize(in.operands()) == in.result_count() ? in.operands() : in.members(in.operand(0));
}

Ids import_barrier(OpImport& in) {
  if (in.operands().size() == 1) return {in.apply(Op::opt_barrier, in.operands())};
  return in.members(in.apply(Op::opt_barrier, {in.tuple(in.operands())}));
}

}  // namespace

std::span<const Row> control_flow_rows() {
  using enum Field::Form;
  // clang-format off
  static const Row rows[] = {
      {"func.call",                      import_call},
      {"stablehlo.composite",            import_composite},
      {"stablehlo.while",                import_while},
      {"stablehlo.if",                   import_branches},
      {"stablehlo.case",                 import_branches},
      {"stablehlo.async_start",          import_async_start},
      {"stablehlo.async_done",           import_async_done},
      {"stablehlo.optimization_barrier", import_barrier},
      {"stablehlo.tuple",                import_directly, Op::tuple},
      {"stablehlo.get_tuple_element",    import_directly, Op::get_tuple_element, {{"index", Attr::index, number}}},
      {"stablehlo.after_all",            import_directly, Op::after_all},
      {"stablehlo.create_token",         import_directly, Op::after_all},

      {"mhlo.fusion",                    import_inline},
      {"mhlo.async_start",               import_async_call},
      {"mhlo.async_update",              import_identity},
      {"mhlo.copy",                      import_identity},
      {"mhlo.domain",                    import_identity},
      {"mhlo.add_dependency",            import_directly, Op::add_dependency},
      // Bytecode that mixes VHLO with other dialects casts between their equal types.
      {"builtin.unrealized_conversion_cast", import_identity},
      {"tensor.cast",                    import_identity},
  };
  // clang-format on
  return rows;
}

}  // namespace hlod::stablehlo
