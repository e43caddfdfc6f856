#include "compiler/read/hlo_proto/reader.h"

#include <algorithm>
#include <climits>
#include <optional>
#include <unordered_map>
#include <utility>

#include "compiler/read/hlo_proto/annotation_fields.h"
#include "compiler/read/hlo_proto/fields.h"
#include "compiler/read/hlo_proto/foreign_fields.h"
#include "compiler/read/hlo_proto/literals.h"
#include "compiler/read/hlo_proto/outlines.h"
#include "compiler/read/hlo_proto/wire.h"
#include "compiler/read/shardy.h"

namespace hlod::hlo {
namespace {

constexpr int kHighestPrecision = 2;

namespace pb = hlo_proto;

/// Maps a proto's ids, which may be any numbers, to positions in a list.
class Positions {
 public:
  /// Each item has an id and a name.
  template <class Item>
  explicit Positions(const std::vector<Item>& items) {
    by_id_.reserve(items.size());
    for (const Item& item : items) by_id_.emplace_back(item.id, by_id_.size());
    if (!std::ranges::is_sorted(by_id_)) std::ranges::sort(by_id_);
    const auto twin = std::ranges::adjacent_find(by_id_, {}, &Entry::first);
    if (twin == by_id_.end()) return;
    refuse("the id {} of {} is already taken", twin->first, in_quotes(items[twin[1].second].name));
  }

  std::optional<Id> find(int64_t id) const {
    if (by_id_.empty()) return std::nullopt;
    // Ids usually count up by one, so the offset from the first id is tried before a search.
    const uint64_t guess = static_cast<uint64_t>(id) - by_id_.front().first;
    if (guess < by_id_.size() && by_id_[guess].first == id) return by_id_[guess].second;
    const auto found = std::ranges::lower_bound(by_id_, id, {}, &Entry::first);
    if (found == by_id_.end() || found->first != id) return std::nullopt;
    return found->second;
  }

 private:
  using Entry = std::pair<int64_t, Id>;
  std::vector<Entry> by_id_;
};

IntSpan as_span(const google::protobuf::RepeatedField<int64_t>& items) {
  return {items.empty() ? nullptr : items.data(), static_cast<size_t>(items.size())};
}

class ProtoReader {
 public:
  ProtoReader(const ModuleOutline& module, int partitions)
      : module_(module), computations_(module.computations), builder_(partitions) {}

  Module read() && {
    builder_.name_module(module_.name);
    builder_.state_grid(module_.grid);
    if (builder_.reads_shardings()) {
      shardy_.add_meshes(read_frontend_attributes(module_.frontend_attributes));
    }
    if (module_.frames.is_one_stack()) builder_.note_only_stack(module_.frames.functions);
    for (Donation& each : read_donations(module_.aliases, module_.donors)) {
      builder_.donate(std::move(each));
    }
    const ComputationId entry = find_entry();
    for (const ComputationOutline& each : module_.computations) read_computation(each);
    return std::move(builder_).finish(entry);
  }

 private:
  /// The parsed fields of an InstructionOutline's `form`. A model has few distinct forms, so each
  /// is parsed once.
  struct ParsedForm {
    Instruction instruction;
    std::vector<std::string> values;  ///< The elements, if this is a constant.
    bool has_unusual_layout = false;
  };

  ComputationId find_entry() const {
    // The entry's id comes late in a file, so an id of 0 may only mean that the file is cut off.
    const bool by_name = module_.entry_id == 0 && !module_.entry_name.empty();
    for (ComputationId id = 0; id < std::ssize(module_.computations); ++id) {
      const ComputationOutline& candidate = module_.computations[id];
      if (by_name ? candidate.name == module_.entry_name : candidate.id == module_.entry_id) {
        return id;
      }
    }
    refuse("the proto has no entry computation: it is cut off, or is not an HloModuleProto");
  }

