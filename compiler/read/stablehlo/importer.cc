#include "compiler/read/stablehlo/importer.h"

#include <algorithm>

#include "compiler/read/element_bits.h"
#include "compiler/read/stablehlo/locations.h"
#include "compiler/read/stablehlo/ops/rows.h"
#include "compiler/read/stablehlo/ops/shardings.h"

namespace hlod::stablehlo {
namespace {

/// A value is passed into every region between its definition and its use, so captures can far
/// outnumber the module's ops.
constexpr int32_t kMaxCaptures = 2'000'000;
/// Bytecode can share one name among all its ops, each of which would hash or copy it.
constexpr size_t kLongestName = 4096;

/// An error that already names its op, so the ops around that one pass it on as it is.
struct LocatedError : Error {
  using Error::Error;
};

bool is_return(const mlir::Operation& op) { return op.name.ends_with(".return"); }

/// Tools that export a program may put its module inside a nameless one.
const mlir::Operation& innermost_module(const mlir::Operation& outer) {
  const mlir::Operation* module = &outer;
  while (module->regions.size() == 1 && module->regions[0].operation_count == 1 &&
         module->regions[0].first_operation->name == "builtin.module") {
    module = module->regions[0].first_operation;
  }
  return *module;
}

/// The literal of a constant, or of the scalar constant that `id` broadcasts.
hlo::LiteralId literal_of(const hlo::Computation& computation, Id id) {
  const hlo::Instruction* source = &computation[id];
  if (source->op == Op::broadcast && source->operands.size() == 1) {
    const hlo::Instruction& scalar = computation[source->operands[0]];
    if (scalar.shape->rank() == 0 && scalar.shape->element == source->shape->element) {
      source = &scalar;
    }
  }
  if (source->op != Op::constant) return hlo::kNone;
  return static_cast<hlo::LiteralId>(source->attributes.number(Attr::literal));
}

}  // namespace

Importer::Importer(const mlir::Operation& module, const mlir::Context& context,
                   hlo::ModuleBuilder builder)
    : module_(innermost_module(module)),
      context_(context),
      builder_(std::move(builder)),
      definitions_(context.value_count()) {}

hlo::Module Importer::import() && {
  const AttributeReader attributes(module_.attributes);
  builder_.name_module(attributes.text("sym_name", ""));
  if (attributes.find("mhlo.num_replicas") || attributes.find("mhlo.num_partitions")) {
    builder_.state_grid(hlo::Grid{attributes.integer("mhlo.num_replicas", 1),
                                  attributes.integer("mhlo.num_partitions", 1)});
  }
  read_symbols();
  if (builder_.reads_shardings()) import_meshes(*this);
  if (const auto functions = only_stack(module_)) builder_.note_only_stack(*functions);

  // A queue keeps the stack shallow, however deep the calls go. ModuleBuilder refuses a cycle.
  const ComputationId entry = function(entry_name());
  for (; !pending_.empty(); pending_.pop_front()) {
    const Symbol& function = *pending_.front();
    const hlo::OriginId origin = add_origin(*function.op);
    try {
      hlo::Computation computation = import_function(*function.op, origin);
      if (function.computation == entry) import_signature(*this, *function.op, computation);
      computations_[function.computation] = std::move(computation);
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      if (!builder_.has_unsupported()) refuse_at(origin, error);
    }
  }
  if (builder_.has_unsupported()) builder_.refuse_unsupported();
  for (hlo::Computation& computation : computations_) builder_.add(std::move(computation));
  return std::move(builder_).finish(entry);
}

void Importer::read_symbols() {
  for (const mlir::Region& region : module_.regions) {
    for (const mlir::Operation& op : region.operations()) {
      const mlir::Attribute* name = mlir::find(op.attributes, "sym_name");
      if (!name) {
        refuse("{}: op {} must be inside a function", to_string(op.place), hlo::in_quotes(op.name));
      }
      if (!symbols_.emplace(name->text, Symbol{&op}).second) {
        refuse("{}: the name {} is already taken", to_string(op.place), hlo::in_quotes(name->text));
      }
    }
  }
}

std::string_view Importer::entry_name() const {
  if (symbols_.contains("main")) return "main";
  std::vector<std::string_view> all, public_ones;
  for (const auto& [name, symbol] : symbols_) {
    if (symbol.op->name != "func.func") continue;
    all.push_back(name);
    const mlir::Attribute* visibility = mlir::find(symbol.op->attributes, "sym_visibility");
    if (!visibility || visibility->text != "private") public_ones.push_back(name);
  }
  if (all.size() == 1) return all.front();
  if (public_ones.size() == 1) return public_ones.front();
  if (all.empty()) refuse("the module has no function");
  refuse("the module has {} public functions and none named 'main', so its entry is unknown",
         public_ones.size());
}

Importer::Symbol& Importer::find_symbol(std::string_view name) {
  if (name.size() > kLongestName)
    refuse("a name is longer than the limit of {} bytes", kLongestName);
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) refuse("the module does not define {}", hlo::in_quotes(name));
  return found->second;
}

