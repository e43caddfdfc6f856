"""The compiler's identity is part of every key, and covers all that the compiler is made of."""

import re
from pathlib import Path

from service_tools import ROOT


def test_what_the_compiler_includes_is_part_of_its_identity(sandbox):
    listing = sandbox.bin.parent / "compiler" / "identity_sources.txt"
    covered = set(map(Path, listing.read_text().split("\n")))
    sources = [*ROOT.glob("compiler/**/*.cc"), *ROOT.glob("runtime/**/*.cc")]
    seen = set()
    while sources:
        source = sources.pop()
        if source in seen or not source.exists():
            continue
        seen.add(source)
        for name in re.findall(r'^#include "(.+)"', source.read_text(), re.MULTILINE):
            header = ROOT / name.replace(".pb.h", ".proto")
            sources += [header, header.with_suffix(".cc")]
    assert ROOT / "support" / "sha256.cc" in seen
    assert not seen - covered
