#include "tests/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <list>
#include <random>
#include <utility>

#include "compiler/read/read.h"
#include "proto/fixed.h"
#include "runtime/abi/isa.h"
#include "support/environment.h"
#include "tests/reference/evaluator.h"

namespace hlod::testing {
namespace {

using reference::Accuracy;
using reference::Complex;
using reference::Real;

reference::Scalar sample(ElementType type, int value) {
  if (is_complex(type)) return reference::rounded(type, Complex(value % 3, value % 2));
  if (type == ElementType::pred) return reference::predicate(value > 0);
  return reference::rounded(type, Real(is_unsigned(type) ? value & kLargestSample : value));
}

/// A copy of some bytes that is followed by an inaccessible page, so that reading past its end
/// crashes.
class Guarded {
 public:
  Guarded(std::string_view bytes, bool writable) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t usable = (bytes.size() / page + 1) * page;
    size_ = usable + page;
    start_ = mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start_ == MAP_FAILED) fail(Fault::environment, "could not map {} bytes", size_);
    data_ = static_cast<char*>(start_) + usable - bytes.size();
    mprotect(start_, usable, PROT_READ | PROT_WRITE);
    bytes.copy(data_, bytes.size());
    if (!writable) mprotect(start_, usable, PROT_READ);
  }
  ~Guarded() { munmap(start_, size_); }
  Guarded(const Guarded&) = delete;

  const char* data() const { return data_; }

 private:
  void* start_;
  size_t size_;
  char* data_;
};

/// Fills the runtime's pooled memory with junk. Otherwise a run that fails to write a result could
/// still return the right one, left there by the run before.
void spoil_pool(const Executable& executable) {
  std::vector<Memory> blocks;
  const auto spoil = [&](size_t bytes) {
    std::memset(blocks.emplace_back(allocate(bytes)).get(), 0x55, bytes);
  };
  for (int replica = 0; replica < executable.replicas(); ++replica) {
    for (const ArrayType& type : executable.results()) spoil(type.bytes());
    spoil(executable.scratch_bytes());
  }
}

/// With `Buffers::shared`, equal inputs of a replica are one array that is passed twice.
enum class Buffers { separate, shared };

/// Binds the fixed arguments, and runs on the others.
std::vector<Result> run_bound(const Executable& executable, std::span<const Argument> arguments) {
  std::vector<Argument> fixed, others;
  for (int i = 0; i < std::ssize(arguments); ++i) {
    (std::ranges::count(executable.fixed(), i) > 0 ? fixed : others).push_back(arguments[i]);
  }
  const Executable bound = executable.bind(fixed);
  spoil_pool(bound);
  return bound.run(others, /*seed=*/0);
}

/// Has each result replace an argument of its type, if one is left, whether or not the executable
/// could choose that pair itself. The others go to junk that is aligned only as an element is.
/// The arguments are followed by `padding` bytes, and so are misaligned if that is odd.
Arrays run_in_place(const Executable& executable, const Arrays& inputs, size_t padding) {
  std::list<Guarded> copies;
  std::vector<Argument> arguments;
  for (const Array& input : inputs) {
    arguments.push_back(
        {input.type, copies.emplace_back(input.bytes + std::string(padding, 0), true).data()});
  }
  std::vector<Argument> left = arguments;
  std::vector<void*> destinations;
  for (const ArrayType& type : executable.results()) {
    const auto same = std::ranges::find(left, type, &Argument::type);
    const void* data = same != left.end()
                           ? same->data
                           : copies.emplace_back(std::string(type.bytes(), 0x55), true).data();
    if (same != left.end()) left.erase(same);
    destinations.push_back(const_cast<void*>(data));
  }
  spoil_pool(executable);
  executable.run_into(arguments, destinations, /*seed=*/0);
  Arrays outputs;
  for (const ArrayType& type : executable.results()) {
    outputs.push_back(
        {type, std::string(static_cast<char*>(destinations[outputs.size()]), type.bytes())});
  }
  return outputs;
}

