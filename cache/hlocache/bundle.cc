#include "cache/hlocache/bundle.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cctype>
#include <cstdio>

#include "cache/remote/object.h"
#include "cache/remote/remote_error.h"
#include "cache/remote/text.h"
#include "cache/store/writer.h"
#include "support/descriptor.h"
#include "support/numbers.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormat = "hlod-bundle";
constexpr int64_t kVersion = 1;
constexpr std::string_view kEnd = "end";

struct Close {
  void operator()(FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<FILE, Close>;

const remote::Keys& no_keys() {
  static const remote::Keys keys{remote::Settings()};
  return keys;
}

class Output {
 public:
  explicit Output(const std::string& name) : name_(name) {
    std::error_code absent;
    if (name == "-") {
      file_.reset(::fdopen(::dup(STDOUT_FILENO), "w"));
    } else if (fs::is_other(name, absent)) {
      file_.reset(std::fopen(name.c_str(), "w"));
    } else {
      target_ = fs::weakly_canonical(name, absent);
      temporary_ = fmt::format("{}.{}.part", target_.string(), ::getpid());
      file_ = create_temporary();
    }
    require(file_ != nullptr);
  }
  Output(const Output&) = delete;
  ~Output() { ::unlink(temporary_.c_str()); }

  void write(std::string_view bytes) {
    require(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
    size_ += std::ssize(bytes);
  }
  void write_line(std::string_view word, int64_t number) {
    write(fmt::format("{} {}\n", word, number));
  }

  /// Moves the file into place, and returns its size.
  int64_t finish() {
    require(std::fclose(file_.release()) == 0);
    require(temporary_.empty() || std::rename(temporary_.c_str(), target_.c_str()) == 0);
    return size_;
  }

 private:
  /// A bundle that replaces a file keeps that file's mode, and a new one follows the umask.
  File create_temporary() const {
    struct stat replaced{};
    const bool replaces = ::stat(target_.c_str(), &replaced) == 0;
    const mode_t mode = replaces ? replaced.st_mode & 0777 : 0666;
    const int file = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0) return nullptr;
    if (replaces) ::fchmod(file, mode);
    return File(::fdopen(file, "w"));
  }

  void require(bool done) const {
    if (!done) fail(Fault::environment, "cannot write {}: {}", name_, describe_errno());
  }

  std::string name_;
  fs::path target_;
  std::string temporary_;
  File file_;
  int64_t size_ = 0;
};

class Input {
 public:
  explicit Input(const std::string& name)
      : name_(name == "-" ? "standard input" : name),
        file_(name == "-" ? ::fdopen(::dup(STDIN_FILENO), "r") : std::fopen(name.c_str(), "r")) {
    struct stat facts{};
    if (!file_ || ::fstat(::fileno(file_.get()), &facts) != 0) cannot_read();
    check_format();
    if (!S_ISREG(facts.st_mode)) spool();
    start_ = ::ftello(file_.get());
    ::fseeko(file_.get(), 0, SEEK_END);
    end_ = ::ftello(file_.get());
  }

  void for_each_entry(const std::function<void(Artifact)>& visit) {
    ::fseeko(file_.get(), start_, SEEK_SET);
    for (int64_t count = 0;; ++count) {
      const auto [word, number] = read_line();
      const int64_t left = end_ - ::ftello(file_.get());
      if (word == kEnd && number == count && only_blanks_follow()) return;
      if (word == kEnd && number == count) damaged(fmt::format("{} bytes follow its end", left));
      if (std::feof(file_.get())) damaged(fmt::format("it is cut off after {} entries", count));
      if (!is_digest(word) || number < 0) {
        damaged(fmt::format("what follows its first {} entries makes no sense", count));
      }
      const std::string place = fmt::format("entry {} ({})", count + 1, word);
      if (number > left) damaged("it is cut off within " + place);
      try {
        remote::check_object_size(number);
        std::string object(number, '\0');
        if (std::fread(object.data(), 1, number, file_.get()) != object.size()) cannot_read();
        visit(remote::unpack(object, word, no_keys()));
      } catch (const remote::RemoteError& error) {
        damaged(fmt::format("{}: {}", place, error.what()));
      }
    }
  }

 private:
  bool only_blanks_follow() {
    int byte = ' ';
    while (std::isspace(byte)) byte = std::fgetc(file_.get());
    return byte == EOF;
  }

  /// The number is -1 unless the line is a word and a number.
  std::pair<std::string, int64_t> read_line() {
    std::array<char, 100> buffer{};
    if (!std::fgets(buffer.data(), buffer.size(), file_.get()) && std::ferror(file_.get())) {
      cannot_read();
    }
    std::string_view line = buffer.data();
    line.remove_suffix(line.ends_with('\n'));
    const std::string word(remote::take_until(line, ' '));
    return {word, parse_number<int64_t>(line).value_or(-1)};
  }

  void check_format() {
    const auto [word, version] = read_line();
    if (word != kFormat) refuse("{} is not a bundle: `hlocache export` makes them", name_);
    if (version < 0) damaged("its first line has changed. A bundle must be copied as binary");
    if (version != kVersion) {
      refuse("{} is a bundle of version {}, and this release of hlod reads only version {}", name_,
             version, kVersion);
    }
  }

  /// Copies the input to a temporary file, because a pipe cannot be read twice.
  void spool() {
    std::string name = fs::temp_directory_path() / "hlocache-XXXXXX";
    File copy(::fdopen(::mkstemp(name.data()), "w+"));
    bool sound = copy && ::unlink(name.c_str()) == 0;
    std::array<char, 1 << 16> buffer{};
    while (const size_t got =
               sound ? std::fread(buffer.data(), 1, buffer.size(), file_.get()) : 0) {
      sound = std::fwrite(buffer.data(), 1, got, copy.get()) == got;
    }
    if (std::ferror(file_.get())) cannot_read();
    if (!sound || std::fseek(copy.get(), 0, SEEK_SET) != 0) {
      fail(Fault::environment, "cannot keep {} in {}: {}", name_, name, describe_errno());
    }
    file_ = std::move(copy);
  }

  [[noreturn]] void cannot_read() const { refuse("cannot read {}: {}", name_, describe_errno()); }
  [[noreturn]] void damaged(std::string_view how) const {
    refuse("{} is damaged, and nothing was imported: {}", name_, how);
  }

  std::string name_;
  File file_;
  int64_t start_ = 0;
  int64_t end_ = 0;
};

/// Returns null for an entry that is absent or damaged.
SharedArtifact whole_entry(Store& store, const std::string& key) {
  try {
    return store.find_key(key);
  } catch (const Damaged&) {
    return nullptr;
  }
}

}  // namespace

Exported export_bundle(Store* store, const std::vector<std::string>& keys,
                       const std::string& file) {
  Exported exported;
  Output output(file);
  output.write_line(kFormat, kVersion);
  for (const std::string& key : keys) {
    if (const SharedArtifact artifact = whole_entry(*store, key)) {
      const std::string object = remote::pack(*artifact, no_keys());
      output.write_line(key, std::ssize(object));
      output.write(object);
      ++exported.entries;
    } else if (store->entry(key)) {  // Otherwise it was just evicted.
      exported.damaged_keys.push_back(key);
    }
  }
  output.write_line(kEnd, exported.entries);
  exported.bytes = output.finish();
  return exported;
}

Imported import_bundle(const fs::path& directory, const std::string& file) {
  Input input(file);
  input.for_each_entry([](const Artifact&) {});

  Imported imported;
  Writer writer(directory);
  Batch batch(writer);
  const uint32_t owner = ::geteuid();
  input.for_each_entry([&](Artifact artifact) {
    const std::string key = artifact.summary.key;
    // An entry from a remote cache is replaced, since it is served only while its signer is
    // trusted.
    if (const SharedArtifact present = whole_entry(writer, key);
        present && present->origin.empty()) {
      ++imported.present;
      return;
    }
    batch.add(std::make_shared<Artifact>(std::move(artifact)), {.last = timestamp()});
    // This shortcut matches no request. It only marks the entry as belonging to the importing user.
    batch.add({fmt::format("import {} {}", owner, key), timestamp(), {key, owner}});
    ++imported.added;
  });
  batch.flush();
  return imported;
}

}  // namespace hlod::cache
