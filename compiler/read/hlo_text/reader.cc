#include "compiler/read/hlo_text/reader.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "compiler/read/hlo_text/annotation_syntax.h"
#include "compiler/read/hlo_text/attribute_syntax.h"
#include "compiler/read/hlo_text/foreign_syntax.h"
#include "compiler/read/hlo_text/literal_syntax.h"
#include "compiler/read/hlo_text/scanner.h"
#include "compiler/read/module_builder.h"
#include "compiler/read/shardy.h"
#include "support/text.h"

namespace hlod::hlo {
namespace {

// These attributes cannot change a result, so they are skipped. Any other unknown attribute is
// refused, since it may be a misspelling of one that matters.
// clang-format off
constexpr std::string_view kIgnoredKeys[] = {
    "async_execution_thread", "backend_config", "channel_id", "constrain_layout",
    "control-predecessors", "conv_kind", "cross_program_prefetch_index", "delta", "domain",
    "frontend_attributes", "indices_are_sorted", "inferred_dimension", "is_composite", "is_stable",
    "kind", "mode", "origin", "original_value", "outer_dimension_partitions",
    "output_to_operand_aliasing", "parameter_replication", "result_accuracy", "sharding",
    "statistics", "unique_indices", "use_global_device_ids",
};
// clang-format on

bool is_ignored(Op op, std::string_view key) {
  return op == Op::custom_call || (op == Op::map && key == "dimensions") ||
         std::ranges::find(kIgnoredKeys, key) != std::end(kIgnoredKeys);
}

using Names = std::pmr::unordered_map<std::string_view, Id>;

/// The computation that is being read.
struct Scope {
  Computation computation;
  std::pmr::monotonic_buffer_resource memory;
  Names names{&memory};
};

class TextReader {
 public:
  TextReader(std::string_view text, int partitions) : scanner_(text), builder_(partitions) {}

  Module read() && {
    if (scanner_.eat_keyword("HloModule")) {
      builder_.name_module(scanner_.name("the module's name"));
      read_module_attributes();
    }
    ComputationId entry = kNone;
    while (!scanner_.at_end()) {
      if (read_frame_table()) continue;
      if (scanner_.eat_keyword("HloModule")) {
        refuse("line {}: a second module begins here, but a file can hold only one",
               scanner_.line());
      }
      if (scanner_.eat_keyword("ENTRY")) {
        if (entry != kNone) refuse("line {}: a module can have only one ENTRY", scanner_.line());
        entry = static_cast<ComputationId>(computations_.size());
      }
      read_computation();
    }
    if (entry == kNone) refuse("no computation is marked ENTRY. Is the text cut off?");
    return std::move(builder_).finish(entry);
  }

 private:
  void read_module_attributes() {
    Grid grid;
    std::string_view frontend_attributes;
    while (scanner_.eat(',')) {
      const std::string_view key = scanner_.name("an attribute");
      scanner_.expect('=');
      if (read_field(key, "replica_count", grid.replicas) ||
          read_field(key, "num_partitions", grid.partitions)) {
        builder_.state_grid(grid);
      } else if (key == "frontend_attributes") {
        frontend_attributes = scanner_.skip_value();
      } else if (key == "input_output_alias" || key == "buffer_donor") {
        for (Donation& each : parse_donations(scanner_)) builder_.donate(std::move(each));
      } else {
        scanner_.skip_value();
      }
    }
    if (builder_.reads_shardings() && !frontend_attributes.empty()) {
      shardy_.add_meshes(parse_frontend_attributes(frontend_attributes));
    }
  }

  void skip_attributes() {
    while (scanner_.eat(',')) {
      scanner_.name("an attribute");
      scanner_.expect('=');
      scanner_.skip_value();
    }
  }

  /// Reads "{key=value ...}". `read_value` returns false for a value that it leaves to be skipped.
  template <class ReadValue>
  void read_record(ReadValue read_value) {
    scanner_.expect('{');
    while (!scanner_.eat('}')) {
      const std::string_view key = scanner_.name("a field");
      scanner_.expect('=');
      if (!read_value(key)) scanner_.skip_value();
      scanner_.eat(',');
    }
  }

