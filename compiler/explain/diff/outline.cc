#include "compiler/explain/diff/outline.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "compiler/read/hlo_text/attribute_syntax.h"
#include "proto/hlox.h"
#include "proto/why_note.h"

namespace hlod::why {
namespace {

using hlo::Op;

/// Below this, compressing costs more time than the bytes are worth.
constexpr size_t kSmallestCompressed = 1024;

uint64_t hash_of_attributes(const hlo::Instruction& instruction) {
  auto hash = static_cast<uint64_t>(instruction.op);
  for (const auto& [attr, values] : instruction.attributes.entries()) {
    hash = mix(mix(hash, static_cast<uint64_t>(attr)), values.size());
    for (const int64_t value : values) hash = mix(hash, value);
  }
  return hash;
}

class Outliner {
 public:
  explicit Outliner(const hlo::Module& module)
      : module_(module), constants_(module.literals.size()) {
    word("");
    for (const hlo::Computation& computation : module.computations) add(computation);
    outline_.set_root(roots_.back());
  }

  Outlined finish() const {
    Outlined result{.family = fmt::format("{:016x}", mix(family_, outline_.root()))};
    Note& note = result.note;
    note.set_version(kNoteVersion);
    Sketch& sketch = *note.mutable_sketch();
    sketch.set_work(work_);
    sketch.mutable_ops()->Add(op_counts_.begin(), op_counts_.end());
    // The top 14 bits are kept, which fit in a varint of two bytes.
    for (const uint64_t digest : arguments_) sketch.add_arguments(digest >> 50);
    for (const uint64_t digest : details_) sketch.add_details(digest >> 50);
    outline_.SerializeToString(note.mutable_outline());
    note.set_is_compressed(note.outline().size() >= kSmallestCompressed);
    if (note.is_compressed()) note.set_outline(compress_module(note.outline()));
    return result;
  }

 private:
  struct KnownOp {
    uint32_t word = 0;
    Role role = Role::work;
  };

  void add(const hlo::Computation& computation) {
    nodes_.clear();
    for (const hlo::Instruction& instruction : computation.instructions) {
      if (instruction.op == Op::parameter && &computation == &module_.entry()) {
        add_argument(instruction);
      } else {
        add_instruction(instruction);
      }
      nodes_.push_back(outline_.ops_size() - 1);
    }
    roots_.push_back(nodes_[computation.root]);
  }

  void add_instruction(const hlo::Instruction& instruction) {
    for (const hlo::Id operand : instruction.operands) add_operand(nodes_[operand]);
    for (const hlo::ComputationId callee : instruction.calls) add_operand(roots_[callee]);
    const uint32_t detail = detail_of(instruction);
    if (detail != 0) fold(details_, details_seen_++, hashes_[detail]);
    add_node(known(instruction.op), instruction.shape, detail, instruction.origin);
  }

  void add_argument(const hlo::Instruction& parameter) {
    const KnownOp argument{word(kArgument), Role::argument};
    const auto add_array = [&](const hlo::Shape* shape, const std::string& number) {
      fold(arguments_, outline_.ops_size(), hash_of(*shape));
      add_node(argument, shape, word(number), parameter.origin);
    };
    const std::string number = std::to_string(parameter.attributes.number(hlo::Attr::index));
    if (!parameter.shape->is_tuple()) return add_array(parameter.shape, number);

    const int first = outline_.ops_size();
    for (const hlo::Shape* leaf : hlo::leaves(parameter.shape)) {
      add_array(leaf, fmt::format("{}[{}]", number, outline_.ops_size() - first));
    }
    for (int leaf = first; leaf < outline_.ops_size(); ++leaf) add_operand(leaf);
    add_node(known(Op::tuple), parameter.shape, 0, parameter.origin);
  }

  void add_operand(int node) {
    const int distance = outline_.ops_size() - node;
    outline_.add_operands(distance);
    family_ = mix(family_, distance);
    ++arity_;
  }

  void add_node(KnownOp op, const hlo::Shape* shape, uint32_t detail, hlo::OriginId origin_id) {
    static const hlo::Origin unknown;
    const hlo::Origin& origin = origin_id == hlo::kNone ? unknown : module_.origins[origin_id];
    const bool has_source = !origin.source_file.empty();
    const bool is_named = op.role == Role::argument || (op.role == Role::constant && !has_source);
    outline_.add_ops(op.word);
    outline_.add_results(position_of(shape));
    outline_.add_details(detail);
    outline_.add_names(is_named ? word(chosen_name(origin.name)) : 0);
    outline_.add_files(has_source ? word(origin.source_file) : 0);
    outline_.add_lines(has_source ? origin.source_line : origin.text_line);
    outline_.add_arities(std::exchange(arity_, 0));

    family_ = mix(family_, hashes_[op.word]);
    ++op_counts_[hashes_[op.word] % op_counts_.size()];
    work_ += op.role == Role::work;
  }