/// A run of one replica that donates something also binds its fixed arguments, so that both ways to
/// pass those are tried.
std::vector<Arrays> run_replicas(const Executable& executable, const std::vector<Arrays>& inputs,
                                 uint64_t donated, Buffers buffers) {
  std::list<Guarded> copies;
  std::vector<std::vector<Argument>> arguments;
  for (const Arrays& own : inputs) {
    std::vector<Argument>& passed = arguments.emplace_back();
    for (const Array& input : own) {
      const bool gives = (donated >> (passed.size() % 64)) & 1;
      const size_t first =
          std::ranges::find_if(own,
                               [&](const Array& other) {
                                 return other.type == input.type && other.bytes == input.bytes;
                               }) -
          own.begin();
      const bool repeats = buffers == Buffers::shared && first < passed.size();
      const bool writable = gives && std::ranges::count(executable.fixed(), passed.size()) == 0;
      const void* data =
          repeats ? passed[first].data : copies.emplace_back(input.bytes, writable).data();
      passed.push_back({input.type, data, gives});
    }
  }
  spoil_pool(executable);
  std::vector<std::vector<Result>> results;
  if (inputs.size() == 1 && donated != 0 && !executable.fixed().empty()) {
    results.push_back(run_bound(executable, arguments[0]));
  } else if (inputs.size() == 1) {
    results.push_back(executable.run(arguments[0], /*seed=*/0));
  } else {
    results = executable.run_replicas(arguments, /*seed=*/0);
  }
  std::vector<Arrays> outputs;
  for (const std::vector<Result>& own : results) {
    Arrays& arrays = outputs.emplace_back();
    for (const Result& result : own) {
      const ArrayType& type = executable.results()[arrays.size()];
      arrays.push_back({type, std::string(reinterpret_cast<char*>(result.data), type.bytes())});
    }
  }
  return outputs;
}

/// Every third array repeats an earlier one of its type, so that the two can share a buffer.
Arrays inputs_with_repeats(const hlo::Computation& entry, int replica) {
  std::vector<ArrayType> types;
  for (const hlo::Id id : entry.parameters) {
    for (const hlo::Shape* leaf : leaves(entry[id].shape)) types.push_back(*leaf);
  }
  Arrays inputs = sample_inputs(types, replica);
  for (size_t i = 2; i < inputs.size(); i += 3) {
    inputs[i] = inputs[std::ranges::find(types, types[i]) - types.begin()];
  }
  return inputs;
}

/// Says how far a correct result may lie from the elements of an expected array.
class Tolerance {
 public:
  explicit Tolerance(const Array& expected) {
    if (expected.accuracy == Accuracy::exact) return;
    const ElementType type = component_type(expected.type.element);
    const bool per_array = expected.accuracy == Accuracy::per_array;
    // Narrow types are computed in f32, so only their final rounding can differ.
    const int units = info(type).bits <= 16               ? 1
                      : per_array                         ? 64
                      : is_complex(expected.type.element) ? 16
                                                          : 4;
    relative_ = std::ldexp(Real(units), -info(type).mantissa_bits);
    // A wide type's denormals may be flushed to zero, and a narrow type's all have the same unit in
    // the last place. So errors are never measured on a finer scale than this.
    least_scale_ = reference::smallest_normal(type);
    if (info(type).exponent_bias >= 127) least_scale_ /= relative_;
    if (!per_array) return;
    // The terms that such an array is computed from are near 1 or larger, even where they nearly
    // cancel.
    least_scale_ = 1;
    for (int64_t i = 0, count = expected.type.elements(); i < count; ++i) {
      const Real size = std::abs(expected.at(i));
      if (std::isfinite(size)) least_scale_ = std::max(least_scale_, size);
    }
  }

  bool admits(Complex actual, Complex expected) const {
    return relative_ > 0 && std::isfinite(std::abs(expected)) &&
           std::abs(actual - expected) <= relative_ * std::max(std::abs(expected), least_scale_);
  }

 private:
  Real relative_ = 0, least_scale_ = 0;
};

bool same(long double a, long double b, Zeros zeros) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  return a == b && (zeros == Zeros::alike || std::signbit(a) == std::signbit(b));
}

std::string show(std::complex<long double> value) {
  return value.imag() == 0 && !std::signbit(value.imag())
             ? fmt::format("{}", value.real())
             : fmt::format("({}, {})", value.real(), value.imag());
}

}  // namespace

std::vector<compiler::Options> configurations() {
  std::vector<compiler::Options> all = {{kLevels[0]}};
  if (const std::string gpu = environment_variable("HLOD_TEST_TARGET"); !gpu.empty()) {
    all.insert(all.end(), {{Level::eager, parse_target(gpu)}, {Level::o2, parse_target(gpu)}});
    return all;
  }
  for (const Level level : std::span(kLevels).subspan(1)) {
    for (int isa = static_cast<int>(host_isa()); isa >= 0; --isa) {
      all.push_back({level, CpuTarget{static_cast<Isa>(isa)}});
    }
  }
  return all;
}

std::string label(const compiler::Options& options) {
  return fmt::format("level {} on {}{}", name(options.level), to_string(options.target),
                     options.fixed.empty() ? "" : ", fixing " + fixed_to_string(options.fixed));
}

