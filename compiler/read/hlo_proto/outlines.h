// An outline is a shallow parse of an HloModuleProto, or of a computation or instruction in it. It
// holds ids and names, and views of the bytes that are parsed later. Making one refuses a damaged
// message.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/read/module_builder.h"

namespace hlod::hlo {

[[noreturn]] void refuse_damaged();

struct InstructionOutline {
  /// Replaces this outline with that of `message`, and reuses its memory.
  void read(std::string_view message);

  std::string_view name;
  int64_t id = 0;
  Ints operand_ids, callee_ids;
  std::string_view op_name, source_file;
  int32_t source_line = 0;
  int32_t frame_id = 0;
  /// The bytes of all the other fields. Equal ops on equal shapes have equal forms, so the reader
  /// parses each form once. This is empty if those fields are large.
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
  std::vector<std::string_view> payloads;  ///< Instructions refer to these as their backend_config.
};

}  // namespace hlod::hlo
