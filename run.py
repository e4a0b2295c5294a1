"""Set lagmark up in .venv if need be, then run it. This needs nothing but Python 3.11 or later.

python run.py demo       fit both models to real data; any other lagmark command works too
python run.py test       run the tests; further arguments go to pytest
python run.py lint       check style, types and the direction of imports
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("LAGMARK_VENV", ROOT / ".venv")).resolve()
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
LINTERS = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"])


def install(extras: str = "") -> None:
    """Install this checkout with these extras, unless that was done since pyproject.toml last changed."""
    stamp = ENVIRONMENT / f"installed{extras}.sha256"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing lagmark in {ENVIRONMENT}. This happens once.", file=sys.stderr, flush=True)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}"]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip gives the reason above.")
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    if arguments[0] == "test":
        install("[test]")
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    if arguments[0] == "lint":
        install("[lint]")
        codes = [subprocess.call([str(PROGRAMS / name), *options], cwd=ROOT) for name, *options in LINTERS]
        return int(any(codes))
    install()
    return subprocess.call([PYTHON, "-m", "lagmark", *arguments])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("lagmark needs Python 3.11 or later.")
    if len(sys.argv) == 1:
        sys.exit(__doc__)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
