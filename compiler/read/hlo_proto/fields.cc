#include "compiler/read/hlo_proto/fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace hlod::hlo {
namespace {

using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;
using Fields = std::vector<const Field*>;

/// The descriptors of the proto field that a Spelling names.
struct Path {
  Fields messages, leaves;
};

Path resolve(std::string_view spelt) {
  Path path;
  const auto* type = hlo_proto::Instruction::descriptor();
  while (!spelt.empty()) {
    const size_t end = std::min(spelt.find_first_of(". "), spelt.size());
    const Field* field = type->FindFieldByName(std::string(spelt.substr(0, end)));
    if (!field) fail(Fault::internal, "hlo.proto has no field {}", spelt);
    if (field->message_type()) type = field->message_type();
    (field->message_type() ? path.messages : path.leaves).push_back(field);
    spelt.remove_prefix(std::min(end + 1, spelt.size()));
  }
  return path;
}

/// Returns a path for each row of spellings(op).
const std::vector<Path>& paths(Op op) {
  static const auto by_op = [] {
    std::vector<std::vector<Path>> table;
    for (const OpInfo& row : all_ops()) {
      table.emplace_back();
      for (const Spelling& spelling : spellings(row.op)) {
        table.back().push_back(resolve(spelling.field));
      }
    }
    return table;
  }();
  return by_op[static_cast<int>(op)];
}

int64_t get_scalar(const Message& message, const Field* field) {
  const auto* access = message.GetReflection();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_BOOL: return access->GetBool(message, field);
    case Field::CPPTYPE_INT32: return access->GetInt32(message, field);
    case Field::CPPTYPE_FLOAT: return std::bit_cast<uint32_t>(access->GetFloat(message, field));
    default: return access->GetInt64(message, field);
  }
}

void set_scalar(Message* message, const Field* field, int64_t value) {
  const auto* access = message->GetReflection();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_BOOL: return access->SetBool(message, field, value != 0);
    case Field::CPPTYPE_INT32: return access->SetInt32(message, field, static_cast<int32_t>(value));
    case Field::CPPTYPE_FLOAT:
      return access->SetFloat(message, field, std::bit_cast<float>(static_cast<uint32_t>(value)));
    default: return access->SetInt64(message, field, value);
  }
}

void get(const Message& message, const Path& path, size_t depth, Ints& values) {
  const auto* access = message.GetReflection();
  if (depth < path.messages.size()) {
    const Field* field = path.messages[depth];
    if (!field->is_repeated())
      return get(access->GetMessage(message, field), path, depth + 1, values);
    for (int i = 0, count = access->FieldSize(message, field); i < count; ++i) {
      get(access->GetRepeatedMessage(message, field, i), path, depth + 1, values);
    }
    return;
  }
  for (const Field* field : path.leaves) {
    if (!field->is_repeated()) {
      values.push_back(get_scalar(message, field));
      continue;
    }
    for (int i = 0, count = access->FieldSize(message, field); i < count; ++i) {
      values.push_back(access->GetRepeatedInt64(message, field, i));
    }
  }
}

void set(Message* message, const Path& path, size_t depth, IntSpan values) {
  const auto* access = message->GetReflection();
  if (depth < path.messages.size()) {
    const Field* field = path.messages[depth];
    if (!field->is_repeated())
      return set(access->MutableMessage(message, field), path, depth + 1, values);
    const size_t width = path.leaves.size();
    for (int i = 0; i * width < values.size(); ++i) {
      if (i == access->FieldSize(*message, field)) access->AddMessage(message, field);
      set(access->MutableRepeatedMessage(message, field, i), path, depth + 1,
          values.subspan(i * width, width));
    }
    return;
  }
  // At most one leaf is repeated. It takes the items that the others leave.
  const size_t repeats = values.size() + 1 - path.leaves.size();
  auto value = values.begin();
  for (const Field* field : path.leaves) {
    if (!field->is_repeated()) {
      set_scalar(message, field, *value++);
      continue;
    }
    for (size_t i = 0; i < repeats; ++i) access->AddInt64(message, field, *value++);
  }
}

bool is_text(const Path& path) { return path.leaves.front()->cpp_type() == Field::CPPTYPE_STRING; }

Ints read_values(const Spelling& spelling, const Path& path, const Message& message,
                 ModuleBuilder& builder) {
  if (is_text(path)) {
    const std::string word = message.GetReflection()->GetString(message, path.leaves.front());
    return {word.empty() && spelling.fallback ? *spelling.fallback : builder.word(spelling, word)};
  }
  Ints values;
  get(message, path, 0, values);
  if (spelling.syntax == Syntax::word &&
      (values[0] < 0 || values[0] >= std::ssize(words(spelling.attr)))) {
    refuse("unknown {} number {}", spelling.key, values[0]);
  }
  return values;
}

}  // namespace

Attributes read_attributes(Op op, const hlo_proto::Instruction& message, ModuleBuilder& builder) {
  Attributes attributes;
  auto next_path = paths(op).begin();
  for (const Spelling& spelling : spellings(op)) {
    const Path& path = *next_path++;
    if (spelling.syntax == Syntax::groups) {
      set_groups(attributes, read_groups(message));
    } else if (spelling.syntax == Syntax::config) {
      builder.note_config(message.config());
    } else if (Ints values = read_values(spelling, path, message, builder);
               !spelling.fallback || values[0] != 0) {
      attributes.set(spelling.attr, std::move(values));
    } else if (spelling.syntax == Syntax::number) {
      // In a proto, a 0 looks like an absent field.
      attributes.set(spelling.attr, {*spelling.fallback});
    }
  }
  return attributes;
}

void write_attributes(const Instruction& instruction, hlo_proto::Instruction& message) {
  auto next_path = paths(instruction.op).begin();
  for (const Spelling& spelling : spellings(instruction.op)) {
    const Path& path = *next_path++;
    const Ints& values = instruction.attributes.list(spelling.attr);
    if (values.empty()) continue;
    if (spelling.syntax == Syntax::groups) {
      write_groups(groups_of(instruction.attributes), message);
    } else if (spelling.syntax == Syntax::config) {
      message.set_config(fmt::format("{}", fmt::join(values, ",")));
    } else if (is_text(path)) {
      message.GetReflection()->SetString(&message, path.leaves.front(),
                                         std::string(words(spelling.attr)[values.front()]));
    } else {
      set(&message, path, 0, values);
    }
  }
}

}  // namespace hlod::hlo
