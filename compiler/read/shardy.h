// Reads the shardings of Shardy, XLA's partitioner. StableHLO holds them as attributes of the sdy
// dialect, and HLO as the text of those attributes, among its frontend attributes.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "compiler/read/mlir/operation.h"
#include "compiler/read/module_builder.h"

namespace hlod::hlo {

/// What it cannot read becomes an unreadable sharding, so none of its functions refuses a module.
class ShardyReader {
 public:
  explicit ShardyReader(ModuleBuilder& builder) : builder_(builder) {}

  void add_mesh(std::string_view name, const mlir::Attribute& mesh);
  /// Reads one sharding or an array of them. `manual_axes` is for the edge of a manual region.
  ShardingId read(const mlir::Attribute& shardings, const mlir::Attribute* manual_axes = nullptr);

  /// Adds the meshes among a module's frontend attributes.
  void add_meshes(const FrontendAttributes& attributes);
  /// Reads the shardings among an instruction's frontend attributes. Gives kNone if there are none.
  ShardingId read(const FrontendAttributes& attributes);

 private:
  Shardings convert_all(const mlir::Attribute& shardings, const mlir::Attribute* manual_axes) const;
  Sharding convert(const mlir::Attribute& sharding, const mlir::Attribute* manual_axes) const;
  Sharding mesh_for(const mlir::Attribute& reference) const;

  ModuleBuilder& builder_;
  /// Each mesh is held as a sharding that has no dimensions yet, or as one for a single device.
  std::map<std::string, Sharding, std::less<>> meshes_;
  std::string mesh_problem_;  ///< Why a mesh is missing.
};

}  // namespace hlod::hlo
