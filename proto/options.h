// Levels and targets: the two options that say what kind of executable a module becomes.
//
// They are text in requests, in stored files and wherever a user types or reads them. Every program
// parses that text once, where it arrives, and works with these types from then on.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace hlod {

/// How much time the compiler spends on making a module run fast.
enum class Level {
  eager,      ///< Generates no machine code for the CPU, and calls the kernel library for every op.
  o1,         ///< Simplifies and fuses, and uses LLVM's quickest code generator.
  o2,         ///< Generates tuned vector code.
  o3,         ///< Also times several versions of each costly kernel, and keeps the fastest.
  automatic,  ///< The compiler takes `eager` for a small module, and level 2 for any other.
  tiered,     ///< Runs at `eager` until level 2 is ready. A client does this with two requests.
};

inline constexpr Level kDefaultLevel = Level::o2;

/// The level as users write it, such as "eager" or "2". A NUL follows the text.
std::string_view name(Level level);
inline std::string to_string(Level level) { return std::string(name(level)); }

/// Parses a level that a request can carry, which is any but `tiered`. "0" is another name for
/// `eager`, and empty text is the default. Other text is a usage error that lists the levels.
Level parse_level(std::string_view text);
/// Parses a level that a user can give to a client, which may also be `tiered`.
Level parse_client_level(std::string_view text);

/// The instruction sets that code is compiled for, which are the x86-64 levels 1, 3 and 4. Each one
/// includes those before it.
enum class Isa { portable, avx2, avx512 };

std::string_view name(Isa isa);
std::optional<Isa> isa_named(std::string_view name);

/// The target "cpu", or one that names an instruction set, such as "cpu:avx2".
struct CpuTarget {
  std::optional<Isa> isa;  ///< If it is absent, the compiler takes the best one of its machine.

  bool operator==(const CpuTarget&) const = default;
};

/// The target "cuda", or a more exact one such as "cuda:sm_90" or "cuda:sm_80:fast".
struct CudaTarget {
  /// Ten times the compute capability. If it is absent, the client fills in that of its own GPU.
  std::optional<int> architecture;
  /// Lets products of f32 round their factors to TF32, and scatters add floats in any order.
  bool fast = false;

  bool operator==(const CudaTarget&) const = default;
};

/// Any other name. It is valid only if the daemon is configured with a compiler of that name.
struct OtherTarget {
  std::string name;

  bool operator==(const OtherTarget&) const = default;
};

/// What a module is compiled for. The default is "cpu".
using Target = std::variant<CpuTarget, CudaTarget, OtherTarget>;

inline bool is_other(const Target& target) { return std::holds_alternative<OtherTarget>(target); }

/// The target as users write it.
std::string to_string(const Target& target);

/// Never fails, since only the daemon knows the external targets. Empty text is the default.
Target parse_target(std::string_view text);

/// Throws the usage error for a name that nobody knows. It lists hlod's targets and `configured`.
[[noreturn]] void reject_target(const OtherTarget& unknown,
                                std::span<const std::string> configured = {});

}  // namespace hlod