  bool read_field(std::string_view key, std::string_view wanted, int64_t& value) {
    if (key == wanted) value = scanner_.integer();
    return key == wanted;
  }

  template <class ReadRow>
  bool read_table(std::string_view title, ReadRow read_row) {
    if (!scanner_.eat_keyword(title)) return false;
    while (scanner_.at_integer()) {
      scanner_.integer();
      read_row();
    }
    return true;
  }

  bool read_frame_table() {
    const auto location = [&] {
      StackFrames::Location& row = frames_.locations.emplace_back();
      read_record([&](std::string_view key) {
        return read_field(key, "file_name_id", row.file_id) || read_field(key, "line", row.line);
      });
    };
    const auto frame = [&] {
      StackFrames::Frame& row = frames_.frames.emplace_back();
      read_record([&](std::string_view key) {
        return read_field(key, "file_location_id", row.location_id) ||
               read_field(key, "parent_frame_id", row.caller_id);
      });
    };
    return read_table("FileNames", [&] { frames_.files.emplace_back(scanner_.string()); }) ||
           read_table("FunctionNames", [&] { scanner_.string(); }) ||
           read_table("FileLocations", location) || read_table("StackFrames", frame);
  }

  void read_metadata() {
    Origin& origin = builder_.origin();
    int64_t line = 0;
    int64_t frame = 0;
    read_record([&](std::string_view key) {
      if (key != "source_file" && key != "op_name") {
        return read_field(key, "source_line", line) || read_field(key, "stack_frame_id", frame);
      }
      (key == "op_name" ? origin.op_name : origin.source_file) = scanner_.string();
      return true;
    });
    origin.source_line = static_cast<int>(line);
    frames_.locate(frame, origin);
  }

  /// Skips a computation's signature, which only repeats the shapes of its parameters and root.
  void skip_signature() {
    if (!scanner_.eat('(')) return;
    scanner_.skip_to_closing_bracket();
    if (!scanner_.eat("->")) scanner_.expected("'->'");
    if (scanner_.eat('(')) return scanner_.skip_to_closing_bracket();
    scanner_.name("a shape");
    scanner_.expect('[');
    scanner_.skip_to_closing_bracket();
    if (eat_layout_brace()) scanner_.skip_to_closing_bracket();
  }

  void read_computation() {
    const int line = scanner_.line();
    const std::string_view name = scanner_.name("a computation");
    skip_signature();
    scanner_.expect('{');
    Scope scope;
    while (!scanner_.eat('}')) read_statement(scope);
    skip_attributes();

    Computation& computation = scope.computation;
    if (computation.size() == 0) refuse("line {}: computation {} is empty", line, in_quotes(name));
    if (computation.root == kNone) computation.root = computation.size() - 1;
    if (!computations_.emplace(name, computations_.size()).second) {
      refuse("line {}: there is already a computation {}", line, in_quotes(name));
    }
    builder_.add(std::move(computation));
  }

  void read_statement(Scope& scope) {
    const int line = scanner_.line();
    const bool is_root = scanner_.eat_keyword("ROOT");
    const std::string_view name = scanner_.name("an instruction or '}'");
    Computation& computation = scope.computation;
    computation.instructions.push_back(builder_.instruction(name, line, [&] {
      scanner_.expect('=');
      Instruction instruction = read_instruction(scope);
      if (!scope.names.emplace(name, computation.size()).second)
        refuse("its name is already taken");
      if (is_root && computation.root != kNone) refuse("its computation already has a ROOT");
      return instruction;
    }));
    if (is_root) computation.root = computation.size() - 1;
  }