const mlir::Operation& Importer::symbol(std::string_view name) { return *find_symbol(name).op; }

ComputationId Importer::function(std::string_view name) {
  Symbol& symbol = find_symbol(name);
  if (symbol.computation != hlo::kNone) return symbol.computation;
  const mlir::Operation& op = *symbol.op;
  if (op.name != "func.func") refuse("{} is not a function", hlo::in_quotes(name));
  if (op.regions.empty() || op.regions[0].operation_count == 0) {
    refuse("the function {} is declared, but has no body", hlo::in_quotes(name));
  }
  symbol.computation = static_cast<ComputationId>(computations_.size());
  computations_.emplace_back();
  pending_.push_back(&symbol);
  return symbol.computation;
}

hlo::LiteralId Importer::literal(std::string_view elements, ElementType element) {
  const auto add = [&] {
    std::string bytes(elements);
    if (element == ElementType::pred) {
      for (char& byte : bytes) byte = static_cast<char>(byte != 0);
    }
    hlo::clear_unused_bits(element, bytes);
    return builder_.add_literal(std::move(bytes));
  };
  if (constexpr size_t kCheapToCopy = 64; elements.size() <= kCheapToCopy) return add();
  const auto [known, is_new] = literals_.try_emplace({elements.data(), elements.size(), element});
  if (is_new) known->second = add();
  return known->second;
}

hlo::OriginId Importer::add_origin(const mlir::Operation& op) {
  hlo::Origin origin{.text_line = static_cast<int>(op.place.line), .byte_offset = op.place.offset};
  if (op.name.ends_with(".constant")) {
    // JAX locates a constant at the call of the whole function. Without that, an explanation of a
    // miss points to the constant's first use, which says more.
    origin.name = "constant";
  } else {
    origin.name =
        op.name.substr(0, 64);  // Each instruction gets a copy, and no real name is longer.
    locate_source(op.location, origin);
  }
  return builder_.add_origin(std::move(origin));
}

void Importer::refuse_at(hlo::OriginId origin, const Error& cause) const {
  throw LocatedError(
      cause.fault(),
      fmt::format("{}: {}", describe(builder_.module().origins[origin]), cause.what()));
}

/// `declared` gives the type that each of `count` values should have.
void Importer::check_types(const Body& body, const Ids& values, auto declared, size_t count,
                           std::string_view role, hlo::OriginId origin) {
  if (values.size() != count) {
    refuse("the number of {}s is {}, but is declared as {}", role, values.size(), count);
  }
  for (size_t i = 0; i < count; ++i) {
    const mlir::Type& type = declared(i);
    const Shape& actual = *body.computation[values[i]].shape;
    if (types_.matches(type, actual)) continue;
    refuse("{} {} is {}, but is declared as {}", role, i, hlo::printable(to_string(actual)),
           hlo::printable(to_string(*shape(type, origin))));
  }
}

hlo::Computation Importer::import_function(const mlir::Operation& function, hlo::OriginId origin) {
  const mlir::Region& region = function.regions[0];
  Body body = open_body();
  for (int32_t i = 0; i < region.arguments.size; ++i) {
    const hlo::OriginId own =
        builder_.add_origin({.name = argument_name(region, i),
                             .text_line = static_cast<int>(function.place.line),
                             .byte_offset = function.place.offset});
    add_argument(body, shape(context_.type_of(region.arguments[i]), own), own);
  }
  body.results = inline_region(body, region, body.arguments, origin);
  if (!body.captures.empty()) refuse("the function uses a value that is defined outside it");

  const mlir::Type& type = *AttributeReader(function.attributes)
                                .attribute("function_type", mlir::Attribute::Kind::type)
                                .type;
  const auto among = [](auto types) {
    return [types](size_t i) -> const mlir::Type& { return *types[i]; };
  };
  check_types(body, body.arguments, among(type.members), type.members.size(), "argument", origin);
  check_types(body, body.results, among(type.results), type.results.size(), "result", origin);
  return close(std::move(body), origin);
}

Id Importer::add_argument(Body& body, const Shape* shape, hlo::OriginId origin) {
  return body.arguments.emplace_back(
      Emitter(builder_, body.computation, origin).add(Op::parameter, shape, {}));
}

Body Importer::region(const mlir::Region& region, hlo::OriginId origin) {
  Body body = open_body();
  for (int32_t i = 0; i < region.arguments.size; ++i) {
    add_argument(body, shape(context_.type_of(region.arguments[i]), origin), origin);
  }
  body.results = inline_region(body, region, body.arguments, origin);
  return body;
}

