#include "compiler/backend/cpu/emit/linker.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/error.h"

namespace hlod::cpu {
namespace {

/// The object is LLVM's own, fresh from memory, so its offsets are trusted.
template <class Entry>
std::vector<Entry> table(std::string_view object, size_t offset, size_t bytes) {
  std::vector<Entry> entries(bytes / sizeof(Entry));
  std::memcpy(entries.data(), object.data() + offset, bytes);
  return entries;
}

template <class Entry>
std::vector<Entry> table(std::string_view object, const Elf64_Shdr& section) {
  return table<Entry>(object, section.sh_offset, section.sh_size);
}

}  // namespace

std::string link(std::string_view object) {
  const Elf64_Ehdr header = table<Elf64_Ehdr>(object, 0, sizeof(Elf64_Ehdr))[0];
  std::vector<Elf64_Shdr> sections =
      table<Elf64_Shdr>(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));

  std::string image;
  for (const bool code : {true, false}) {
    for (Elf64_Shdr& section : sections) {
      if (!(section.sh_flags & SHF_ALLOC) || ((section.sh_flags & SHF_EXECINSTR) != 0) != code)
        continue;
      const size_t alignment = std::max<size_t>(section.sh_addralign, 1);
      section.sh_addr = (image.size() + alignment - 1) / alignment * alignment;
      image.resize(section.sh_addr);
      image += object.substr(section.sh_offset, section.sh_size);
    }
  }

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA) continue;
    const Elf64_Shdr& symbol_section = sections[section.sh_link];
    const std::vector<Elf64_Sym> symbols = table<Elf64_Sym>(object, symbol_section);
    for (const Elf64_Rela& relocation : table<Elf64_Rela>(object, section)) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx == SHN_UNDEF || ELF64_R_TYPE(relocation.r_info) != R_X86_64_PC32) {
        fail(Fault::internal, "a generated kernel refers to '{}', outside itself",
             object.data() + sections[symbol_section.sh_link].sh_offset + symbol.st_name);
      }
      const size_t at = sections[section.sh_info].sh_addr + relocation.r_offset;
      const auto distance = static_cast<int32_t>(sections[symbol.st_shndx].sh_addr +
                                                 symbol.st_value + relocation.r_addend - at);
      std::memcpy(&image[at], &distance, sizeof distance);
    }
  }
  return image;
}

}  // namespace hlod::cpu
