#include "compiler/origins.h"

#include <algorithm>
#include <utility>

#include "proto/description.pb.h"
#include "proto/hlox.h"
#include "proto/signature.pb.h"
#include "support/error.h"
#include "support/hash_index.h"

namespace hlod::compiler {
namespace {

/// Below this, compressing costs more time than the bytes are worth.
constexpr size_t kSmallestCompressedOrigins = 1024;

template <class Module>
void for_each_instruction(Module& module, const auto& visit) {
  for (auto& computation : module.computations) {
    for (auto& instruction : computation.instructions) visit(instruction);
  }
}

uint64_t hash_of_ops(const hlo::Module& module) {
  uint64_t hash = 1;
  for_each_instruction(module, [&](const hlo::Instruction& in) {
    hash = hash * 251 + static_cast<uint64_t>(in.op);
  });
  return hash;
}

/// Numbers the distinct texts in one list of a table.
class WordColumn {
 public:
  WordColumn(v1::Origins& table, HashIndex& index) : table_(table), index_(index) {}

  uint32_t number_of(const std::string& text) {
    // Neighbours mostly come from one file, and comparing is quicker than hashing.
    if (text == table_.words(last_)) return last_;
    last_ = index_.find_or_add(std::hash<std::string>()(text), table_.words_size(),
                               [&](int32_t word) { return table_.words(word) == text; });
    if (last_ == table_.words_size()) table_.add_words(text);
    return last_;
  }

 private:
  v1::Origins& table_;
  HashIndex& index_;
  int32_t last_ = 0;
};

}  // namespace

void write_origins(const hlo::Module& module, v1::Signature& signature) {
  google::protobuf::Arena arena;
  auto& table = *google::protobuf::Arena::CreateMessage<v1::Origins>(&arena);
  table.set_ops(hash_of_ops(module));
  table.add_words();
  HashIndex index;
  WordColumn names(table, index), files(table, index);
  const hlo::Origin unknown;
  for_each_instruction(module, [&](const hlo::Instruction& in) {
    const hlo::Origin& origin = in.origin == hlo::kNone ? unknown : module.origins[in.origin];
    table.add_names(names.number_of(origin.op_name.empty() ? origin.name : origin.op_name));
    table.add_files(files.number_of(origin.source_file));
    table.add_lines(origin.source_line);
  });
  std::string bytes = table.SerializeAsString();
  if (bytes.size() < kSmallestCompressedOrigins) return signature.set_origins(std::move(bytes));
  signature.set_compressed_origins(compress_module(bytes));
}

void restore_origins(const v1::Signature& signature, hlo::Module& module) {
  module.origins.clear();
  for_each_instruction(module, [](hlo::Instruction& in) { in.origin = hlo::kNone; });
  v1::Origins table;
  if (!table.ParseFromString(signature.has_compressed_origins()
                                 ? decompress_module(signature.compressed_origins())
                                 : signature.origins())) {
    refuse("the names in the signature cannot be read");
  }
  if (table.ops() != hash_of_ops(module)) return;

  const auto word = [&](uint32_t number) -> const std::string& {
    if (std::cmp_greater_equal(number, table.words_size())) {
      refuse("the signature has no name number {}", number);
    }
    return table.words(static_cast<int>(number));
  };
  const int rows = std::min({table.names_size(), table.files_size(), table.lines_size()});
  for_each_instruction(module, [&](hlo::Instruction& in) {
    const auto row = static_cast<hlo::OriginId>(module.origins.size());
    if (row == rows) refuse("the signature has names for only {} instructions", rows);
    in.origin = row;
    module.origins.push_back({.source_file = word(table.files(row)),
                              .source_line = table.lines(row),
                              .op_name = word(table.names(row))});
  });
}

}  // namespace hlod::compiler
