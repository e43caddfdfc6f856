// The structure of an HloModuleProto, as views of its bytes. All refuse a damaged message.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/read/module_builder.h"

namespace hlod::hlo {

[[noreturn]] void refuse_damaged();

struct InstructionOutline {
  /// Reuses the memory of the last instruction.
  void read(std::string_view message);

  std::string_view name;
  int64_t id = 0;
  Ints operand_ids, callee_ids;
  std::string_view source_file;
  int32_t source_line = 0;
  int32_t frame_id = 0;
  /// All other fields, which are the same for equal ops on equal shapes. Empty if they are large.
  std::string form;
};

struct ComputationOutline {
  explicit ComputationOutline(std::string_view message);

  std::string_view name;
  int64_t id = 0;
  int64_t root_id = 0;
  std::vector<std::string_view> instructions;
};

struct ModuleOutline {
  explicit ModuleOutline(std::string_view message);

  std::string_view name, entry_name;
  int64_t entry_id = 0;
  std::vector<ComputationOutline> computations;
  StackFrames frames;
  std::optional<Grid> grid;
  std::string_view aliases, donors, frontend_attributes;  ///< Serialized messages.
};

}  // namespace hlod::hlo
