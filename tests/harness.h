#pragma once

#include <complex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/compiler.h"
#include "runtime/exec/executable.h"
#include "tests/reference/array.h"

// Compiles and runs modules in this process, for the tests of the compiler and the runtime.

namespace hlod::testing {

/// Level 3 is left out, since it is slow to compile.
inline constexpr Level kLevels[] = {Level::eager, Level::o1, Level::o2};

/// Every level, and above the first every target that this machine runs. HLOD_TEST_TARGET
/// names a GPU's target to take the place of those.
std::vector<compiler::Options> configurations();
std::string label(const compiler::Options& options);

using reference::Array;
using reference::Arrays;

/// Reads an array such as "f32[2] {1, 2}".
Array literal(std::string_view text);

/// No element of sample_inputs() is larger, even with both parts of a complex one added.
inline constexpr int kLargestSample = 3;
/// Small whole numbers. They are the same on every call, and differ between replicas.
Arrays sample_inputs(std::span<const ArrayType> types, int replica = 0);

/// Compiles with `Options::verify` set, whatever the options say.
Executable compile(std::string_view module, const compiler::Options& options = {},
                   compiler::KernelStore* kernels = nullptr);

/// What the reference evaluator makes of a module of one replica.
Arrays reference_results(std::string_view module, const Arrays& inputs);

/// Runs so that faults show: each input ends at a page that cannot be touched and is read-only
/// unless donated, and the memory for results and scratch starts out as rubbish. Input i is donated
/// if bit i % 64 of `donated` is set.
Arrays run(const Executable& executable, const Arrays& inputs, uint64_t donated = 0);
/// The same for an executable of several replicas, with inputs for each and none donated.
std::vector<Arrays> run_replicas(const Executable& executable, const std::vector<Arrays>& inputs);

enum class Zeros { differ, alike };

/// Says where the values first differ, or is empty. All NaNs are alike. Values must be equal,
/// unless an expected array says that its accuracy is not exact.
std::string difference(const Arrays& actual, const Arrays& expected, Zeros zeros = Zeros::differ);

/// Runs a module on sample_inputs() in each configuration, with and without donation. Says how the
/// first run to disagree with the reference evaluator does so, or is empty. The configurations must
/// have one number of replicas. A sum must be exact, or else its order could change it.
std::string disagreement(std::string_view module, std::span<const compiler::Options> all,
                         compiler::KernelStore* kernels = nullptr);
/// The same in all of configurations(), and at level 3 if asked.
std::string disagreement(std::string_view module, bool with_level_3 = false);

}  // namespace hlod::testing
