// Compiles and runs modules in the test's own process, and compares their results with those of the
// reference evaluator. The tests of the compiler and the runtime use it.
#pragma once

#include <complex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/compiler.h"
#include "runtime/exec/executable.h"
#include "tests/reference/array.h"

namespace hlod::testing {

/// Level 3 is left out, since it is slow to compile.
inline constexpr Level kLevels[] = {Level::eager, Level::o1, Level::o2};

/// Returns options for each of kLevels. Above `eager`, each level is repeated for every instruction
/// set that this machine has. If HLOD_TEST_TARGET names a GPU target, that is used instead.
std::vector<compiler::Options> configurations();
std::string label(const compiler::Options& options);

using reference::Array;
using reference::Arrays;

/// Reads an array such as "f32[2] {1, 2}".
Array literal(std::string_view text);

/// No element of sample_inputs() has a larger magnitude than this, even when the two parts of a
/// complex element are added.
inline constexpr int kLargestSample = 3;
/// Returns arrays of small whole numbers. They are the same on every call, and differ between
/// replicas.
Arrays sample_inputs(std::span<const ArrayType> types, int replica = 0);

/// Compiles with `Options::verify` set, whatever the options say.
Executable compile(std::string_view module, const compiler::Options& options = {},
                   compiler::KernelStore* kernels = nullptr);

/// Runs a module of one replica through the reference evaluator.
Arrays reference_results(std::string_view module, const Arrays& inputs);

/// Runs an executable in a way that exposes memory errors. Each input ends at an inaccessible page,
/// and is read-only unless it is donated. The memory for results and scratch starts out filled with
/// junk. Input i is donated if bit i % 64 of `donated` is set.
Arrays run(const Executable& executable, const Arrays& inputs, uint64_t donated = 0);
/// The same for an executable of several replicas, with inputs for each and none donated.
std::vector<Arrays> run_replicas(const Executable& executable, const std::vector<Arrays>& inputs);

enum class Zeros { differ, alike };

/// Describes the first element that differs, or returns "" if none does. All NaNs count as equal.
/// Other values must be equal exactly, unless the expected array's `accuracy` allows an error.
std::string difference(const Arrays& actual, const Arrays& expected, Zeros zeros = Zeros::differ);

/// Runs a module on sample_inputs() in each configuration, with and without donation, and in place.
/// Describes the first run that disagrees with the reference evaluator, or returns "" if none does.
/// All the configurations must have the same number of replicas. The module's sums must be exact,
/// since otherwise the order of their terms could change them.
std::string disagreement(std::string_view module, std::span<const compiler::Options> all,
                         compiler::KernelStore* kernels = nullptr);
/// Does the same for all of configurations(), and for level 3 if that is asked for.
std::string disagreement(std::string_view module, bool with_level_3 = false);

}  // namespace hlod::testing