  Instruction read_instruction(Scope& scope) {
    Scanner at_shape = scanner_;
    Instruction instruction{.shape = read_shape(0)};
    instruction.op = builder_.op(scanner_.name("an opcode"));
    const Op op = instruction.op;
    scanner_.expect('(');
    if (op == Op::parameter) {
      instruction.attributes.set(Attr::index, {scanner_.integer()});
      scanner_.expect(')');
    } else if (!builder_.is_supported()) {
      scanner_.skip_to_closing_bracket();
    } else if (op == Op::constant) {
      std::vector<std::string> values;
      read_literal(*instruction.shape, values);
      scanner_.expect(')');
      instruction = builder_.constant(instruction.shape, std::move(values), scope.computation);
    } else {
      scanner_.items_until(')', [&] { instruction.operands.push_back(read_operand(scope)); });
    }
    read_attributes(instruction);
    if (builder_.has_unknown_target()) {
      builder_.custom_call().result_layouts = parse_layouts(at_shape.skip_value());
    }
    return instruction;
  }

  /// A layout's brace follows its shape directly. A brace after a blank opens a computation's body
  /// or a constant's elements.
  bool eat_layout_brace() { return scanner_.peek_adjacent() == '{' && scanner_.eat('{'); }

  const Shape* read_shape(int depth) {
    if (!scanner_.eat('(')) return read_array_shape(scanner_.name("a shape"));
    ModuleBuilder::check_tuple_depth(depth);
    std::vector<const Shape*> members;
    scanner_.items_until(')', [&] { members.push_back(read_shape(depth + 1)); });
    return builder_.tuple(std::move(members));
  }

  const Shape* read_array_shape(std::string_view type_name) {
    if (scanner_.peek() != '[') {
      refuse("expected a shape such as f32[2,3], but found {}", in_quotes(type_name));
    }
    scanner_.expect('[');
    const ElementType element = builder_.element_type(type_name);
    numbers_.clear();
    scanner_.items_until(']', [&] {
      const bool is_unbounded = scanner_.eat('?');
      if (is_unbounded || scanner_.eat("<=")) builder_.note_unsupported("dynamic dimensions");
      numbers_.push_back(is_unbounded ? 0 : scanner_.integer());
    });
    const Shape* shape = builder_.array(element, numbers_);
    if (eat_layout_brace()) read_layout(*shape);
    return shape;
  }

  /// Reads a layout after its opening brace: "1,0}", or with tiles and the like, "1,0:T(8,128)}".
  void read_layout(const Shape& shape) {
    numbers_.clear();
    while (scanner_.at_integer()) {
      numbers_.push_back(scanner_.integer());
      scanner_.eat(',');
    }
    const bool has_details = scanner_.eat(':');
    if (!is_row_major(shape.dims, numbers_) || (has_details && scanner_.peek() == 'T')) {
      builder_.note_unusual_layout();
    }
    has_details ? scanner_.skip_to_closing_bracket() : scanner_.expect('}');
  }

  void read_literal(const Shape& shape, std::vector<std::string>& values) {
    if (shape.is_token()) refuse("a constant cannot be a token");
    if (shape.is_array()) return values.push_back(parse_array(scanner_, shape));
    scanner_.expect('(');
    for (size_t i = 0; i < shape.members.size(); ++i) {
      if (i > 0) scanner_.expect(',');
      // XLA prints the shape of each array in a tuple, but its parser does not require it.
      if (Scanner ahead = scanner_; !ahead.alphanumerics().empty() && ahead.peek() == '[') {
        if (read_shape(0) != shape.members[i])
          refuse("the value does not have the constant's shape");
      }
      read_literal(*shape.members[i], values);
    }
    scanner_.expect(')');
  }

  /// Reads an operand's name, which may have its shape before it.
  Id read_operand(const Scope& scope) {
    const Shape* declared = scanner_.peek() == '(' ? read_shape(0) : nullptr;
    std::string_view name = scanner_.name("an operand");
    if (!declared && scanner_.peek() == '[') {
      declared = read_array_shape(name);
      name = scanner_.name("an operand");
    }
    const auto found = scope.names.find(name);
    if (found == scope.names.end()) refuse("operand {} is not defined before it", in_quotes(name));
    const Shape* actual = scope.computation[found->second].shape;
    if (declared && declared != actual && !builder_.awaits()) {
      refuse("operand {} is {}, not {}", in_quotes(name), to_string(*actual), to_string(*declared));
    }
    return found->second;
  }

