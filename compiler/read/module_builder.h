#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/ir/spelling.h"
#include "compiler/read/foreign_calls.h"
#include "support/error.h"

namespace hlod::hlo {

/// The tables through which newer modules give source locations. Ids count from 1.
struct StackFrames {
  struct Location {
    int64_t file_id = 0;
    int64_t line = 0;
  };
  struct Frame {
    int64_t location_id = 0;
    int64_t caller_id = 0;
  };
  std::vector<std::string> files;
  std::vector<std::string_view> functions;
  std::vector<Location> locations;
  std::vector<Frame> frames;

  /// Gives the innermost line that is the user's own, or else the innermost of an installed
  /// package. Real modules hold ids that lead nowhere. Those leave `origin` as it is.
  void locate(int64_t frame_id, Origin& origin) const;
  /// Whether a proto's frames form a single call stack.
  bool is_one_stack() const;
};

/// Named texts that a framework attaches to a module or an instruction. Shardy's shardings are
/// some.
using FrontendAttributes = std::map<std::string, std::string, std::less<>>;

/// Whether a layout keeps an array's elements in row-major order. An empty one does.
bool is_row_major(IntSpan dims, IntSpan minor_to_major);

/// What the two readers share, so that a module means the same as text and as a proto.
///
/// What hlod does not support is noted, and replaced by a stand-in so that reading can go on.
/// finish() then refuses all of it at once.
class ModuleBuilder {
 public:
  /// If the caller gives more than one partition, that overrides what the module states.
  explicit ModuleBuilder(int partitions = 0) : asked_partitions_(partitions) {
    state_grid(std::nullopt);
  }

  /// Calls `read` to make one instruction, and names that instruction in any refusal.
  template <class Read>
  Instruction instruction(std::string_view name, int text_line, Read read) {
    const OriginId id = add_origin({std::string(name), text_line});
    try {
      Instruction result = read();
      result.origin = id;
      settle(result);
      return result;
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", hlo::describe(origin()), error.what());
    }
  }

  void note_precision() { module_.states_precision = true; }
  void name_module(std::string_view name) { module_.name = name; }
  void state_grid(std::optional<Grid> grid) {
    grid_ = asked_partitions_ > 1 ? Grid{.partitions = asked_partitions_} : grid;
  }
  void donate(Donation donation) { module_.donations.push_back(std::move(donation)); }
  void set_formats(std::vector<Format> parameters, std::vector<Format> results) {
    module_.parameter_formats = std::move(parameters);
    module_.result_formats = std::move(results);
  }
  /// Says that all source locations lie on one call stack, which has these functions. Call it after
  /// name_module().
  void note_only_stack(std::span<const std::string_view> functions);

  /// Shardings matter only among several partitions, so readers skip them unless this holds. It
  /// depends on state_grid().
  bool reads_shardings() const;
  /// Keeps what `read` gives. If that refuses, an unreadable sharding is kept in its place.
  ShardingId add_shardings(const std::function<Shardings()>& read);
  void set_result_sharding(ShardingId id) { module_.result_sharding = id; }

  std::string describe(const Instruction& read) const { return hlo::describe(module_, read); }

  // These serve the instruction that is being read.
  Origin& origin() { return module_.origins.back(); }
  void note_unsupported(const std::string& what);
  bool is_supported() const { return !notes_.back().unsupported; }
  /// Nothing has been noted of it that its op, shape and attributes do not say.
  bool is_ordinary() const { return notes_.back() == Notes{} && call_.config.empty(); }
  /// Its result is not laid out in row-major order. Only a bitcast can tell.
  void note_unusual_layout() { notes_.back().unusual_layout = true; }
  /// A custom call's backend_config, which cannot be parsed before its target is known.
  void note_config(std::string_view text) { call_.config = text; }
  /// Whether it is a custom call whose target hlod does not implement.
  bool has_unknown_target() const { return notes_.back().unknown_target; }
  /// The rest of what it says as a custom call, which matters only if its target is unknown.
  StatedCall& custom_call() { return call_; }
  /// An asynchronous op runs where it starts, and what awaits it becomes a copy.
  Op op(std::string_view opcode);
  bool awaits() const { return notes_.back().awaits; }
  ElementType element_type(std::string_view name);
  ElementType element_type(int64_t number);
  const Shape* array(ElementType element, IntSpan dims);
  /// Readers call this on their way into a tuple, with 0 for the outermost.
  static void check_tuple_depth(int depth);
  const Shape* tuple(std::vector<const Shape*> members);
  int64_t word(const Spelling& attribute, std::string_view text);
  /// A constant with the given elements for each of its shape's leaves. For a tuple, that is a
  /// tuple of constants, which are appended to `computation`.
  Instruction constant(const Shape* shape, std::vector<std::string> values,
                       Computation& computation);

  // These serve a reader that makes several instructions of one op.
  const Module& module() const { return module_; }
  OriginId add_origin(Origin origin);
  LiteralId add_literal(std::string elements);
  /// Returns the attributes of a foreign call, or refuses what is wrong with it.
  Attributes foreign_call(const StatedCall& call, const Computation& computation,
                          const Ids& operands, const Shape& result);
  void note_unsupported(const std::string& what, OriginId origin);
  bool has_unsupported() const { return !unsupported_.empty(); }
  /// Lists all that has been noted as unsupported.
  void refuse_unsupported() const;

  /// Takes instructions in any order, with `parameters` yet to be filled in.
  void add(Computation computation);
  /// Returns the verified module. Computations are numbered in the order they were added.
  Module finish(ComputationId entry) &&;

 private:
  struct Notes {
    bool unsupported = false;
    bool unusual_layout = false;
    bool is_bitcast = false;
    bool unknown_target = false;
    bool awaits = false;
    bool in_flight = false;  ///< Its shape is (operands, result, context...).

    bool operator==(const Notes&) const = default;
  };
  struct Uses {
    OriginId first, last;
    int count;
  };

  Instruction take_apart(const Shape* shape, std::span<std::string>& values,
                         Computation& computation);
  void settle(Instruction& instruction);
  void settle_custom_call(Instruction& instruction);
  void normalize(Instruction& instruction, const Computation& computation);

  Module module_;
  int asked_partitions_;
  std::optional<Grid> grid_;
  StatedCall call_;
  /// Foreign calls wait here for the shapes of their operands, which a proto may give later.
  std::map<OriginId, StatedCall> waiting_calls_;
  int64_t attribute_bytes_left_ = kMaxForeignAttributeBytes;
  std::vector<Notes> notes_;  ///< By OriginId.
  std::map<std::string, Uses> unsupported_;
};

}  // namespace hlod::hlo
