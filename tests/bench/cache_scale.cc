// A cache of a million entries beside one of a thousand, each with a daemon of its own.
//
//   cache_scale fill FOLDER [ENTRIES]   makes both; after an interruption it carries on
//   cache_scale time FOLDER
//
// A thousand entries of each are real modules. In the large cache, made-up entries lie between
// them.

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "cache/store/writer.h"
#include "client/client.h"
#include "support/files.h"
#include "support/process/capture.h"
#include "support/sha256.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

constexpr int kRealModules = 1000;
constexpr int kRounds = 10;

class Daemon {
 public:
  explicit Daemon(const fs::path& directory) : client_(settings_for(directory)) {}
  Daemon(const Daemon&) = delete;
  ~Daemon() { client_.stop(); }

  client::Compiled compile(int index) const {
    return client_.compile(fmt::format("HloModule step\nENTRY main {{\n"
                                       "  x = f32[{0}] parameter(0)\n"
                                       "  ROOT y = f32[{0}] add(x, x)\n}}\n",
                                       index + 1),
                           {.level = Level::eager});
  }

 private:
  static client::Settings settings_for(const fs::path& directory) {
    client::Settings settings = client::Settings::from_environment();
    settings.endpoint = fmt::format("@hlod-cache-scale-{:.16}", sha256_hex(directory.string()));
    settings.cache_dir = directory;
    settings.recompiles_to_warn = 0;
    return settings;
  }

  client::Client client_;
};

/// As a daemon stores them for programs that keep recompiling: of every ten, nine are the caller's,
/// and five are of one family.
void make_up_entry(Batch& batch, int64_t index) {
  std::minstd_rand random(index);
  const auto noise = [&](size_t size) {
    std::string bytes(size, '\0');
    std::ranges::generate(bytes, std::ref(random));
    return bytes;
  };
  const std::string key = sha256_hex(fmt::format("key {}", index));
  const Summary summary{key, index % 3 ? "eager" : "2", "cpu:avx2", 1, 100 + index % 5000};
  batch.add(std::make_shared<Artifact>(Artifact{summary, noise(400 + index % 400)}),
            {.misses = 1, .last = timestamp()});
  const int64_t program = index % 2 ? 0 : index % 2000;
  batch.add({sha256_hex(key),
             timestamp(),
             {.key = key,
              .owner = ::geteuid() + (index % 10 == 0),
              .name = program == 0 ? "step" : fmt::format("step_{}", program),
              .family = sha256_hex(fmt::format("family {}", program)).substr(0, 16),
              .note = noise(100)}});
}

int64_t entries_in(Store& store) {
  int64_t entries = 0;
  for (const Totals& group : store.totals()) entries += group.entries;
  return entries;
}

void fill(const fs::path& directory, int64_t entries) {
  const Daemon daemon(directory);
  Writer writer(directory);
  Batch batch(writer);
  const int64_t spacing = entries / kRealModules;
  for (int64_t index = entries_in(writer); index < entries; ++index) {
    if (index % spacing != 0) {
      make_up_entry(batch, index);
    } else {
      batch.flush();
      daemon.compile(static_cast<int>(index / spacing));
    }
  }
  batch.flush();
}

template <class Work>
double microseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void time_hits(const fs::path& folder) {
  const std::array<Daemon, 2> daemons = {Daemon(folder / "small"), Daemon(folder / "large")};
  std::array<std::vector<double>, 2> times;
  std::vector<int> order(kRealModules);
  std::iota(order.begin(), order.end(), 0);
  // The first round is not timed. It compiles again whatever another build had compiled.
  for (int round = 0; round <= kRounds; ++round) {
    std::ranges::shuffle(order, std::minstd_rand(round + 1));
    for (int which : {0, 1}) {
      for (const int index : order) {
        std::string source;
        const double took =
            microseconds_of([&] { source = daemons[which].compile(index).details.cache(); });
        if (round == 0) continue;
        if (source != "hit") fail(Fault::internal, "module {} was a {}", index, source);
        times[which].push_back(took);
      }
    }
  }
  const auto mean = [](const std::vector<double>& all) {
    return std::reduce(all.begin(), all.end()) / static_cast<double>(all.size());
  };
  const auto print = [](const char* what, double small, double large) {
    fmt::print("{:16} {:7.0f} us {:7.0f} us   ratio {:.2f}\n", what, small, large, large / small);
  };
  print("hit, median", median(times[0]), median(times[1]));
  print("hit, mean", mean(times[0]), mean(times[1]));
}

double milliseconds_of_hlocache(const fs::path& directory, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"hlocache", "--cache-dir", directory});
  std::vector<double> times(3);
  for (double& time : times) {
    time = microseconds_of([&] {
      const Captured run = capture({this_program().replace_filename("hlocache"), arguments});
      if (run.status != 0) fail(Fault::internal, "hlocache failed{}", run.log_tail());
    });
  }
  return median(times) / 1e3;
}

void time_all(const fs::path& folder) {
  const auto entries = [&](const char* name) {
    Store store = Store::open_for_reading(folder / name).value();
    return entries_in(store);
  };
  fmt::print("{:16} {:10} {:10}\n", "entries", entries("small"), entries("large"));
  time_hits(folder);
  const std::string key = Daemon(folder / "small").compile(kRealModules / 2).details.key();
  for (const std::vector<std::string>& command :
       {std::vector<std::string>{"stats"}, {"ls"}, {"show", key}, {"why", key}}) {
    fmt::print("hlocache {:7} {:7.1f} ms {:7.1f} ms\n", command[0],
               milliseconds_of_hlocache(folder / "small", command),
               milliseconds_of_hlocache(folder / "large", command));
  }
}

}  // namespace
}  // namespace hlod::cache

int main(int argc, char** argv) try {
  using namespace hlod::cache;
  const std::string_view verb = argc > 2 ? argv[1] : "";
  if (verb == "fill") {
    fill(fs::absolute(argv[2]) / "small", kRealModules);
    fill(fs::absolute(argv[2]) / "large",
         argc > 3 ? std::max(std::stoi(argv[3]), kRealModules) : 1'000'000);
  } else if (verb == "time") {
    time_all(fs::absolute(argv[2]));
  } else {
    hlod::fail(hlod::Fault::usage, "usage: cache_scale fill FOLDER [ENTRIES] | time FOLDER");
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "cache_scale: {}\n", error.what());
  return hlod::exit_code(error);
}
