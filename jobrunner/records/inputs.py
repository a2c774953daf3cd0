"""What a stage depended on, as results.json holds it."""

from pydantic import Field

from .model import Model, omitted

_SIGNED = ("files", "listings", "groups", "probed", "missing_modules")


class Inputs(Model):
    """What a stage depended on. Its record is stale once one of these has changed."""

    place: str = Field(description="A digest of the machine's name and the job's folder.")
    stages: dict[str, str] = omitted({})
    files: dict[str, str] = omitted({})
    listings: dict[str, str] = omitted({})
    #: Files that are signed together, such as a package's modules or a data set.
    groups: dict[str, str] = omitted({})
    #: Paths that it looked for and did not read, with whether they were there.
    probed: dict[str, bool] = omitted({})
    #: By folder, the modules that it looked for in vain, with spaces between them.
    missing_modules: dict[str, str] = omitted({})
    #: Inherited variables that it named or read: `unset`, `set` for a secret, or else a digest of the value.
    variables: dict[str, str] = omitted({})
    #: Those of the files and groups that a stage of the same run made. Clearing them away changes nothing.
    intermediate: list[str] = omitted([])
    #: Those of the files that changed after it had read them, by its own doing or another's.
    rewritten: list[str] = omitted([])

    def on_top_of(self, earlier: "Inputs | None") -> "Inputs":
        """With those of `earlier`, which prevail: a file may have been edited in between.

        Times that were taken in another place mean nothing here.
        """
        if earlier is None:
            return self
        merged = {"stages": earlier.stages | self.stages, "variables": earlier.variables | self.variables}
        if earlier.place == self.place:
            merged |= {part: getattr(self, part) | getattr(earlier, part) for part in ("stages", *_SIGNED)}
        return self.model_copy(update=merged)