  void read_computation(const ComputationOutline& message) {
    struct Links {
      int64_t id;
      std::string_view name;
      size_t first_operand, operands;
    };
    std::vector<Links> links;
    Ints operand_ids;  // An operand may come after its user.
    Computation computation;
    links.reserve(message.instructions.size());
    computation.instructions.resize(message.instructions.size());
    for (const std::string_view bytes : message.instructions) {
      outline_.read(bytes);
      Instruction read = builder_.instruction(outline_.name, 0,
                                              [&] { return read_instruction(bytes, computation); });
      computation.instructions[links.size()] = std::move(read);
      links.push_back(
          {outline_.id, outline_.name, operand_ids.size(), outline_.operand_ids.size()});
      operand_ids.insert(operand_ids.end(), outline_.operand_ids.begin(),
                         outline_.operand_ids.end());
    }
    const Positions positions(links);
    for (size_t i = 0; i < links.size(); ++i) {
      const IntSpan own = IntSpan(operand_ids).subspan(links[i].first_operand, links[i].operands);
      link(computation.instructions[i], own, positions);
    }
    const std::optional<Id> root = positions.find(message.root_id);
    if (!root) refuse("computation {} has no root", in_quotes(message.name));
    computation.root = *root;
    builder_.add(std::move(computation));
  }

  void link(Instruction& user, IntSpan operand_ids, const Positions& positions) const {
    user.operands.reserve(operand_ids.size());
    for (const int64_t id : operand_ids) {
      const std::optional<Id> operand = positions.find(id);
      if (!operand) refuse("{}: there is no operand with the id {}", builder_.describe(user), id);
      user.operands.push_back(*operand);
    }
  }

  Instruction read_instruction(std::string_view bytes, Computation& computation) {
    builder_.origin().op_name = outline_.op_name;
    builder_.origin().source_file = outline_.source_file;
    builder_.origin().source_line = outline_.source_line;
    module_.frames.locate(outline_.frame_id, builder_.origin());

    auto [result, values, has_unusual_layout] = parse_cached(bytes);
    if (has_unusual_layout) builder_.note_unusual_layout();
    if (result.op == Op::constant && builder_.is_supported()) {
      Instruction constant = builder_.constant(result.shape, std::move(values), computation);
      constant.sharding = result.sharding;
      return constant;
    }
    for (const int64_t id : outline_.callee_ids) {
      const std::optional<Id> callee = computations_.find(id);
      if (!callee) refuse("there is no computation with the id {}", id);
      result.calls.push_back(*callee);
    }
    // A proto lists the body before the condition.
    if (result.op == Op::while_loop) std::ranges::reverse(result.calls);
    return std::move(result);
  }

  ParsedForm parse_cached(std::string_view bytes) {
    constexpr size_t kMostParsedForms = 1 << 14;
    if (const auto known = parsed_forms_.find(outline_.form); known != parsed_forms_.end()) {
      return known->second;
    }
    ParsedForm parsed = parse(outline_.form.empty() ? bytes : outline_.form);
    if (!outline_.form.empty() && builder_.is_ordinary() &&
        parsed_forms_.size() < kMostParsedForms) {
      parsed_forms_.emplace(outline_.form, parsed);
    }
    return parsed;
  }

