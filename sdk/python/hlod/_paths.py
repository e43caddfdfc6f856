from pathlib import Path

# These lead from this package to the libraries in a build folder, in a Python environment, and
# after `pip install --target`. The extension's RPATH in cmake/Install.cmake has the last two too.
_LIBRARY_FOLDERS = ("../../lib", "../../..", "../lib")


def plugin_path() -> str:
    """Returns the absolute path of the PJRT plugin, which any PJRT client can load."""
    package = Path(__file__).resolve().parent
    candidates = (package / folder / "libhlod.so.0" for folder in _LIBRARY_FOLDERS)
    return str(next(path for path in candidates if path.exists()).resolve())
