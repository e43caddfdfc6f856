#include "compiler/read/module_builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/bounds.h"
#include "compiler/ir/call_sites.h"
#include "compiler/ir/custom_calls.h"
#include "compiler/ir/order.h"
#include "compiler/ir/replicas.h"
#include "compiler/ir/verifier.h"

namespace hlod::hlo {
namespace {

// What XLA has and hlod lacks, as opposed to what is misspelt.
// clang-format off
constexpr std::string_view kUnsupportedOps[] = {
    "dynamic-reshape", "infeed", "outfeed", "ragged-all-to-all", "recv", "scaled-dot", "scan",
    "send", "set-dimension-size", "trace", "tuple-select",
};
constexpr std::pair<int64_t, std::string_view> kUnsupportedTypes[] = {
    {14, "opaque"}, {34, "buffer"},
};
// clang-format on

bool drop_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

template <class T>
const T* by_id(const std::vector<T>& table, int64_t id) {
  return id >= 1 && id <= std::ssize(table) ? &table[id - 1] : nullptr;
}

void number_parameters(const Module& module, Computation& computation) {
  const auto count = std::ranges::count(computation.instructions, Op::parameter, &Instruction::op);
  computation.parameters.assign(count, kNone);
  for (Id id = 0; id < computation.size(); ++id) {
    if (computation[id].op != Op::parameter) continue;
    const int64_t number = computation[id].attributes.number(Attr::index);
    if (number < 0 || number >= count || computation.parameters[number] != kNone) {
      refuse(
          "{} is parameter {}, but its computation's parameters must be numbered 0 to {}, once "
          "each",
          describe(module, computation[id]), number, count - 1);
    }
    computation.parameters[number] = id;
  }
}

/// Frameworks pass the number of partitions beside a module, and not in it. If such a module looks
/// written for several, then taking its partition-id for 0 would be a guess.
void refuse_unknown_partitions(const Module& module) {
  const Instruction* asks = nullptr;
  const Instruction* spans = nullptr;
  for (const Computation& computation : module.computations) {
    for (const Instruction& in : computation.instructions) {
      if (!asks && in.op == Op::partition_id) asks = &in;
      if (spans || !is_collective(in.op)) continue;
      const auto names_a_peer = [&](Attr ids) {
        return std::ranges::any_of(in.attributes.list(ids), [](int64_t id) { return id > 0; });
      };
      const IdKind kind = id_kind(in.op, in.attributes);
      if ((kind == IdKind::device || kind == IdKind::partition) &&
          (names_a_peer(Attr::group_members) || names_a_peer(Attr::source_targets))) {
        spans = &in;
      }
    }
  }
  if (!asks || !spans) return;
  refuse(
      "{} asks for its partition and {} spans several devices, but the module does not say how "
      "many partitions it has. Pass it as text, with num_partitions=N on its HloModule line",
      describe(module, *asks), describe(module, *spans));
}

/// With one partition, a device and a whole replica are both just a replica.
void drop_needless_channels(Module& module) {
  for (Computation& computation : module.computations) {
    for (Instruction& in : computation.instructions) {
      if (!is_collective(in.op) || id_kind(in.op, in.attributes) == IdKind::partition) continue;
      in.attributes.set(Attr::across_partitions, {});
      in.attributes.set(Attr::device_ids, {});
    }
  }
}

}  // namespace

void StackFrames::locate(int64_t frame_id, Origin& origin) const {
  constexpr size_t kLongestPath = 200;  // Every instruction gets a copy.
  constexpr int kMostFrames = 32;
  const Location* location = nullptr;
  const std::string* file = nullptr;
  const Frame* frame = by_id(frames, frame_id);
  for (int depth = 0; frame && depth < kMostFrames; ++depth) {
    const Location* at = by_id(locations, frame->location_id);
    const std::string* in = at ? by_id(files, at->file_id) : nullptr;
    if (!in) break;
    const bool is_own = is_users_file(*in);
    if (is_own || !file) std::tie(location, file) = std::pair(at, in);
    if (is_own) break;
    // Text counts callers from one higher than protos do. The first frame, which has none, tells.
    const uint64_t caller = static_cast<uint64_t>(frame->caller_id) - frames.front().caller_id;
    frame = by_id(frames, static_cast<int64_t>(caller));
  }
  if (!file) return;
  origin.source_file = file->substr(file->size() - std::min(file->size(), kLongestPath));
  origin.source_line = static_cast<int>(location->line);
}

bool StackFrames::is_one_stack() const {
  for (int64_t i = 0; i < std::ssize(frames); ++i) {
    if (frames[i].caller_id != i) return false;
  }
  return true;
}

bool is_row_major(IntSpan dims, IntSpan minor_to_major) {
  int64_t previous = std::ssize(dims);
  for (const int64_t d : minor_to_major) {
    if (d < 0 || d >= std::ssize(dims)) return false;
    if (dims[d] == 1) continue;
    if (d >= previous) return false;
    previous = d;
  }
  return true;
}

OriginId ModuleBuilder::add_origin(Origin origin) {
  module_.origins.push_back(std::move(origin));
  notes_.emplace_back();
  return static_cast<OriginId>(notes_.size()) - 1;
}

LiteralId ModuleBuilder::add_literal(std::string elements) {
  module_.literals.emplace_back(std::move(elements));
  return static_cast<LiteralId>(module_.literals.size()) - 1;
}

void ModuleBuilder::note_only_stack(std::span<const std::string_view> functions) {
  // JAX leaves its own frames out, so a call of its library has only the stack of that call. So has
  // a user's function of one line, but that function is on the stack and gave the module its name.
  constexpr std::string_view kPrefix = "jit_";
  if (!module_.name.starts_with(kPrefix)) return;
  const std::string_view name = std::string_view(module_.name).substr(kPrefix.size());
  module_.is_library_call = std::ranges::none_of(functions, [&](std::string_view function) {
    function.remove_prefix(function.rfind('.') + 1);
    return name == (function == "<lambda>" ? "_lambda" : function);
  });
}

bool ModuleBuilder::reads_shardings() const {
  const int64_t stated = grid_.value_or(Grid()).partitions;
  return asked_partitions_ > 1 || (stated > 1 && stated <= kMostReplicas);
}

ShardingId ModuleBuilder::add_shardings(const std::function<Shardings()>& read) {
  Shardings shardings;
  try {
    shardings = read();
  } catch (const Error& error) {
    shardings = {{.kind = Sharding::Kind::unreadable, .problem = error.what()}};
  }
  module_.shardings.push_back(std::move(shardings));
  return static_cast<ShardingId>(module_.shardings.size()) - 1;
}

void ModuleBuilder::note_unsupported(const std::string& what) {
  note_unsupported(what, static_cast<OriginId>(notes_.size()) - 1);
}

void ModuleBuilder::note_unsupported(const std::string& what, OriginId origin) {
  notes_[origin].unsupported = true;
  auto& uses = unsupported_.try_emplace(what, Uses{origin, origin, 1}).first->second;
  if (std::exchange(uses.last, origin) != origin) ++uses.count;
}

Op ModuleBuilder::op(std::string_view opcode) {
  if (const auto known = op_named(opcode)) return *known;
  if (opcode == "bitcast") {
    notes_.back().is_bitcast = true;
    return Op::reshape;
  }
  // An asynchronous op is spelt as the name of what it wraps, with a suffix.
  std::string_view name = opcode;
  const bool starts = drop_suffix(name, "-start");
  const bool updates = !starts && drop_suffix(name, "-update");
  if (starts || updates || drop_suffix(name, "-done")) {
    if (const auto wrapped = name == "async" ? Op::fusion : op_named(name)) {
      notes_.back().awaits = !starts;
      notes_.back().in_flight = updates || (starts && wrapped != Op::all_reduce);
      return starts ? *wrapped : Op::copy;
    }
  }
  if (std::ranges::find(kUnsupportedOps, name) == std::end(kUnsupportedOps)) {
    refuse("unknown opcode {}", in_quotes(opcode));
  }
  note_unsupported("op " + in_quotes(opcode));
  return Op::tuple;
}

ElementType ModuleBuilder::element_type(std::string_view name) {
  if (const auto known = type_named(name); known && known != ElementType::tuple) return *known;
  for (const auto& [number, lacking] : kUnsupportedTypes) {
    if (name == lacking) return element_type(number);
  }
  refuse("unknown element type {}", in_quotes(name));
}

ElementType ModuleBuilder::element_type(int64_t number) {
  if (const auto known = type_numbered(number)) return *known;
  for (const auto& [lacking, name] : kUnsupportedTypes) {
    if (number != lacking) continue;
    note_unsupported("element type " + in_quotes(name));
    return ElementType::u8;
  }
  refuse("unknown element type number {}", number);
}

const Shape* ModuleBuilder::array(ElementType element, IntSpan dims) {
  if (dims.size() > kMaxRank) refuse("rank {} is above the limit of {}", dims.size(), kMaxRank);
  const Shape* shape = module_.shapes.array(element, dims);
  if (shape->is_token() && !dims.empty()) refuse("a token cannot have dimensions");
  if (std::ranges::any_of(dims, [](int64_t size) { return size < 0; })) {
    refuse("{} has a negative size", to_string(*shape));
  }
  if (!fits_size_limit(element, dims)) {
    refuse("{} is too large: the limit is {} TiB", to_string(*shape), kMaxSize >> 40);
  }
  return shape;
}

void ModuleBuilder::check_tuple_depth(int depth) {
  if (depth >= kMaxTupleDepth) refuse("tuples nest deeper than the limit of {}", kMaxTupleDepth);
}

const Shape* ModuleBuilder::tuple(std::vector<const Shape*> members) {
  return module_.shapes.tuple(std::move(members));
}

int64_t ModuleBuilder::word(const Spelling& attribute, std::string_view text) {
  if (const auto value = word_value(attribute.attr, text)) return *value;
  if (attribute.attr != Attr::target) refuse("unknown {} {}", attribute.key, in_quotes(text));
  notes_.back().unknown_target = true;
  call_.target = text;
  return 0;
}

Instruction ModuleBuilder::constant(const Shape* shape, std::vector<std::string> values,
                                    Computation& computation) {
  std::span rest(values);
  return take_apart(shape, rest, computation);
}

Instruction ModuleBuilder::take_apart(const Shape* shape, std::span<std::string>& values,
                                      Computation& computation) {
  Instruction result{.op = shape->is_token() ? Op::after_all : Op::tuple,
                     .shape = shape,
                     .origin = static_cast<OriginId>(notes_.size()) - 1};
  for (const Shape* member : shape->members) {
    computation.instructions.push_back(take_apart(member, values, computation));
    result.operands.push_back(computation.size() - 1);
  }
  if (shape->is_array()) {
    result.op = Op::constant;
    result.attributes.set(Attr::literal, {add_literal(std::move(values.front()))});
    values = values.subspan(1);
  }
  return result;
}

/// Gives an instruction that has just been read its one form.
void ModuleBuilder::settle(Instruction& instruction) {
  Attributes& attributes = instruction.attributes;
  if (notes_.back().in_flight) {
    if (instruction.shape->members.size() < 2)
      refuse("its shape should be (operands, result, ...)");
    instruction.shape = instruction.shape->members[1];
  }
  if (awaits() || instruction.op == Op::custom_call) instruction.calls.clear();
  if (instruction.op == Op::custom_call) settle_custom_call(instruction);
  const bool has_channel = attributes.number(Attr::across_partitions) > 0;
  attributes.set(Attr::across_partitions, has_channel ? Ints{1} : Ints{});
}

void ModuleBuilder::settle_custom_call(Instruction& instruction) {
  StatedCall call = std::exchange(call_, {});
  if (!has_unknown_target()) {
    return instruction.attributes.set(
        Attr::config, parse_config(custom_call_of(instruction).config, call.config));
  }
  if (const auto what = why_not_foreign(call)) return note_unsupported(*what);
  if (notes_.back().in_flight) {
    return note_unsupported("asynchronous custom call " + in_quotes(call.target));
  }
  instruction.op = Op::foreign_call;
  waiting_calls_.emplace(instruction.origin, std::move(call));
}

Attributes ModuleBuilder::foreign_call(const StatedCall& call, const Computation& computation,
                                       const Ids& operands, const Shape& result) {
  std::vector<const Shape*> shapes;
  for (const Id operand : operands) shapes.push_back(computation[operand].shape);
  return read_foreign_call(call, shapes, result, attribute_bytes_left_);
}

/// Settles what depends on an instruction's operands.
void ModuleBuilder::normalize(Instruction& instruction, const Computation& computation) {
  // A module that has stand-ins is refused anyway, and their shapes could cause false errors.
  if (const auto waiting = waiting_calls_.extract(instruction.origin);
      waiting && !has_unsupported()) {
    try {
      instruction.attributes =
          foreign_call(waiting.mapped(), computation, instruction.operands, *instruction.shape);
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", describe(instruction), error.what());
    }
  }
  if (instruction.operands.empty()) return;
  const Instruction& operand = computation[instruction.operands.front()];
  if (instruction.op == Op::compare && (instruction.attributes.number(Attr::total_order) != 1 ||
                                        !is_float(operand.shape->element))) {
    instruction.attributes.set(Attr::total_order, {});
  }
  if (const Notes& notes = notes_[instruction.origin];
      notes.is_bitcast && (notes.unusual_layout || notes_[operand.origin].unusual_layout ||
                           instruction.shape->element != operand.shape->element)) {
    note_unsupported("op 'bitcast', unless it is a plain reshape", instruction.origin);
  }
}

void ModuleBuilder::add(Computation computation) {
  bool is_ordered = true;
  for (Id id = 0; id < computation.size(); ++id) {
    normalize(computation.instructions[id], computation);
    for (const Id operand : computation[id].operands) is_ordered &= operand < id;
  }
  if (!is_ordered) {
    Ids all(computation.size());
    std::iota(all.begin(), all.end(), 0);
    order_instructions(module_, computation, all);
  }
  number_parameters(module_, computation);
  module_.computations.push_back(std::move(computation));
}

void ModuleBuilder::refuse_unsupported() const {
  constexpr int kMostListed = 50;
  std::string list;
  int listed = 0;
  for (const auto& [what, uses] : unsupported_) {
    if (listed > 0) list += "; ";
    if (++listed > kMostListed) {
      list += fmt::format("and {} more kinds", unsupported_.size() - kMostListed);
      break;
    }
    list += fmt::format("{}, in {}", what, hlo::describe(module_.origins[uses.first]));
    if (uses.count > 1) list += fmt::format(" and {} more", uses.count - 1);
  }
  refuse("not supported: {}", list);
}

Module ModuleBuilder::finish(ComputationId entry) && {
  if (!unsupported_.empty()) refuse_unsupported();
  order_computations(module_, entry);
  if (!grid_) refuse_unknown_partitions(module_);
  if (grid_ && grid_->partitions > 1) {
    module_.grid = *grid_;
  } else {
    drop_needless_channels(module_);
  }
  verify(module_);
  return std::move(module_);
}

}  // namespace hlod::hlo