  /// Returns "" for a name that a framework made up, such as "Arg_0.1", "p3.12" or "constant.7".
  static std::string_view chosen_name(std::string_view name) {
    constexpr std::string_view kMadeUp[] = {"",      "Arg",       "arg",     "p",
                                            "param", "parameter", "constant"};
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789._") + 1);
    return std::ranges::count(kMadeUp, stem) > 0 ? "" : without_serial(name);
  }

  uint32_t detail_of(const hlo::Instruction& instruction) {
    if (instruction.attributes.entries().empty()) return 0;
    if (instruction.op == Op::constant) {
      uint32_t& known = constants_[instruction.attributes.number(hlo::Attr::literal)];
      const std::string_view bytes = module_.literal(instruction);
      if (known != 0) return known;
      return known = word(bytes.size() > kLargestKeptConstant ? digest_of_constant(bytes) : bytes);
    }
    const auto [known, is_new] = attributes_.try_emplace(hash_of_attributes(instruction));
    if (is_new) {
      known->second = word(instruction.op == Op::parameter
                               ? std::to_string(instruction.attributes.number(hlo::Attr::index))
                               : hlo::print_attributes(instruction));
    }
    return known->second;
  }

  KnownOp known(Op op) {
    KnownOp& row = ops_[static_cast<uint8_t>(op)];
    if (row.word == 0) row = {word(info(op).name), role_of(info(op).name)};
    return row;
  }

  uint32_t position_of(const hlo::Shape* shape) {
    const auto [known, is_new] = shapes_.try_emplace(shape, outline_.shapes_size());
    if (is_new) {
      Outline::Shape& added = *outline_.add_shapes();
      added.set_element(static_cast<uint32_t>(shape->element));
      added.mutable_dims()->Add(shape->dims.begin(), shape->dims.end());
    }
    return known->second;
  }

  uint32_t word(std::string_view text) {
    const auto [known, is_new] = words_.try_emplace(hash_of(text), outline_.words_size());
    if (is_new) {
      outline_.add_words(text.data(), text.size());
      hashes_.push_back(known->first);
    }
    return known->second;
  }

  template <size_t N>
  static void fold(std::array<uint64_t, N>& buckets, size_t position, uint64_t hash) {
    buckets[position % N] = mix(buckets[position % N], hash);
  }

  const hlo::Module& module_;
  google::protobuf::Arena arena_;
  Outline& outline_ = *google::protobuf::Arena::CreateMessage<Outline>(&arena_);
  std::vector<int> nodes_;  ///< The node of each instruction in the current computation.
  std::vector<int> roots_;  ///< The root node of each computation.
  int arity_ = 0;           ///< Of the node that is being added.

  // A hash collision here can give a wrong explanation, but never a wrong executable.
  std::unordered_map<uint64_t, uint32_t> words_;
  std::unordered_map<uint64_t, uint32_t> attributes_;
  std::unordered_map<const hlo::Shape*, uint32_t> shapes_;
  std::vector<uint64_t> hashes_;     ///< By word.
  std::vector<uint32_t> constants_;  ///< By literal.
  std::array<KnownOp, 256> ops_{};

  uint64_t family_ = 0;
  uint32_t work_ = 0;
  size_t details_seen_ = 0;
  std::array<uint32_t, 32> op_counts_{};
  std::array<uint64_t, 8> arguments_{};
  std::array<uint64_t, 8> details_{};
};

}  // namespace

Role role_of(std::string_view op) {
  if (op == kArgument) return Role::argument;
  switch (hlo::op_named(op).value_or(Op::custom_call)) {
    case Op::constant: return Role::constant;
    case Op::parameter:
    case Op::tuple:
    case Op::get_tuple_element:
    case Op::call:
    case Op::fusion:
    case Op::while_loop:
    case Op::conditional:
    case Op::opt_barrier: return Role::plumbing;
    case Op::broadcast:
    case Op::reshape:
    case Op::convert: return Role::adapter;
    default: return Role::work;
  }
}

uint64_t hash_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t hash_of(const ArrayType& shape) {
  uint64_t hash = mix(0, static_cast<uint64_t>(shape.element));
  for (const int64_t size : shape.dims) hash = mix(hash, size);
  return hash;
}

std::string digest_of_constant(std::string_view bytes) {
  return fmt::format("{:016x}", hash_of(bytes));
}

std::string_view without_serial(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  return last != name.npos && name[last] == '.' ? name.substr(0, last) : name;
}

Outlined outline(const hlo::Module& module) { return Outliner(module).finish(); }

}  // namespace hlod::why
