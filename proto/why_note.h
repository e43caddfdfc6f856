// Reads the note that the cache keeps for each module, from which a later miss is explained.
#pragma once

#include <optional>
#include <string>

#include "proto/why.pb.h"

namespace hlod::why {

inline constexpr uint32_t kNoteVersion = 1;

/// Returns nothing if `bytes` are not a note of this version.
inline std::optional<Note> read_note(const std::string& bytes) {
  Note note;
  if (!note.ParseFromString(bytes) || note.version() != kNoteVersion) return std::nullopt;
  return note;
}

}  // namespace hlod::why
