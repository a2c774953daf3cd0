"""The git history behind a source tree, from which setuptools-scm, versioneer and the like take its version."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..api import Failed
from ..base import digests, machine
from . import git_command

#: `git archive` fills this file in. setuptools-scm and hatch-vcs read it where there is no history.
ARCHIVAL = ".git_archival.txt"
_PREFIX = "history+"
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SIGNS_OF_A_VERSION_FROM_GIT = re.compile(
    r"""scm|vcs|versioneer|versioningit|dunamai|dynamic.versioning|git.version|\bpbr\b|["']git["' ]""", re.IGNORECASE
)


@dataclass(frozen=True)
class History:
    """`folder` lies in a repository. Without a `commit`, it is a checkout whose uncommitted changes count."""

    folder: Path
    commit: str = ""

    @property
    def location(self) -> str:
        """Its name among the inputs of an environment."""
        return f"{_PREFIX}{self.commit}:{self.folder}"

    @classmethod
    def at(cls, location: str) -> "History | None":
        commit, _, folder = location.removeprefix(_PREFIX).partition(":")
        return cls(Path(folder), commit) if location.startswith(_PREFIX) else None

    @property
    def was_pruned(self) -> bool:
        return self.folder.is_relative_to(machine.cache_folder()) and not self.folder.exists()

    def _ask(self, *arguments: str) -> str:
        """Empty where git has no answer."""
        if not (self.folder.is_dir() and shutil.which("git")):
            return ""
        done = git_command.run(*arguments, folder=self.folder)
        return "" if done.returncode else done.stdout

    def head(self) -> str:
        """Empty if there is no history, as for a folder that the repository around it does not track."""
        if not self.commit and not self._ask("ls-files"):
            return ""
        return self._ask("rev-parse", "--verify", f"{self.commit or 'HEAD'}^{{commit}}").strip()

    def _is_dirty(self) -> bool:
        return not self.commit and bool(self._ask("status", "--porcelain", "--untracked-files=no"))

    def digest(self) -> str:
        """Of all that a version may be made of."""
        if not (head := self.head()):
            return ""
        tags = self._ask("for-each-ref", f"--merged={head}", "refs/tags")
        return digests.of_value([head, tags, self._is_dirty(), self._ask("rev-parse", "--is-shallow-repository")])

    def archival(self) -> str:
        """The text of an ARCHIVAL file, for a copy that travels without its history. Empty if no tag describes it."""
        head = self.head()
        described = head and self._ask("describe", "--tags", "--long", "--match=*[0-9]*", head).strip()
        if not described:
            return ""
        if self._is_dirty():  # the file cannot say that, and an edited tree must not pass for the release
            described = re.sub(r"-0(-g\w+)$", r"-1\1", described)
        return f"node: {head}\ndescribe-name: {described}\n"

    def copy_with_history(self, tree: Path, target: Path) -> Path:
        """Copies `tree` into a new repository at `target`, of which git says what it says of the original.

        Returns the copy, which is as deep in `target` as the original is in its repository. Whatever a build
        does there, the original is not written to.
        """
        root = self.folder / self._ask("rev-parse", "--show-cdup").strip()

        def run(*arguments: str, stdin: str = "") -> str:
            done = git_command.run(*arguments, folder=target, stdin=stdin)
            if done.returncode:
                raise Failed(f"cannot copy the git history of {self.folder}: {' '.join(done.stderr.split())[:300]}")
            return done.stdout

        target.mkdir()
        run("clone", "--quiet", "--shared", "--no-checkout", "--template=", "--", str(root), ".")
        run("update-ref", "--no-deref", "HEAD", self.head())
        if self.commit:
            run("read-tree", "HEAD")
            copy, edited = target, set()
        else:
            run("update-index", "-z", "--index-info", stdin=self._ask("-C", str(root), "ls-files", "-z", "--stage"))
            copy = target / self._ask("rev-parse", "--show-prefix").removesuffix("\n")
            edited = set(self._ask("-C", str(root), "diff", "-z", "--name-only", "--no-renames").split("\0"))
        shutil.copytree(tree, copy, symlinks=True, dirs_exist_ok=True)
        # The copy lacks some tracked files, and the original's filters. Neither may make it look edited.
        unedited = [name for name in run("ls-files", "-z").split("\0") if name and name not in edited]
        run("update-index", "-z", "--skip-worktree", "--stdin", stdin="".join(f"{name}\0" for name in unedited))
        # A setup.py may update its submodules, and git would refuse to clone them over their copies.
        submodules = git_command.run(
            "config", "--file=.gitmodules", "-z", "--get-regexp", r"\.path$", folder=target
        ).stdout
        for key, path in re.findall(r"(submodule\..*)\.path\n([^\0]*)\0", submodules):
            if any((target / path).glob("*")):
                run("config", f"{key}.update", "none")
        return copy


def may_be_needed_by(project: Path) -> bool:
    """Whether the project's build files show a sign of taking its version from git."""
    files = [project / name for name in _BUILD_FILES if (project / name).is_file()]
    return any(_SIGNS_OF_A_VERSION_FROM_GIT.search(file.read_text(errors="replace")) for file in files)
