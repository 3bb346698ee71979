"""Installs the tracked files in each way that users do: `python tests/hosts/installs.py`.

This needs the package index, which tests may not reach, so `make test` runs it before them.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / "build"
INSTALLS = BUILD / "installs"
NAMES = ["wheel-django5", "git-django5", "editable-django5", "wheel-django6", "git-django6"]
THIRD_PARTY = "third-party"
DJANGO = {"django5": "django~=5.2.0", "django6": "django>=6,<7"}


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def tracked_files(checkout):
    return run("git", "ls-files", "-z", cwd=checkout).split("\0")[:-1]


def commit_working_files(repository):
    """A repository of the tracked files as they are now, committed or not."""
    for name in tracked_files(CHECKOUT):
        if os.path.lexists(CHECKOUT / name):
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, repository / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", repository]
    run(*git, "init", "-q")
    run(*git, "add", "--force", ".")
    run(*git, "commit", "-q", "--no-gpg-sign", "--no-verify", "-m", "Snapshot")


def python_for_django6():
    if sys.version_info >= (3, 12):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    conda = BUILD / "python3.13"
    folders = [*sorted(pyenv.glob("versions/*/bin"), reverse=True), conda / "bin"]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    find = [find_uv_bin(), "python", "find", "--system", "--no-project", ">=3.12"]
    found = subprocess.run(find, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    if found.returncode == 0:
        return found.stdout.strip()
    if shutil.which("micromamba"):
        run("micromamba", "create", "-q", "-y", "-p", conda, "-c", "conda-forge", "python=3.13")
        return conda / "bin" / "python"
    return None


def install_third_party():
    """This checkout beside the packages of real hosts, which would crowd the tests' own."""
    print(f"Installing {THIRD_PARTY}", flush=True)
    uv, folder = [find_uv_bin(), "--quiet"], INSTALLS / THIRD_PARTY
    run(*uv, "venv", "--no-project", "--python", sys.executable, folder)
    pins = ["-c", CHECKOUT / "constraints.txt", "-c", CHECKOUT / "tests/hosts/constraints.txt"]
    packages = ["-e", f"{CHECKOUT}[postgres,ag-ui]", "django-otp", "django-tenants", "wagtail"]
    run(*uv, "pip", "install", "--python", folder, *pins, *packages)


def main():
    shutil.rmtree(INSTALLS, ignore_errors=True)
    install_third_party()
    if not (CHECKOUT / ".git").exists():
        print("This is no git checkout, so the tests of installed copies will be skipped.")
        return
    uv = [find_uv_bin(), "--quiet"]
    repository, linkless = INSTALLS / "repository", INSTALLS / "linkless"
    commit_working_files(repository)
    # As on Windows, where each symlink is checked out as a small text file.
    run("git", "clone", "-q", "-c", "core.symlinks=false", repository, linkless)
    run(*uv, "build", "--out-dir", INSTALLS / "dist", linkless)
    sources = {
        "wheel": [*(INSTALLS / "dist").glob("*.whl")],
        "git": [f"git+{repository.as_uri()}"],
        "editable": ["--editable", linkless],
    }
    pins = (CHECKOUT / "constraints.txt").read_text().lower().splitlines(keepends=True)
    constraints = INSTALLS / "constraints.txt"
    constraints.write_text("".join(pin for pin in pins if not pin.startswith("django==")))
    pythons = {"django5": sys.executable, "django6": python_for_django6()}
    for name in NAMES:
        source, django = name.split("-")
        if not pythons[django]:
            print(f"Not installing {name}: Django 6 needs Python 3.12 or newer.")
            continue
        print(f"Installing {name}", flush=True)
        run(*uv, "venv", "--no-project", "--python", pythons[django], INSTALLS / name)
        install = ["pip", "install", "--python", INSTALLS / name, "--constraints", constraints]
        run(*uv, *install, *sources[source], DJANGO[django])


if __name__ == "__main__":
    main()