Array literal(std::string_view text) {
  const size_t space = text.find(' ');
  const hlo::Module module = hlo::read_module(fmt::format(
      "HloModule m ENTRY e {{ c = {} constant({}) }}", text.substr(0, space), text.substr(space)));
  const hlo::Instruction& constant = module.entry()[module.entry().root];
  return {{constant.shape->element, constant.shape->dims}, std::string(module.literal(constant))};
}

Arrays sample_inputs(std::span<const ArrayType> types, int replica) {
  Arrays arrays;
  for (const ArrayType& type : types) {
    reference::Scalars choices;
    for (int value = -kLargestSample; value <= kLargestSample; ++value) {
      choices.push_back(sample(type.element, value));
    }
    std::mt19937 random(replica * types.size() + arrays.size());
    arrays.push_back(
        reference::tabulate(type, [&](const Ints&) { return choices[random() % choices.size()]; }));
  }
  return arrays;
}

Executable compile(std::string_view module, const compiler::Options& options,
                   compiler::KernelStore* kernels) {
  compiler::Options verified = options;
  verified.verify = true;
  return Executable(compiler::Compilation(module, verified).finish({}, {}, kernels).hlox);
}

Arrays reference_results(std::string_view module, const Arrays& inputs) {
  return reference::evaluate(hlo::read_module(module), {inputs})[0];
}

std::vector<Arrays> run_replicas(const Executable& executable, const std::vector<Arrays>& inputs) {
  return run_replicas(executable, inputs, /*donated=*/0, Buffers::separate);
}

Arrays run(const Executable& executable, const Arrays& inputs, uint64_t donated) {
  return std::move(run_replicas(executable, {inputs}, donated, Buffers::separate)[0]);
}

std::string difference(const Arrays& actual, const Arrays& expected, Zeros zeros) {
  if (actual.size() != expected.size()) {
    return fmt::format("there are {} results, not {}", actual.size(), expected.size());
  }
  for (size_t r = 0; r < actual.size(); ++r) {
    const ArrayType& type = actual[r].type;
    if (type != expected[r].type) {
      return fmt::format("result {} is {}, not {}", r, to_string(type),
                         to_string(expected[r].type));
    }
    if (actual[r].bytes == expected[r].bytes) continue;
    const Tolerance tolerance(expected[r]);
    for (int64_t i = 0, count = type.elements(); i < count; ++i) {
      const auto is = actual[r].at(i), wanted = expected[r].at(i);
      if (same(is.real(), wanted.real(), zeros) && same(is.imag(), wanted.imag(), zeros)) continue;
      if (tolerance.admits(is, wanted)) continue;
      return fmt::format("element {} of result {} ({}) is {}, not {}", i, r, to_string(type),
                         show(is), show(wanted));
    }
  }
  return "";
}

std::string disagreement(std::string_view module, std::span<const compiler::Options> all,
                         compiler::KernelStore* kernels) {
  constexpr uint64_t kNone = 0, kAll = ~kNone, kAlternate = kAll / 3;
  constexpr std::pair<uint64_t, Buffers> kRuns[] = {
      {kNone, Buffers::separate}, {kAll, Buffers::shared}, {kAlternate, Buffers::separate}};
  const hlo::Module as_read = hlo::read_module(module);
  std::vector<Arrays> inputs;
  for (int replica = 0; replica < all.front().replicas; ++replica) {
    inputs.push_back(inputs_with_repeats(as_read.entry(), replica));
  }
  const std::vector<Arrays> expected = reference::evaluate(as_read, inputs);
  for (const compiler::Options& options : all) {
    const Executable executable = compile(module, options, kernels);
    for (const auto& [donated, buffers] : kRuns) {
      const std::vector<Arrays> actual = run_replicas(executable, inputs, donated, buffers);
      for (size_t replica = 0; replica < actual.size(); ++replica) {
        // The sign of a zero sum depends on the order of its terms.
        const std::string found = difference(actual[replica], expected[replica], Zeros::alike);
        if (found.empty()) continue;
        return fmt::format("at {}, donating {:#x}, in replica {}: {}", label(options), donated,
                           replica, found);
      }
    }
    for (size_t padding = 0; padding < 2 && inputs.size() == 1; ++padding) {
      const Arrays actual = run_in_place(executable, inputs[0], padding);
      const std::string found = difference(actual, expected[0], Zeros::alike);
      if (found.empty()) continue;
      return fmt::format("at {}, in place, misaligned by {}: {}", label(options), padding, found);
    }
  }
  return "";
}

std::string disagreement(std::string_view module, bool with_level_3) {
  std::vector<compiler::Options> all = configurations();
  if (with_level_3) all.push_back({Level::o3});
  return disagreement(module, all);
}

}  // namespace hlod::testing
