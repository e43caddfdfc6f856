// Checks on the files that hloc is about to write.
#pragma once

#include <span>
#include <string>

namespace hlod::hloc {

/// Throws if an output would overwrite `program` or another output, or clearly cannot be written.
/// Call it first, so that no long compile or run is wasted, and no set of files is left half
/// replaced.
void check_outputs(std::span<const std::string> outputs, const std::string& program);

/// Call this after `outputs` are written. If one of them is standard output, all later printing
/// goes to standard error, so that a report is not mistaken for part of the file.
void keep_reports_out_of(std::span<const std::string> outputs);

}  // namespace hlod::hloc
