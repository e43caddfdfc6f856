#pragma once

// Turns a module of StableHLO ops into hlod's IR. The importer walks functions and regions, and
// keeps track of values. What each op becomes is in its row: see ops/rows.h.

#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "compiler/read/mlir/operation.h"
#include "compiler/read/shardy.h"
#include "compiler/read/stablehlo/op_import.h"
#include "compiler/read/stablehlo/types.h"

namespace hlod::stablehlo {

/// A computation that is being made from a region.
///
/// MLIR lets a region use values from around it, and HLO does not. So the op that owns the region
/// passes each such capture in beside the arguments. A constant is repeated instead.
struct Body {
  struct Capture {
    mlir::Value value;
    Id inside;  ///< A parameter that has yet to be numbered.
  };

  int32_t number = 0;
  hlo::Computation computation;
  Ids arguments;  ///< Also parameters that have yet to be numbered.
  std::vector<Capture> captures;
  Ids results;
  /// Each value from outside that the region has used, constant or captured.
  std::unordered_map<mlir::Value, Id> outer_values;
};

class Importer {
 public:
  Importer(const mlir::Operation& module, const mlir::Context& context, hlo::ModuleBuilder builder);

  /// Returns the verified module whose entry is the function `main`, or else the only public one.
  hlo::Module import() &&;

  hlo::ModuleBuilder& builder() { return builder_; }
  hlo::ShardyReader& shardy() { return shardy_; }
  const mlir::Context& context() const { return context_; }
  const mlir::Operation& module() const { return module_; }
  /// The function or mesh of that name at the top of the module. It refuses an unknown name.
  const mlir::Operation& symbol(std::string_view name);

  /// Gives a stand-in for a type that hlod lacks, and notes that against `origin`.
  const Shape* shape(const mlir::Type& type, hlo::OriginId origin) {
    return types_.shape(type, origin);
  }
  /// The instruction in `body` that holds `value`.
  Id value(Body& body, mlir::Value value);

  /// The literal for the elements of a dense attribute. Ops that share the elements share that.
  hlo::LiteralId literal(std::string_view elements, ElementType element);

  /// The function is imported later, and once however often it is called.
  ComputationId function(std::string_view name);

  Body open_body() { return {.number = bodies_++}; }
  Id add_argument(Body& body, const Shape* shape, hlo::OriginId origin);
  /// Adds the ops of a region to `body`, and gives what the region returns.
  Ids inline_region(Body& body, const mlir::Region& region, const Ids& arguments,
                    hlo::OriginId origin);
  /// A new body that has the region's arguments, ops and results.
  Body region(const mlir::Region& region, hlo::OriginId origin);
  /// Makes a computation whose parameters are the body's arguments, which by now must include its
  /// captures. Its result is the body's only result, or else a tuple of them.
  ComputationId finish(Body body, hlo::OriginId origin);

 private:
  struct Symbol {
    const mlir::Operation* op;
    ComputationId computation = hlo::kNone;
  };
  struct Definition {
    const Shape* shape = nullptr;
    int32_t body = hlo::kNone;
    Id id = hlo::kNone;
    /// Set for a constant. The literal holds one element if the constant is a splat.
    hlo::LiteralId literal = hlo::kNone;
    hlo::OriginId origin = hlo::kNone;
  };

  hlo::OriginId add_origin(const mlir::Operation& op);
  void read_symbols();
  Symbol& find_symbol(std::string_view name);
  std::string_view entry_name() const;
  hlo::Computation import_function(const mlir::Operation& function, hlo::OriginId origin);
  hlo::Computation close(Body body, hlo::OriginId origin);
  void import_op(Body& body, const mlir::Operation& op);
  Ids apply_row(OpImport& in);
  void check_types(const Body& body, const Ids& values, auto declared, size_t count,
                   std::string_view role, hlo::OriginId origin);
  void define(Body& body, mlir::Value value, Id id);
  [[noreturn]] void refuse_at(hlo::OriginId origin, const Error& cause) const;

  const mlir::Operation& module_;
  const mlir::Context& context_;
  hlo::ModuleBuilder builder_;
  hlo::ShardyReader shardy_{builder_};
  TypeConverter types_{builder_};
  std::unordered_map<std::string_view, Symbol> symbols_;
  std::map<std::tuple<const char*, size_t, ElementType>, hlo::LiteralId> literals_;
  std::vector<Definition> definitions_;  ///< By value.
  std::deque<hlo::Computation> computations_;
  std::deque<const Symbol*> pending_;  ///< Functions that are called and not yet imported.
  int32_t bodies_ = 0;
  int32_t captures_ = 0;
};

}  // namespace hlod::stablehlo
