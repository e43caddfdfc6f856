// The .hlox container. Numbers are little-endian.
//
//   offset  bytes
//        0      8  magic: 89 'H' 'L' 'O' 'X' 0d 0a 1a
//        8      4  format version: 2 if there is a preparation, or else 1
//       12      4  number of sections
//       16      8  size of the file
//       24      8  XXH3-64 of the bytes from 32 on, seeded with the XXH3-64 of the first 24
//       32         for each section, three numbers of 8 bytes: kind, offset, size
//
// The kinds count from 1, in the order of HloxSections. Each section starts at a multiple of 64,
// with zeros between. A reader skips kinds that it does not know, and a missing one is empty.
//
// A gapped module stands in for the module if that has large constants which section 3 holds too:
//
//        0      8  number of gaps
//        8         for each gap, the four numbers of a ModuleGap, of 8 bytes each
//                  the module without the bytes of its gaps, compressed with zstd
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/hlo_packing.h"

namespace hlod {

/// The sections of a .hlox file.
struct HloxSections {
  std::string_view program;    ///< A serialized proto::Executable.
  std::string_view code;       ///< Position-independent machine code.
  std::string_view constants;  ///< Starts at a multiple of 64 bytes into the file.
  std::string_view module;     ///< The canonical module: an HloModuleProto, compressed with zstd.
  std::string_view gapped_module;  ///< In its place, if it refers to `constants`.
  /// The positions of the fixed arguments, rising, in 4 bytes each.
  std::string_view fixed;
  /// A .hlox file without a module, which takes the fixed arguments. The program takes its results
  /// as further parameters, after the module's own.
  std::string_view preparation;
  std::string_view manifest;  ///< JSON: see runtime/model/manifest.h.
  std::string_view tensors;   ///< A safetensors file of the weights that no checkpoint has.
};

/// The elements of one constant, which a gapped module leaves out.
struct ModuleGap {
  uint64_t position;  ///< Where they belong among the bytes that are not left out.
  uint64_t offset;    ///< Where they are in the section `constants`.
  uint64_t size;
  Packing packing;
};

bool looks_like_hlox(std::string_view bytes);

std::string write_hlox(const HloxSections& sections);

/// Checks the format version, the bounds and the checksum. The views point into `file`.
HloxSections read_hlox(std::string_view file);

/// The serialized HloModuleProto that an executable carries.
std::string carried_module(const HloxSections& sections);

/// The `fixed` section, to and from the positions.
std::string fixed_section(std::span<const int> positions);
std::vector<int> fixed_arguments(const HloxSections& sections);

/// The `module` section, to and from the serialized HloModuleProto.
std::string compress_module(std::string_view module);
std::string decompress_module(std::string_view section);

/// The `gapped_module` section. The gaps are in order of their positions.
std::string compress_gapped_module(std::string_view rest, std::span<const ModuleGap> gaps);

}  // namespace hlod