Ids Importer::inline_region(Body& body, const mlir::Region& region, const Ids& arguments,
                            hlo::OriginId origin) {
  const std::span<const mlir::Operation> ops = region.operations();
  if (ops.empty() || !is_return(ops.back())) refuse("its region does not end in a return");
  const auto declared = [&](size_t i) -> const mlir::Type& {
    return context_.type_of(region.arguments[static_cast<int32_t>(i)]);
  };
  check_types(body, arguments, declared, region.arguments.size, "region argument", origin);
  for (int32_t i = 0; i < region.arguments.size; ++i)
    define(body, region.arguments[i], arguments[i]);

  if (body.computation.instructions.capacity() < ops.size()) {
    body.computation.instructions.reserve(body.computation.size() + ops.size());
  }
  for (const mlir::Operation& op : ops.first(ops.size() - 1)) import_op(body, op);
  Ids results;
  for (const mlir::Value returned : ops.back().operands) results.push_back(value(body, returned));
  return results;
}

hlo::Computation Importer::close(Body body, hlo::OriginId origin) {
  hlo::Computation& computation = body.computation;
  for (size_t i = 0; i < body.arguments.size(); ++i) {
    computation.instructions[body.arguments[i]].attributes.set(Attr::index,
                                                               {static_cast<int64_t>(i)});
  }
  computation.parameters = std::move(body.arguments);
  computation.root = body.results.size() == 1
                         ? body.results[0]
                         : Emitter(builder_, computation, origin).tuple(std::move(body.results));
  return std::move(computation);
}

ComputationId Importer::finish(Body body, hlo::OriginId origin) {
  computations_.push_back(close(std::move(body), origin));
  return static_cast<ComputationId>(computations_.size()) - 1;
}

void Importer::define(Body& body, mlir::Value value, Id id) {
  const hlo::Instruction& instruction = body.computation[id];
  definitions_[value] = {instruction.shape, body.number, id, literal_of(body.computation, id),
                         instruction.origin};
}

Id Importer::value(Body& body, mlir::Value value) {
  const Definition& definition = definitions_[value];
  if (definition.body == body.number) return definition.id;
  if (!definition.shape) refuse("it uses a value that is not defined before it");

  const auto [known, is_new] = body.outer_values.try_emplace(value);
  Id& id = known->second;
  if (!is_new) return id;
  Emitter emit(builder_, body.computation, definition.origin);
  const Shape& shape = *definition.shape;
  if (definition.literal == hlo::kNone) {
    if (++captures_ > kMaxCaptures) {
      body.outer_values.erase(known);
      refuse("regions use more than the limit of {} values from around them", kMaxCaptures);
    }
    id = emit.add(Op::parameter, &shape, {});
    body.captures.push_back({value, id});
    return id;
  }
  const bool is_whole = std::ssize(builder_.module().literals[definition.literal]) == shape.bytes();
  id = emit.add(Op::constant, is_whole ? &shape : emit.array(shape.element, {}), {},
                {{Attr::literal, {definition.literal}}});
  if (!is_whole) id = emit.broadcast(id, shape.dims);
  return id;
}

Ids Importer::apply_row(OpImport& in) {
  const mlir::Operation& op = in.op();
  in.row_ = find_row(op.name);
  if (in.row_) {
    Ids results = in.row_->import(in);
    check_types(
        in.body(), results,
        [&](size_t i) -> const mlir::Type& { return in.result_type(static_cast<int>(i)); },
        op.results.size, "result", in.origin());
    return results;
  }
  if (is_return(op)) refuse("a return must be the last op of its region");
  Ids results = in.unsupported("op " + hlo::in_quotes(op.name));
  // The regions may hold more that is not supported.
  for (const mlir::Region& inner : op.regions) region(inner, in.origin());
  return results;
}

/// Bytecode for VHLO spells an algorithm as separate attributes, whose types are none if it is
/// open.
static bool states_precision(const OpImport& in) {
  const mlir::Attribute* config = in.find("precision_config");
  const auto is_highest = [](const mlir::Attribute* each) { return each->text == "HIGHEST"; };
  if (config && std::ranges::any_of(config->items, is_highest)) return true;
  const mlir::Attribute* algorithm = in.find("algorithm");
  const mlir::Attribute* parts = in.find("num_primitive_operations");
  return (algorithm && algorithm->kind == mlir::Attribute::Kind::dictionary) ||
         (parts && parts->kind == mlir::Attribute::Kind::integer);
}

void Importer::import_op(Body& body, const mlir::Operation& op) {
  OpImport in(*this, body, op, add_origin(op), Ids(op.operands.size()));
  Ids results;
  try {
    std::ranges::transform(op.operands, in.operands_.begin(),
                           [&](mlir::Value operand) { return value(body, operand); });
    results = apply_row(in);
    if (states_precision(in)) builder_.note_precision();
    if (builder_.reads_shardings()) import_op_sharding(in, results);
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    // Stand-ins cause errors of their own. The module is refused for what they stand in for.
    if (!builder_.has_unsupported()) refuse_at(in.origin(), error);
    results = in.stand_ins();
  }
  for (int32_t i = 0; i < op.results.size; ++i) define(body, op.results[i], results[i]);
}

}  // namespace hlod::stablehlo