  ComputationId read_callee() {
    const std::string_view name = scanner_.name("a computation's name");
    const auto found = computations_.find(name);
    if (found == computations_.end())
      refuse("computation {} is not defined before it", in_quotes(name));
    return found->second;
  }

  /// An instruction may have its sharding in both forms, and Shardy's says more.
  void read_sharding(std::string_view key, Instruction& instruction) {
    const std::string_view text = scanner_.skip_value();
    if (key == "frontend_attributes") {
      const ShardingId shardys = shardy_.read(parse_frontend_attributes(text));
      if (shardys != kNone) instruction.sharding = shardys;
    } else if (instruction.sharding == kNone) {
      instruction.sharding = builder_.add_shardings([&] { return parse_shardings(text); });
    }
  }

  void read_attribute(std::string_view key, Instruction& instruction) {
    const Op op = instruction.op;
    const auto rows = spellings(op);
    const auto callees = callee_keys(op);
    if (key == "metadata") {
      read_metadata();
    } else if (builder_.reads_shardings() && (key == "sharding" || key == "frontend_attributes")) {
      read_sharding(key, instruction);
    } else if (const auto row = std::ranges::find(rows, key, &Spelling::key); row != rows.end()) {
      parse_attribute(scanner_, *row, builder_, instruction.attributes);
    } else if (op == Op::conditional && key == kBranchesKey) {
      instruction.calls.clear();
      scanner_.expect('{');
      scanner_.items_until('}', [&] { instruction.calls.push_back(read_callee()); });
    } else if (const auto role = std::ranges::find(callees, key); role != callees.end()) {
      instruction.calls.resize(callees.size(), kNone);
      instruction.calls[role - callees.begin()] = read_callee();
    } else if (op == Op::custom_call &&
               parse_foreign_attribute(scanner_, key, builder_.custom_call())) {
      return;
    } else if (key == "operand_precision" || key == "algorithm") {
      const std::string_view value = scanner_.skip_value();
      const bool is_stated =
          lower_case(value).find("highest") != value.npos || value.starts_with("dot_");
      if (is_stated) builder_.note_precision();
    } else if (!builder_.is_supported() || builder_.awaits() || is_ignored(op, key)) {
      scanner_.skip_value();
    } else {
      refuse("{} has no attribute {}", info(op).name, in_quotes(key));
    }
  }

  void read_attributes(Instruction& instruction) {
    const auto rows = spellings(instruction.op);
    for (const Spelling& row : rows) {
      if (row.fallback.value_or(0) != 0) instruction.attributes.set(row.attr, {*row.fallback});
    }
    while (scanner_.eat(',')) {
      const std::string_view key = scanner_.name("an attribute");
      scanner_.expect('=');
      read_attribute(key, instruction);
    }
    if (scanner_.at_end()) scanner_.expected("'}'");

    for (const Spelling& row : rows) {
      if (row.is_required() && instruction.attributes.list(row.attr).empty()) {
        refuse("the attribute {} is missing", row.key);
      }
    }
    const auto callees = callee_keys(instruction.op);
    if (instruction.calls.empty()) instruction.calls.resize(callees.size(), kNone);
    for (size_t i = 0; i < instruction.calls.size(); ++i) {
      if (instruction.calls[i] == kNone) refuse("the attribute {} is missing", callees[i]);
    }
  }

  Scanner scanner_;
  ModuleBuilder builder_;
  ShardyReader shardy_{builder_};
  StackFrames frames_;
  Names computations_;
  Ints numbers_;  ///< This is reused, to save an allocation for each shape and layout.
};

}  // namespace

Module read_text(std::string_view text, int partitions) {
  return TextReader(text, partitions).read();
}

}  // namespace hlod::hlo