  ParsedForm parse(std::string_view bytes) {
    std::vector<std::string_view> literal;
    std::string others;
    const bool is_whole = wire::for_each_field(bytes, [&](const wire::Field& field) {
      if (field.tag == wire::bytes_tag(pb::Instruction::kLiteralFieldNumber)) {
        literal.push_back(field.bytes);
      } else {
        others += field.whole;
      }
    });
    if (!is_whole || !message_.ParseFromString(others)) refuse_damaged();
    ParsedForm parsed{
        {.op = builder_.op(message_.opcode()), .shape = read_shape(message_.shape(), 0)}};
    Instruction& result = parsed.instruction;
    const pb::Layout& layout = message_.shape().layout();
    parsed.has_unusual_layout = !layout.tiles().empty() ||
                                !is_row_major(result.shape->dims, as_span(layout.minor_to_major()));
    if (result.op == Op::constant && builder_.is_supported()) {
      read_literal(literal, *result.shape, parsed.values);
    } else {
      result.attributes = read_attributes(result.op, message_, builder_);
    }
    if (result.op == Op::custom_call && message_.has_config_payload()) {
      builder_.note_config(payload(message_.config_payload()));
    }
    if (const pb::Precision& precision = message_.precision();
        precision.algorithm() != 0 || std::ranges::count(precision.operands(), kHighestPrecision)) {
      builder_.note_precision();
    }
    if (builder_.has_unknown_target()) read_foreign_fields(message_, builder_.custom_call());
    if (builder_.reads_shardings()) result.sharding = read_sharding();
    return parsed;
  }

  std::string_view payload(const pb::Payload& message) {
    if (message.source_case() != pb::Payload::kIndex) return message.value();
    if (message.index() < 0 || message.index() >= std::ssize(module_.payloads)) {
      refuse("its backend_config is payload {}, which the module lacks", message.index());
    }
    const std::string_view bytes = module_.payloads[message.index()];
    spend_attribute_bytes(std::ssize(bytes), payload_bytes_left_);
    return bytes;
  }

  /// An instruction may have its sharding in both forms, and Shardy's says more.
  ShardingId read_sharding() {
    const ShardingId shardys =
        shardy_.read(read_frontend_attributes(message_.frontend_attributes()));
    if (shardys != kNone || !message_.has_sharding()) return shardys;
    return builder_.add_shardings([&] { return read_shardings(message_.sharding()); });
  }

  const Shape* read_shape(const pb::Shape& message, int depth) {
    const ElementType element = builder_.element_type(message.element_type());
    if (element == ElementType::tuple) {
      ModuleBuilder::check_tuple_depth(depth);
      std::vector<const Shape*> members;
      for (const pb::Shape& member : message.members()) {
        members.push_back(read_shape(member, depth + 1));
      }
      return builder_.tuple(std::move(members));
    }
    if (std::ranges::count(message.is_dynamic(), true) > 0) {
      builder_.note_unsupported("dynamic dimensions");
      return builder_.array(element, {});
    }
    return builder_.array(element, as_span(message.dims()));
  }

  const ModuleOutline& module_;
  const Positions computations_;
  InstructionOutline outline_;  // This outlines the instruction that is being read.
  pb::Instruction message_;
  std::unordered_map<std::string, ParsedForm> parsed_forms_;  // The key is a form.
  int64_t payload_bytes_left_ = kMaxForeignAttributeBytes;    // Each use of a payload copies it.
  ModuleBuilder builder_;
  ShardyReader shardy_{builder_};
};

/// Returns the module in an HloProto, or `bytes` if they are a module already. Field 1 is a name in
/// a module, but the whole module in an HloProto. They can be told apart because a module holds the
/// tag of its `computations`, a control character that no name has.
std::string_view unwrapped(std::string_view bytes) {
  constexpr uint32_t kFirstFieldTag = 0x0a;
  constexpr char kComputationsTag = 0x1a;
  wire::CodedInputStream stream = wire::stream_of(bytes);
  uint32_t length = 0;
  if (stream.ReadTag() != kFirstFieldTag || !stream.ReadVarint32(&length)) return bytes;
  const std::string_view field = bytes.substr(stream.CurrentPosition(), length);
  const bool is_module = field.size() == length && field.find(kComputationsTag) != field.npos;
  return is_module ? field : bytes;
}

}  // namespace

Module read_proto(std::string_view bytes, int partitions) {
  if (bytes.size() > INT_MAX) refuse("the module is larger than a proto's limit of 2 GiB");
  const ModuleOutline module(unwrapped(bytes));
  return ProtoReader(module, partitions).read();
}

}  // namespace hlod::hlo
